import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isReady } from "../../core/model/pod";
import { releasedBinary } from "../../scripts/released";
import { isRoot } from "../../scripts/tool";
import { eventually, eventuallyPasses } from "../support/eventually";
import { testNode } from "../support/node";
import { configMap, IDLE, oneShot, pod, secret, shell } from "../support/pods";

const RUNNING = ["app", "deploy-0", "deploy-1", "replicas-0", "db-0", "daemon-0"];
const FINISHED = ["job-0", "once", "failed"];
const SOURCES = ["followed", "synced"];
const everyPod = (names) => SOURCES.flatMap((source) => names.map((name) => `${source}-${name}`)).sort();

/** One of every kind. Each run of a container adds its pod's name to the file `runs`. */
function everyKind(prefix, folder) {
  const log = { name: "log", hostPath: { path: folder } };
  const main = (script, mounts = [], more = {}) =>
    shell("main", `hostname >>/log/runs; ${script}`, {
      volumeMounts: ["log", ...mounts].map((name) => ({ name, mountPath: `/${name}` })),
      ...more,
    });
  const spec = (script, mounts) => ({ containers: [main(script, mounts)], volumes: [log] });
  const workload = (kind, name, podSpec, more = {}) => ({
    apiVersion: kind === "Job" ? "batch/v1" : "apps/v1",
    kind,
    metadata: { name: `${prefix}-${name}` },
    spec: {
      ...(kind !== "Job" && { selector: { matchLabels: { app: `${prefix}-${name}` } } }),
      template: { metadata: { labels: { app: `${prefix}-${name}` } }, spec: podSpec },
      ...more,
    },
  });
  const service = (name, more = {}) => ({
    apiVersion: "v1",
    kind: "Service",
    metadata: { name: `${prefix}-${name}` },
    spec: { selector: { app: `${prefix}-${name}` }, ports: [{ port: 8080 }], ...more },
  });
  const server = `httpd -p 8080 -h /www; ${IDLE}`;
  const storage = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
  return [
    configMap(prefix, { colour: "blue" }),
    secret(prefix, { password: "hunter2" }),
    { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: prefix }, spec: storage },
    service("deploy"),
    service("db", { clusterIP: "None" }),
    pod(`${prefix}-app`, {
      containers: [
        main(IDLE, ["data", "scratch", "config", "secret"], {
          envFrom: [{ secretRef: { name: prefix } }],
          readinessProbe: { exec: { command: ["true"] } },
        }),
      ],
      volumes: [
        log,
        { name: "data", persistentVolumeClaim: { claimName: prefix } },
        { name: "scratch", emptyDir: {} },
        { name: "config", configMap: { name: prefix } },
        { name: "secret", secret: { secretName: prefix } },
      ],
    }),
    workload("Deployment", "deploy", spec(server), { replicas: 2 }),
    workload("ReplicaSet", "replicas", spec(IDLE)),
    workload("StatefulSet", "db", spec(`echo rows >>/data/table; ${server}`, ["data"]), {
      serviceName: `${prefix}-db`,
      volumeClaimTemplates: [{ metadata: { name: "data" }, spec: storage }],
    }),
    workload("DaemonSet", "daemon", spec(IDLE)),
    workload("Job", "job", { ...spec("echo done"), restartPolicy: "Never" }),
    oneShot(`${prefix}-once`, "", spec("echo done")),
    oneShot(`${prefix}-failed`, "", spec("exit 3")),
  ];
}

