import { expect, test } from "bun:test";
import { readdirSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { isReady } from "../../core/model/pod";
import { type ReleasedVersion, releasedBinary } from "../../scripts/lab/past-releases";
import { isRoot } from "../../scripts/tool";
import { eventually, eventuallyPasses } from "../support/eventually";
import { type TestNode, testNode } from "../support/node";
import { oneShot, pod } from "../support/pods";
import { format1Objects, format2Objects, stallingDeployment } from "../support/upgrade-manifests";

const TIMEOUT_MS = 180_000;
const SOURCES = ["followed", "synced"];
const RUNNING = ["app", "deploy-0", "deploy-1", "replicas-0", "db-0", "daemon-0"];
const FINISHED = ["job-0", "once", "failed"];
const WORKLOADS = ["daemon Available", "db Available", "deploy Available", "job Complete", "replicas Available"];

const inBothSources = (names) => SOURCES.flatMap((source) => names.map((name) => `${source}-${name}`)).sort();
const engineId = (containerID) => containerID.replace("docker://", "");

/** The parts of each pod that a restart would change. */
const essence = (pods) =>
  Object.fromEntries(
    pods.map(({ metadata: { name, uid, deletionTimestamp }, status }) => {
      const runs = status.containerStatuses.map(({ containerID, restartCount, state }) => ({
        containerID,
        restartCount,
        state,
      }));
      return [name, { uid, deletionTimestamp, phase: status.phase, podIP: status.podIP, runs }];
    }),
  );

/** The commands of a released podwright on the node, or of today's if no version is given. */
async function commandsOf(node: TestNode, version?: ReleasedVersion) {
  const options = version ? { command: [await releasedBinary(version)] } : {};
  const cli = (...args) => node.cli(args, options);
  const output = async (...args) => {
    const { code, stdout, stderr } = await cli(...args);
    if (code !== 0) throw new Error(`${args.join(" ")} ended with code ${code}: ${stderr}`);
    return stdout;
  };
  const json = async (...args) => JSON.parse(await output("status", ...args, "-o", "json"));
  return {
    cli,
    output,
    json,
    startAgent: () => node.startAgent([], options),
    inside: (name, script) => output("exec", name, "--", "sh", "-c", script),
    pods: async () => (await json()).items,
    workloads: async () => (await json("--workloads")).items,
  };
}

const conditionsOf = (workloads) => workloads.map(({ name, condition }) => `${name} ${condition}`).sort();
/** The name server is left out, since an upgrade adds it. */
const containersOf = async (node) =>
  (await node.containers())
    .filter(({ Labels }) => Labels["io.podwright.pod.namespace"] !== "kube-system")
    .map(({ Id, State }) => `${Id} ${State}`)
    .sort();
const runsOn = (node) => readFileSync(join(node.dir, "runs"), "utf8").trim().split("\n").sort();

/** Waits until the released agent has nothing left to do. `gone` names the runs of pods that are no longer there. */
function settled(node, released, agent, { ready, unready = [], finished, gone = [] }) {
  return eventuallyPasses(
    async () => {
      const table = await released.output("status");
      expect(table.match(/1\/1 +Running/g)).toHaveLength(inBothSources(ready).length);
      expect(table.match(/0\/1 +Running/g) ?? []).toHaveLength(inBothSources(unready).length);
      expect(table.match(/Completed|Error/g)).toHaveLength(inBothSources(finished).length);
      // A finished pod's sandbox is the last thing to go.
      const containers = 2 * inBothSources([...ready, ...unready]).length + inBothSources(finished).length;
      expect(await containersOf(node)).toHaveLength(containers);
      expect(runsOn(node)).toEqual(inBothSources([...ready, ...unready, ...finished, ...gone]));
    },
    { timeoutMs: 90_000, pollMs: 250, context: () => agent.log() },
  );
}

/**
 * Stops the released agent, and takes today's podwright through an upgrade: with no agent, at adoption, after a sync of
 * the same manifests, and after a restart of the agent. At each stage `pods` must be as they were, and `check` must pass.
 */
async function expectUpgradeTouchesNothing(node, { released, oldAgent, synced, pods, check = async () => {} }) {
  const today = await commandsOf(node);
  for (const source of SOURCES) await released.inside(`${source}-app`, "echo kept | tee /data/file >/scratch/file");
  await oldAgent.stop();
  // Only its record says that this one has finished.
  await node.engine.getContainer(engineId(essence(pods)["synced-job-0"].runs[0].containerID)).remove();
  const before = { pods: essence(pods), containers: await containersOf(node), runs: runsOn(node) };

  async function expectUntouched() {
    const now = { pods: essence(await today.pods()), containers: await containersOf(node), runs: runsOn(node) };
    expect(now).toEqual(before);
    const files = "cat /data/file /scratch/file /config/colour /secret/password; echo $password";
    for (const source of SOURCES) {
      const seen = await Promise.all([
        today.inside(`${source}-app`, files),
        today.inside(`${source}-db-0`, "cat /data/table"),
        today.output("logs", `${source}-once`),
      ]);
      expect(seen).toEqual(["kept\nkept\nbluehunter2hunter2\n", "rows\n", "done\n"]);
    }
    await check();
  }

  async function startAgent() {
    const agent = await today.startAgent();
    // A new pod that comes and goes shows that the agent has got round to its work.
    await today.output("sync", "--wait", "completed", node.write("../new.yaml", oneShot("new", "true")));
    await today.output("sync", "--delete", "pod/new");
    const countReady = (some) => some.filter(({ status }) => isReady(status)).length;
    await eventually(async () => countReady(await today.pods()) === countReady(pods));
    return agent;
  }

  // With no agent, today's commands only read.
  const database = () => readFileSync(join(node.stateDir, "state.db"));
  const stored = database();
  await expectUntouched();
  expect(await today.output("status", "--services")).toContain("synced-deploy");
  expect(await today.output("sync", "--dry-run", synced)).not.toContain("would be");
  expect(database().equals(stored)).toBe(true);

  const agent = await startAgent();
  await expectUntouched();
  for (const host of ["followed-deploy", "synced-deploy", "synced-db", "followed-db-0.followed-db"]) {
    const fetch = `grep -qw ${host} /etc/hosts && timeout 3 wget -qO- http://${host}:8080/`;
    await eventuallyPasses(async () => expect(await today.inside("synced-app", fetch)).toContain("hello"));
  }
  // As root, a running pod's hosts file has the Service's address, where 0.1.0 wrote the pods' own.
  const { clusterIP, ready } = (await today.json("--services", "synced-deploy")).items[0];
  const resolved = await today.inside("synced-app", "grep -w synced-deploy /etc/hosts | cut -f1 | sort");
  expect(resolved.trim().split("\n")).toEqual(isRoot() ? [clusterIP] : ready.map(({ ip }) => ip).sort());

  const again = await today.cli("sync", synced);
  if (isRoot()) expect(await today.output("status", "-n", "kube-system")).toMatch(/kube-dns-0 +1\/1/);
  expect(again.stdout).toContain("deployment/synced-deploy unchanged");
  expect(again.stdout).not.toMatch(/creat|replac|updat|delet|configur/);
  expect(again.stderr).toContain("job/synced-job was not run again");
  expect(again.stderr).not.toContain("stale");
  await expectUntouched();
  expect(agent.log()).not.toMatch(/WARN (?!.*(Pressure|Unhealthy))/);

  // What today's agent has stored in its turn opens too.
  await agent.stop();
  await startAgent();
  await expectUntouched();
  return expectUntouched;
}

/** The adopted pods are looked after: one is restarted when it dies, a workload rolls, and a deletion keeps the claims. */
async function expectLookedAfter(node, synced) {
  const today = await commandsOf(node);
  const [runs, pods] = [runsOn(node), essence(await today.pods())];
  await node.engine.getContainer(engineId(pods["synced-app"].runs[0].containerID)).kill();
  await node.waitForPod(
    "synced-app",
    ({ status }) => status.containerStatuses[0].restartCount === 1 && isReady(status),
  );
  expect(await today.inside("synced-app", "cat /data/file /scratch/file; echo $password")).toBe(
    "kept\nkept\nhunter2\n",
  );

  const edited = format1Objects("synced", node.dir).find(({ kind }) => kind === "Deployment");
  edited.spec.template.metadata.labels = { ...edited.spec.template.metadata.labels, version: "2" };
  expect(await today.output("sync", node.write("../edited.yaml", edited))).toContain("rolling update with 1 extra pod");
  expect(runsOn(node)).toEqual([...runs, "synced-app", ...[0, 1, 2].map((index) => `synced-deploy-${index}`)].sort());

  await today.output("sync", "--delete", ...synced);
  expect(Object.keys(essence(await today.pods()))).toEqual(Object.keys(pods).filter((name) => /^followed/.test(name)));
  expect(readdirSync(join(node.stateDir, "claims/default")).sort()).toEqual([
    "data-followed-db-0",
    "data-synced-db-0",
    "followed",
    "synced",
  ]);
}

test(
  "an upgrade from 0.1.0 restarts nothing, reruns nothing and keeps all data",
  async () => {
    await using node = testNode();
    const [released, today] = [await commandsOf(node, "0.1.0"), await commandsOf(node)];
    node.write("all.yaml", format1Objects("followed", node.dir));
    const synced = node.write("../synced.yaml", format1Objects("synced", node.dir));
    const oldAgent = await released.startAgent();
    // It ends with 1, for the pod that fails.
    await released.cli("sync", synced);
    await settled(node, released, oldAgent, { ready: RUNNING, finished: FINISHED });
    const names = inBothSources([...RUNNING, ...FINISHED]);
    // One at a time, as 0.1.0 cuts a long result short.
    const pods = await Promise.all(names.map((name) => released.json(name)));

    await expectUpgradeTouchesNothing(node, { released, oldAgent, synced, pods });
    // Format 1 stored only a synced workload's pods. The workload is there all the same.
    expect(conditionsOf(await today.workloads())).toEqual(inBothSources(WORKLOADS));
    await expectLookedAfter(node, [synced]);
  },
  TIMEOUT_MS,
);

test(
  "an upgrade from 0.2.0 also keeps a stalled rollout, Jobs' results, a CronJob's runs and claims' volumes",
  async () => {
    await using node = testNode();
    const [released, today] = [await commandsOf(node, "0.2.0"), await commandsOf(node)];
    const objects = (prefix) => [...format1Objects(prefix, node.dir), ...format2Objects(prefix, node.dir)];
    const writeStalling = (version) => {
      node.write("stalled.yaml", stallingDeployment("followed", node.dir, version));
      return node.write("../stalled.yaml", stallingDeployment("synced", node.dir, version));
    };
    node.write("all.yaml", objects("followed"));
    const [synced, stalled] = [node.write("../synced.yaml", objects("synced")), writeStalling("good")];
    const oldAgent = await released.startAgent();
    await released.cli("sync", synced, stalled);
    const ready = [...RUNNING, "bound", "stalled-0"];
    const finished = [...FINISHED, "indexed-0", "indexed-1", "hook-0"];
    await settled(node, released, oldAgent, { ready, finished, gone: ["expired-0"] });

    // A restart is counted in the new pod's UID, which the manifest alone would not give.
    const restarted = ["job/synced-job", "job/followed-job", "synced-replicas-0", "followed-replicas-0"];
    await released.output("restart", ...restarted, "cronjob/synced-cron", "cronjob/followed-cron");
    await released.cli("sync", writeStalling("bad"));
    finished.push("cron-run1-0");
    const gone = ["expired-0", "job-0", "replicas-0"];
    await settled(node, released, oldAgent, { ready, unready: ["stalled-1"], finished, gone });
    const conditions = inBothSources([
      ...WORKLOADS,
      ...["zero Available", "stalled Stalled", "cron Scheduled"],
      ...["indexed Complete", "expired Complete", "hook Complete"],
    ]);
    await eventuallyPasses(async () => expect(conditionsOf(await released.workloads())).toEqual(conditions));

    const progressOf = (workloads) =>
      workloads.map(({ name, condition, replicas, upToDate, pods, job, schedule }) => {
        const runs = schedule?.runs.map((run) => `${run.name} ${run.condition}`);
        return { name, condition, replicas, upToDate, pods, job, runs };
      });
    const progress = progressOf(await released.workloads());
    const check = async () => {
      expect(progressOf(await today.workloads())).toEqual(progress);
      for (const source of SOURCES) expect(readFileSync(join(node.dir, `${source}-disk/table`), "utf8")).toBe("rows\n");
      expect(await today.output("sync", "--dry-run", stalled)).not.toContain("would be");
    };
    const pods = await released.pods();
    const expectUntouched = await expectUpgradeTouchesNothing(node, { released, oldAgent, synced, pods, check });
    const again = await today.cli("sync", stalled);
    expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining("deployment/synced-stalled has stalled") });
    expect(again.stdout).not.toMatch(/updated|configured/);
    await expectUntouched();

    // Putting the old manifest back takes only the bad pod away.
    const good = (await node.pod("synced-stalled-0")).metadata.uid;
    await today.output("sync", node.write("../stalled.yaml", stallingDeployment("synced", node.dir, "good")));
    const left = (await today.pods()).filter(({ metadata }) => metadata.name.startsWith("synced-stalled"));
    expect(left.map(({ metadata }) => metadata.uid)).toEqual([good]);
    await expectLookedAfter(node, [synced, stalled]);
  },
  TIMEOUT_MS,
);

test.concurrent("a kustomization that 0.2.0 did not apply changes no pod until it is touched", async () => {
  await using node = testNode();
  const kustomization = node.write("kustomization.yaml", "resources: [web.yaml]");
  for (const name of ["web", "unlisted"]) node.write(`${name}.yaml`, pod(name));
  const [old, today] = [await commandsOf(node, "0.2.0"), await commandsOf(node)];
  const agent = await old.startAgent();
  for (const name of ["web", "unlisted"])
    await eventually(async () => isReady((await old.json(name)).status), { what: `${name} to be ready` });
  const before = essence(await old.pods());
  await agent.stop("SIGTERM");

  await today.startAgent();
  await eventually(async () => (await today.cli("status", "--node")).stdout.includes(`touch ${kustomization}`));
  expect(essence(await today.pods())).toEqual(before);
  utimesSync(kustomization, new Date(), new Date());
  await eventuallyPasses(async () => expect(essence(await today.pods())).toEqual({ web: before.web }));
});
