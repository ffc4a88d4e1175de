import { expect, test } from "bun:test";
import { emptyNamespaceFaults, faultLine, nodeFaults, objectFaults } from "../../cli/status/faults";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { metricsRoutes } from "../../core/server/metrics-routes";
import { podTargets } from "../../core/stats/discovery";
import { stateMetrics } from "../../core/stats/state/state-metrics";
import { idle, pod, secret } from "../support/pods";
import { cronJob, job, replicated } from "../support/workloads";
import { startWorld, type World } from "../support/world";

const HOUR = 60 * MINUTE;

async function scrape({ agent, runtime, clock }: World) {
  const route = metricsRoutes({ ...agent, runtime, clock }).find(({ path }) => path === "/metrics/state");
  return (await route.handle({})).text;
}

/** Returns the value of the one series that has this name and these labels, or undefined if there is none. */
async function valueIn(world: World, name: string, labels: Record<string, string> = {}) {
  const pairs = Object.entries(labels).map(([key, value]) => new RegExp(`[{,]${key}="${value}"`));
  const lines = (await scrape(world))
    .split("\n")
    .filter((line) => line.startsWith(`${name}{`) && pairs.every((pair) => pair.test(line)));
  expect(lines.length).toBeLessThan(2);
  return lines[0] && Number(lines[0].split(" ").at(-1));
}

async function faults(world: World) {
  const found = objectFaults(await world.agent.view.snapshot(), world.clock.now());
  return found.map(({ subject, message }) => `${subject}: ${message.replace(/\. See: .*/, "")}`);
}

const claim = (name: string, more = {}) => ({
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { name },
  spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } }, ...more },
});

test("every kind has its series once, each pod leads to its workload, and nothing private is in them", async () => {
  await using world = await startWorld();
  const env = [{ name: "TOKEN", value: "private-variable" }];
  const main = idle("main", {
    env,
    args: ["private-argument"],
    resources: { limits: { cpu: "250m", memory: "64Mi" } },
  });
  await world.sync([
    replicated("Deployment", "web", { replicas: 2 }, { containers: [main] }),
    replicated("StatefulSet", "db"),
    replicated("DaemonSet", "logs"),
    replicated("ReplicaSet", "old"),
    job("migrate"),
    cronJob("backup"),
    pod("lone", {}, { annotations: { note: "private-annotation" } }),
    secret("keys", { key: "private-secret" }),
    claim("data"),
    claim("elsewhere", { volumeName: "missing" }),
  ]);
  await world.write('a"b.yaml', "kind: private-typo\napiVersion: [");
  await world.advance(70 * SECOND);

  for (const [name, labels, value] of [
    ["kube_pod_owner", { pod: "web-0", owner_kind: "ReplicaSet", owner_name: "web-deployment" }, 1],
    ["kube_replicaset_owner", { replicaset: "web-deployment", owner_kind: "Deployment", owner_name: "web" }, 1],
    ["kube_pod_owner", { pod: "db-0", owner_kind: "StatefulSet", owner_name: "db" }, 1],
    ["kube_pod_owner", { pod: "lone", owner_kind: "", owner_name: "" }, 1],
    ["kube_pod_owner", { pod: "backup-\\d+-0", owner_kind: "Job", owner_name: "backup-\\d+" }, 1],
    ["kube_job_owner", { job_name: "backup-\\d+", owner_kind: "CronJob", owner_name: "backup" }, 1],
    ["kube_pod_container_resource_requests", { pod: "web-1", resource: "cpu", unit: "core" }, 0.25],
    ["kube_pod_container_resource_limits", { pod: "web-1", resource: "memory", unit: "byte" }, 2 ** 26],
    ["kube_deployment_status_replicas_available", { deployment: "web" }, 2],
    ["kube_statefulset_status_replicas_ready", { statefulset: "db" }, 1],
    ["kube_daemonset_status_number_available", { daemonset: "logs" }, 1],
    ["kube_job_status_active", { job_name: "migrate" }, 1],
    ["kube_job_failed", { job_name: "migrate" }, undefined],
    ["kube_persistentvolumeclaim_status_phase", { persistentvolumeclaim: "data", phase: "Bound" }, 1],
    ["kube_persistentvolumeclaim_status_phase", { persistentvolumeclaim: "elsewhere", phase: "Pending" }, 1],
    ["kube_node_status_condition", { node: "node", condition: "Ready", status: "true" }, 1],
    ["podwright_manifest_errors", { source: '.*/a\\\\"b.yaml' }, 1],
  ])
    expect([name, labels, await valueIn(world, name, labels)]).toEqual([name, labels, value]);
  const text = await scrape(world);
  const series = text.split("\n").map((line) => (line.startsWith("#") ? line : line.replace(/ \S+$/, "")));
  expect(series).toEqual([...new Set(series)]);
  expect(text).not.toContain("private");

  const joined = stateMetrics(await world.agent.view.snapshot(), { ...world.agent.stateFacts(), joined: true }, true);
  expect(joined).not.toMatch(/^kube_(pod|node|namespace)_/m);
  expect(joined).toContain("kube_deployment_spec_replicas");
});

test("a run that was skipped while no agent ran stays missed until the next one begins", async () => {
  await using world = await startWorld();
  await world.sync(cronJob("backup", { schedule: "@every 2h", startingDeadlineSeconds: 60 }));
  const next = () => valueIn(world, "kube_cronjob_next_schedule_time");
  const due = await next();
  world.crash();
  await world.advance(due * SECOND - world.clock.now() + HOUR);
  await world.start();
  await world.restart();
  expect(await next()).toBe(due);
  expect(await faults(world)).toEqual([expect.stringMatching(/^cronjob\/backup: has missed the run that was due/)]);

  await world.advance(HOUR + SECOND);
  expect(await next()).toBe(due + (4 * HOUR) / SECOND);
  expect(await faults(world)).toEqual([]);
});

