import { expect } from "bun:test";
import { importDebianImage, NGINX } from "../../scripts/lab/debian-image";
import { dockerHost } from "../support/engine";
import { startLoad } from "../support/load";
import { nginx, nginxTest } from "../support/nginx";
import { testNode } from "../support/node";
import { otherHost } from "../support/other-host";
import { manifestText } from "../support/pods";
import { service } from "../support/services";
import { replicated } from "../support/workloads";

/** `npm run test:deploys` has 20. */
const UPDATES = Number(process.env.PODWRIGHT_UPDATES ?? 2);
const NODE_PORT = 30090;
/** What a rollout has just done when its agent is killed. A short run has only the first. */
const KILL_POINTS = [/web-2: Stopping/, /web-3: Started/, /web-1: Started/, /web-0: Stopping/, /web-3: Stopping/];

const site = (version: number, more = {}) => ({
  stdin: manifestText([
    service("web", { type: "NodePort", ports: [{ port: 80, targetPort: 8080, nodePort: NODE_PORT }] }),
    replicated("Deployment", "web", { replicas: 3 }, { containers: [nginx(`version ${version}`, more)] }),
  ]),
});

nginxTest(
  "no request through a NodePort fails across updates, a crashing version, its reversal, a restart and a killed agent",
  async () => {
    await importDebianImage(dockerHost, NGINX);
    await using far = await otherHost();
    await using node = testNode();
    const agents = [await node.startAgent()];
    const pods = async () => JSON.parse((await node.cli(["status", "-o", "json"])).stdout).items;
    const uids = async () => (await pods()).map(({ metadata }) => metadata.uid);
    const expectRolledOut = async (result) => {
      expect(await result).toMatchObject({ code: 0, stdout: expect.stringMatching(/deployment\/web ready\n$/) });
      expect((await pods()).map(({ metadata }) => metadata.name)).toEqual(["web-0", "web-1", "web-2"]);
    };
    let version = 0;
    await expectRolledOut(node.cli(["sync", "-"], site(version)));

    const options = { url: `http://${far.nodeAddress}:${NODE_PORT}/`, mostRequests: 1_000_000 };
    await using outside = startLoad(options, far);
    await using distant = startLoad({ ...options, clients: 20, lagMs: 200 }, far);
    await using local = startLoad({ ...options, url: `http://127.0.0.1:${NODE_PORT}/`, clients: 1 });
    const loads = [outside, distant, local];
    await Promise.all(loads.map((load) => load.answered("version 0")));

    while (version < UPDATES) await expectRolledOut(node.cli(["sync", "-"], site(++version)));

    const good = await uids();
    const crashing = site(version + 1, { command: ["sh", "-c", "echo cannot reach the database; exit 1"] });
    expect(await node.cli(["sync", "-"], crashing)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/has stalled[\s\S]*cannot reach the database\n {2}3 old pods still serve/),
    });
    await expectRolledOut(node.cli(["sync", "-"], site(version)));
    expect(await uids()).toEqual(good);
    expect((await node.cli(["status", "deployment/web"])).stdout).toContain("cannot reach the database");

    await expectRolledOut(node.cli(["restart", "deployment/web"]));
    expect((await uids()).filter((uid) => good.includes(uid))).toEqual([]);

    for (const point of KILL_POINTS.slice(0, Math.ceil(UPDATES / 4))) {
      const syncing = node.spawn(["sync", "-"], site(++version));
      await syncing.waitFor(point);
      await agents.at(-1).stop("SIGKILL");
      agents.push(await node.startAgent());
      await expectRolledOut(syncing.result);
    }

    await Promise.all(loads.map((load) => load.answered(`version ${version}`)));
    const results = await Promise.all(loads.map((load) => load.stop()));
    const failures = results.flatMap((result, index) => result.failures.map((line) => `${line} (load ${index})`));
    console.log(`${results.reduce((sum, { requests }) => sum + requests, 0)} requests, ${failures.length} failed`);
    // Every line begins with its time, so each failure stands beside what the agent did then.
    const timeline = [...agents.flatMap((agent) => agent.log().split("\n")), ...failures].sort();
    expect(failures, timeline.join("\n")).toEqual([]);
    for (const { answers } of results)
      expect(Object.keys(answers)).toEqual(Array.from({ length: version + 1 }, (_, index) => `version ${index}`));
  },
  90_000 + UPDATES * 30_000,
);
