import { describe, expect } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { importBusybox } from "../../scripts/lab/busybox";
import { importDebianImage, NGINX } from "../../scripts/lab/debian-image";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { ROOT, run } from "../../scripts/tool";
import { BUSYBOX, dockerHost } from "../support/engine";
import { eventuallyPasses } from "../support/eventually";
import { askTimes, startLoad } from "../support/load";
import { onDocker, testNeeding } from "../support/needs";
import { hasNginx, nginx, nginxTest } from "../support/nginx";
import { podwright, TestNode, testNode } from "../support/node";
import { otherHost } from "../support/other-host";
import { manifestText, secret } from "../support/pods";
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

const example = (version: number) =>
  ["test/fixtures/manifests/nginx-in-front.yaml", "examples/web.yaml"]
    .map((path) => readFileSync(join(ROOT, path), "utf8"))
    .join("---\n")
    .replace(/image: nginx:\S+/, `image: ${NGINX.reference}`)
    .replace(/image: busybox:\S+/, `image: ${BUSYBOX}`)
    .replace("version 1", `version ${version}`);

describe.concurrent("serving another host", () => {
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

  testNeeding("Docker, and root on Debian or Ubuntu", hasNginx && onDocker)(
    "nginx behind a LoadBalancer serves another host from three replicas, with no reload, whatever happens to them",
    async () => {
      // A network of its own, since the test takes ports 80 and 443, flushes the firewall and restarts the engine.
      await using cleanUp = new AsyncDisposableStack();
      const netns = "/run/netns/front-door";
      const entry = ["nsenter", `--net=${netns}`];
      await run("ip", "netns", "add", "front-door");
      cleanUp.defer(async () => void (await run("ip", "netns", "delete", "front-door")));
      await run(...entry, "ip", "link", "set", "lo", "up");
      const engine = cleanUp.use(await PrivateEngine.create(["--live-restore", "--icc=false"], { netns }));
      await Promise.all([importBusybox(engine.host, BUSYBOX), importDebianImage(engine.host, NGINX)]);
      const far = cleanUp.use(await otherHost(netns));
      const node = cleanUp.use(new TestNode(new Docker({ socketPath: engine.host.replace("unix://", "") })));
      const there = { command: [...entry, ...podwright], env: { DOCKER_HOST: engine.host } };

      const authority = new TestAuthority();
      const { cert, key } = authority.issue("shop.test", [], { usages: ["server"], hosts: ["shop.test"] });
      const http = { url: `http://${far.nodeAddress}/` };
      const https = { url: `https://${far.nodeAddress}/`, tls: { ca: authority.cert, servername: "shop.test" } };
      const expectAllReplicas = (version: number, timeoutMs = 20_000) =>
        eventuallyPasses(
          async () => {
            const even = Object.fromEntries([0, 1, 2].map((index) => [`version ${version} on web-${index}`, 2]));
            for (const options of [http, https])
              expect(await askTimes(6, options, far)).toMatchObject({ answers: even, failures: [] });
          },
          { timeoutMs, context: () => agent.log() },
        );
      const frontContainers = async () =>
        (await node.containers())
          .filter(({ Image, Command }) => Image && Command.includes("nginx"))
          .map(({ Id }) => Id);

      node.write("tls.yaml", secret("front-tls", { "tls.crt": cert, "tls.key": key }, "kubernetes.io/tls"));
      node.write("site.yaml", example(1));
      let agent = await node.startAgent([], there);
      await expectAllReplicas(1);
      const front = await frontContainers();
      expect(front).toHaveLength(1);
      expect((await node.cli(["status", "--node"], there)).stdout).toMatch(/Pod network +warning .*--icc=false/);

      node.write("site.yaml", example(2));
      await expectAllReplicas(2);

      await using load = startLoad(https, far);
      await load.answered("version 2 on web-0");
      await agent.stop("SIGKILL");
      await engine.stop();
      await engine.start();
      agent = await node.startAgent([], there);
      expect((await load.stop()).failures).toEqual([]);
      await expectAllReplicas(2);

      await run(
        ...entry,
        "sh",
        "-ec",
        "for table in filter mangle nat; do iptables -t $table -F; iptables -t $table -X; done",
      );
      await expectAllReplicas(2, 10_000);
      expect(await frontContainers()).toEqual(front);
    },
    120_000,
  );
});