test("a run that hangs under Forbid makes the next one late, unless the CronJob is suspended", async () => {
  await using world = await startWorld();
  const spec = { schedule: "*/5 * * * *", concurrencyPolicy: "Forbid" };
  await world.sync(cronJob("backup", spec));
  await world.advance(27 * MINUTE);
  expect(await faults(world)).toEqual([expect.stringContaining("has missed the run")]);
  await world.sync(cronJob("backup", { ...spec, suspend: true }));
  await world.advance();
  expect(await faults(world)).toEqual([]);
  expect(await valueIn(world, "kube_cronjob_next_schedule_time")).toBeUndefined();
});

test("a pod that is slow to become ready is a fault only after 15 minutes, and a missing image at once", async () => {
  await using world = await startWorld();
  const readinessProbe = { exec: { command: ["true"] }, initialDelaySeconds: 3600, periodSeconds: 600 };
  await world.sync([pod("slow", { containers: [idle("main", { readinessProbe })] }), pod("web")]);
  await world.advance(14 * MINUTE);
  expect(await faults(world)).toEqual([]);
  await world.sync(pod("web", { containers: [idle("main", { image: "localhost/typo:1" })] }));
  await world.advance(2 * MINUTE);
  expect(await faults(world)).toEqual([
    "pod/slow: has not been ready for 16m: Running",
    expect.stringMatching(/^pod\/web: has a waiting edit, which is not ready: (ImagePullBackOff|ErrImagePull)/),
  ]);
  expect(await valueIn(world, "podwright_pod_edit_waiting", { pod: "web" })).toBe(1);
});

test("a Job or a CronJob that cannot start has a series for as long as it is a fault", async () => {
  await using world = await startWorld();
  const both = (more = {}) => {
    const spec = { containers: [idle("main", more)] };
    return [job("migrate", {}, spec), cronJob("backup", { schedule: "@every 2h" }, {}, spec)];
  };
  const problems = () =>
    Promise.all(
      ["migrate", "backup"].map((workload) =>
        valueIn(world, "podwright_workload_problem", { workload, reason: "CannotStart" }),
      ),
    );
  await world.sync(both({ image: "localhost/typo:1", imagePullPolicy: "Never" }));
  await world.advance(2 * HOUR + MINUTE);
  expect((await faults(world)).sort()).toEqual([
    expect.stringMatching(/^cronjob\/backup: cannot start its run/),
    expect.stringMatching(/^job\/migrate: cannot start/),
  ]);
  expect(await problems()).toEqual([1, 1]);
  await world.sync(both());
  await world.advance(MINUTE);
  expect(await problems()).toEqual([undefined, undefined]);
});

test("a fault names its namespace unless that is default, and a namespace with nothing in it is one", async () => {
  await using world = await startWorld();
  const spec = { containers: [idle("main", { image: "localhost/typo:1", imagePullPolicy: "Never" })] };
  await world.sync([pod("web", spec), pod("web", spec, { namespace: "shop" })]);
  await world.advance(SECOND);
  const [snapshot, { objects }] = [await world.agent.view.snapshot(), await world.agent.view.inventory()];
  const subjects = objectFaults(snapshot, world.clock.now()).map((fault) => faultLine(fault).split(":")[0]);
  expect(subjects).toEqual(["pod/web", "pod/web in shop"]);
  expect(emptyNamespaceFaults("shop", snapshot, objects)).toEqual([]);
  expect(emptyNamespaceFaults("shpo", snapshot, objects).map(faultLine)).toEqual([
    "namespace/shpo: has nothing in it. Did you mean shop?",
  ]);
});

test("folders on one nearly full disk are reported once", () => {
  const gauge = (available: number, folder: string) => ({ available, capacity: 2 ** 30, disk: { folder, device: 1 } });
  expect(nodeFaults(undefined, { "nodefs.available": gauge(2 ** 29, "/state") })).toEqual([]);
  expect(
    nodeFaults(undefined, { "nodefs.available": gauge(2 ** 20, "/state"), dataRoot: gauge(2 ** 20, "/docker") }),
  ).toEqual(["the disk of /state is nearly full: 1Mi of 1Gi free"]);
});

test("discovery lists the running pods that ask for it, with their ports and none of their other annotations", async () => {
  await using world = await startWorld();
  const asking = (more = {}) => ({
    labels: { "a.b/c": "d" },
    annotations: { "prometheus.io/scrape": "true", ...more },
  });
  const ports = [{ containerPort: 81 }, { containerPort: 82, name: "stats" }, { containerPort: 53, protocol: "UDP" }];
  const containers = [idle("main", { ports })];
  await world.sync([
    pod("all", { containers }, asking({ note: "private" })),
    pod("bare", {}, asking()),
    pod("ended", { restartPolicy: "Never" }, asking()),
    pod("named", { containers }, asking({ "prometheus.io/port": "stats", "prometheus.io/path": "/m" })),
    pod("silent", { containers }, asking({ "prometheus.io/scrape": "false" })),
  ]);
  await world.advance(SECOND);
  await world.exit("ended", "main", 0);
  const groups = podTargets((await world.agent.view.snapshot()).pods);
  expect(
    groups.map(({ labels, targets }) => [labels.pod, labels.__metrics_path__, targets.map((one) => one.split(":")[1])]),
  ).toEqual([
    ["all", "/metrics", ["81", "82"]],
    ["bare", "/metrics", ["80"]],
    ["named", "/m", ["82"]],
  ]);
  expect(groups[0].labels.__meta_kubernetes_pod_label_a_b_c).toBe("d");
  expect(JSON.stringify(groups)).not.toContain("private");
});
