// The manifests with which test/e2e/upgrade.test.ts fills a node. Every name starts with `prefix`, and each run of a
// container adds its pod's name to the file `runs` in `folder`.

import { join } from "node:path";
import { claim, hostVolume } from "./claims";
import { configMap, IDLE, oneShot, pod, secret, shell } from "./pods";
import { cronJob, job, replicated } from "./workloads";

const STORAGE = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };

const probe = (command: string) => ({ exec: { command: [command] }, initialDelaySeconds: 0 });

/** A pod's spec, with each of `volumes` and `claimTemplates` mounted at /NAME. */
function logged(folder: string, script: string, { volumes = [], claimTemplates = [], ...container } = {}) {
  const all = [{ name: "log", hostPath: { path: folder } }, ...volumes];
  const volumeMounts = [...all, ...claimTemplates].map(({ name }) => ({ name, mountPath: `/${name}` }));
  return {
    containers: [shell("main", `hostname >>/log/runs; ${script}`, { volumeMounts, ...container })],
    volumes: all,
  };
}

/** One of every kind that 0.1.0 knew. */
export function format1Objects(prefix: string, folder: string) {
  const service = (name, more = {}) => ({
    apiVersion: "v1",
    kind: "Service",
    metadata: { name: `${prefix}-${name}` },
    spec: { selector: { app: `${prefix}-${name}` }, ports: [{ port: 8080 }], ...more },
  });
  const server = `httpd -p 8080 -h /www; ${IDLE}`;
  return [
    configMap(prefix, { colour: "blue" }),
    secret(prefix, { password: "hunter2" }),
    claim(prefix, STORAGE),
    service("deploy"),
    service("db", { clusterIP: "None" }),
    pod(
      `${prefix}-app`,
      logged(folder, IDLE, {
        volumes: [
          { name: "data", persistentVolumeClaim: { claimName: prefix } },
          { name: "scratch", emptyDir: {} },
          { name: "config", configMap: { name: prefix } },
          { name: "secret", secret: { secretName: prefix } },
        ],
        envFrom: [{ secretRef: { name: prefix } }],
        readinessProbe: probe("true"),
      }),
    ),
    replicated("Deployment", `${prefix}-deploy`, { replicas: 2 }, logged(folder, server)),
    replicated("ReplicaSet", `${prefix}-replicas`, {}, logged(folder, IDLE)),
    replicated(
      "StatefulSet",
      `${prefix}-db`,
      { serviceName: `${prefix}-db`, volumeClaimTemplates: [{ metadata: { name: "data" }, spec: STORAGE }] },
      logged(folder, `echo rows >>/data/table; ${server}`, { claimTemplates: [{ name: "data" }] }),
    ),
    replicated("DaemonSet", `${prefix}-daemon`, {}, logged(folder, IDLE)),
    job(`${prefix}-job`, {}, logged(folder, "echo done")),
    oneShot(`${prefix}-once`, "", logged(folder, "echo done")),
    oneShot(`${prefix}-failed`, "", logged(folder, "exit 3")),
  ];
}

/** What 0.2.0 added to the store: workloads' settings and state, and claims' bindings. */
export function format2Objects(prefix: string, folder: string) {
  const done = logged(folder, "echo done");
  const hook = job(`${prefix}-hook`, {}, done);
  const annotations = { "helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-weight": "5" };
  const limits = { backoffLimit: 2, activeDeadlineSeconds: 3600 };
  const path = join(folder, `${prefix}-disk`);
  const onDisk = { volumes: [{ name: "disk", persistentVolumeClaim: { claimName: `${prefix}-disk` } }] };
  return [
    hostVolume(`${prefix}-disk`, path, {
      hostPath: { path, type: "DirectoryOrCreate" },
      storageClassName: prefix,
      capacity: { storage: "1Gi" },
      accessModes: STORAGE.accessModes,
    }),
    claim(`${prefix}-disk`, { ...STORAGE, storageClassName: prefix }),
    pod(`${prefix}-bound`, logged(folder, `echo rows >>/disk/table; ${IDLE}`, onDisk)),
    replicated("Deployment", `${prefix}-zero`, { replicas: 0 }, logged(folder, IDLE)),
    job(`${prefix}-indexed`, { completionMode: "Indexed", completions: 2, parallelism: 2, ...limits }, done),
    job(`${prefix}-expired`, { ttlSecondsAfterFinished: 0 }, done),
    { ...hook, metadata: { ...hook.metadata, annotations } },
    cronJob(`${prefix}-cron`, { schedule: "0 0 29 2 *" }, limits, done),
  ];
}

/** A Deployment whose bad version runs but never gets ready, so that a rollout to it stalls and restarts nothing. */
export function stallingDeployment(prefix: string, folder: string, version: "good" | "bad") {
  const settings = { strategy: { rollingUpdate: { maxUnavailable: 0 } }, progressDeadlineSeconds: 1 };
  const spec = logged(folder, IDLE, { readinessProbe: probe(version === "good" ? "true" : "false") });
  return replicated("Deployment", `${prefix}-stalled`, version === "good" ? {} : settings, spec);
}