test("an upgrade from the released version restarts nothing, reruns nothing and keeps all data", async () => {
  const released = { command: [await releasedBinary()] };
  await using node = testNode();
  const output = async (args, options = {}) => {
    const { code, stdout, stderr } = await node.cli(args, options);
    if (code !== 0) throw new Error(`${args.join(" ")} ended with code ${code}: ${stderr}`);
    return stdout;
  };
  const inside = (name, script, options) => output(["exec", name, "--", "sh", "-c", script], options);
  // One at a time, as the released version cuts a long result short.
  const podsIn = (names, options) =>
    Promise.all(everyPod(names).map(async (name) => JSON.parse(await output(["status", name, "-o", "json"], options))));
  const listed = async () => JSON.parse(await output(["status", "-o", "json"])).items;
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
  const containers = async () => (await node.containers()).map(({ Id, State }) => `${Id} ${State}`).sort();
  const runs = () => readFileSync(join(node.dir, "runs"), "utf8").trim().split("\n").sort();

  node.write("all.yaml", everyKind("followed", node.dir));
  const synced = node.write("../synced.yaml", everyKind("synced", node.dir));
  const oldAgent = await node.startAgent([], released);
  // It ends with 1, for the pod that fails.
  await node.cli(["sync", synced], released);
  await eventuallyPasses(
    async () => {
      const table = await output(["status"], released);
      expect(table.match(/1\/1 +Running/g)).toHaveLength(everyPod(RUNNING).length);
      expect(table.match(/Completed|Error/g)).toHaveLength(everyPod(FINISHED).length);
      // A finished pod's sandbox is the last thing to go.
      expect(await containers()).toHaveLength(2 * everyPod(RUNNING).length + everyPod(FINISHED).length);
    },
    { timeoutMs: 60_000, context: () => oldAgent.log() },
  );
  for (const source of SOURCES) await inside(`${source}-app`, "echo kept | tee /data/file >/scratch/file", released);
  const before = { pods: essence(await podsIn([...RUNNING, ...FINISHED], released)), containers: await containers() };
  await oldAgent.stop();
  // Only its record says that this one has finished.
  const pruned = before.pods["synced-job-0"].runs[0].containerID.replace("docker://", "");
  await node.engine.getContainer(pruned).remove();
  before.containers = before.containers.filter((line) => !line.startsWith(pruned));

  async function expectUntouched() {
    expect({ pods: essence(await listed()), containers: await containers() }).toEqual(before);
    expect(runs()).toEqual(everyPod([...RUNNING, ...FINISHED]));
    for (const source of SOURCES) {
      const files = "cat /data/file /scratch/file /config/colour /secret/password; echo $password";
      expect(await inside(`${source}-app`, files)).toBe("kept\nkept\nbluehunter2hunter2\n");
      expect(await inside(`${source}-db-0`, "cat /data/table")).toBe("rows\n");
      expect(await output(["logs", `${source}-once`])).toBe("done\n");
    }
  }

  // With no agent, today's commands only read.
  const database = () => readFileSync(join(node.stateDir, "state.db"));
  const stored = database();
  await expectUntouched();
  expect(await output(["status", "--services"])).toContain("synced-deploy");
  expect(await output(["sync", "--dry-run", synced])).not.toContain("would be");
  expect(database().equals(stored)).toBe(true);

  const agent = await node.startAgent();
  // A new pod that comes and goes shows that the agent has got round to its work.
  await output(["sync", "--wait", "completed", node.write("../new.yaml", oneShot("new", "true"))]);
  await output(["sync", "--delete", "pod/new"]);
  await eventually(async () => (await listed()).filter(({ status }) => isReady(status)).length === 2 * RUNNING.length);
  await expectUntouched();
  for (const host of ["followed-deploy", "synced-deploy", "synced-db", "followed-db-0.followed-db"]) {
    const fetch = `grep -qw ${host} /etc/hosts && timeout 3 wget -qO- http://${host}:8080/`;
    await eventuallyPasses(async () => expect(await inside("synced-app", fetch)).toContain("hello"));
  }
  // As root, a running pod's hosts file has moved from the pods to the Service's address.
  const { clusterIP, ready } = JSON.parse(await output(["status", "--services", "synced-deploy", "-o", "json"]))
    .items[0];
  const resolved = await inside("synced-app", "grep -w synced-deploy /etc/hosts | cut -f1 | sort");
  expect(resolved.trim().split("\n")).toEqual(isRoot() ? [clusterIP] : ready.map(({ ip }) => ip).sort());
  const again = await node.cli(["sync", synced]);
  expect(again.stdout).toContain("unchanged");
  expect(again.stdout).not.toMatch(/creat|replac|updat|delet/);
  expect(again.stderr).toContain("job/synced-job was not run again");
  expect(again.stderr).not.toContain("stale");
  await expectUntouched();
  expect(agent.log()).not.toMatch(/WARN (?!.*(Pressure|Unhealthy))/);

  // What it has stored in its turn opens too, and the adopted pods are looked after.
  await agent.stop();
  await node.startAgent();
  await expectUntouched();
  await node.engine.getContainer(before.pods["synced-app"].runs[0].containerID.replace("docker://", "")).kill();
  await node.waitForPod(
    "synced-app",
    ({ status }) => status.containerStatuses[0].restartCount === 1 && isReady(status),
  );
  expect(await inside("synced-app", "cat /data/file /scratch/file; echo $password")).toBe("kept\nkept\nhunter2\n");

  // A synced workload has no file to read again. It is there all the same, and its next edit is a rolling update.
  const workloads = JSON.parse(await output(["status", "--workloads", "-o", "json"])).items;
  expect(workloads.map(({ name, condition }) => `${name} ${condition}`)).toEqual(
    everyPod(["daemon Available", "db Available", "deploy Available", "job Complete", "replicas Available"]),
  );
  const edited = everyKind("synced", node.dir).find(({ kind }) => kind === "Deployment");
  edited.spec.template.metadata.labels.version = "2";
  expect(await output(["sync", node.write("../edited.yaml", edited)])).toContain("rolling update with 1 extra pod");
  const rerun = ["synced-app", ...[0, 1, 2].map((index) => `synced-deploy-${index}`)];
  expect(runs()).toEqual([...everyPod([...RUNNING, ...FINISHED]), ...rerun].sort());

  await output(["sync", "--delete", synced]);
  expect(Object.keys(essence(await listed()))).toEqual(
    Object.keys(before.pods).filter((name) => /^followed/.test(name)),
  );
  expect(readdirSync(join(node.stateDir, "claims/default")).sort()).toEqual([
    "data-followed-db-0",
    "data-synced-db-0",
    "followed",
    "synced",
  ]);
}, 180_000);
