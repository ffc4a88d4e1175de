import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { EndpointSliceList } from "kubernetes-types/discovery/v1";
import { isFinished, isReady, type PodSpec } from "../../core/model/pod";
import { IDLE, idle, shell } from "../support/pods";
import { type Case, mainOf, type Trial } from "./trial";

const SCRATCH = { volumes: [{ name: "v", emptyDir: {} }] };
const MOUNTED = { volumeMounts: [{ name: "v", mountPath: "/v" }] };
const FINALIZER = { finalizers: ["example.com/keep"] };
const RUNS_AGAIN = { phase: "Running", running: true, restartCount: 1 };

async function afterRestart(trial: Trial) {
  const status = await trial.statusOnce((one) => isFinished(one) || (isReady(one) && mainOf(one).restartCount > 0));
  return { phase: status.phase, running: "running" in mainOf(status).state, restartCount: mainOf(status).restartCount };
}

function restarts(spec: PodSpec, kubelet?: unknown): Case {
  return {
    async run(trial) {
      await trial.place({ restartPolicy: "OnFailure", terminationGracePeriodSeconds: 10, ...SCRATCH, ...spec });
      return afterRestart(trial);
    },
    expected: RUNS_AGAIN,
    kubelet,
  };
}

/** Deletes a pod whose image is absent, and gives the state that each container is left in. */
async function deletePending(trial: Trial, spec: PodSpec) {
  await trial.place(spec, FINALIZER);
  await trial.statusOnce((status) => JSON.stringify(status).includes("ErrImageNeverPull"));
  await trial.api("DELETE", `pods/${trial.name}`);
  const { phase, initContainerStatuses = [], containerStatuses } = await trial.statusOnce(isFinished);
  const states = [...initContainerStatuses, ...containerStatuses].map(({ state: { terminated } }) =>
    terminated ? `${terminated.exitCode} ${terminated.reason}` : "waiting",
  );
  return [phase, ...states];
}

const absent = (name: string) => idle(name, { image: "localhost/absent:1", imagePullPolicy: "Never" });

export const LIFECYCLE_CASES: Record<string, Case> = {
  "liveness-kill-exits-0": restarts({
    containers: [
      shell("main", `echo >> /v/runs; ${IDLE}`, {
        livenessProbe: {
          exec: { command: ["sh", "-c", "test $(wc -l < /v/runs) != 1"] },
          periodSeconds: 1,
          timeoutSeconds: 20,
          failureThreshold: 1,
        },
        ...MOUNTED,
      }),
    ],
  }),

  "failed-hook-exits-0": restarts(
    {
      containers: [
        idle("main", { lifecycle: { postStart: { exec: { command: ["sh", "-c", "! mkdir /v/ran"] } } }, ...MOUNTED }),
      ],
    },
    { phase: "Succeeded", running: false, restartCount: 0 },
  ),

  "init-runs-again-in-new-sandbox": restarts({
    shareProcessNamespace: true,
    initContainers: [shell("setup", "sleep 1")],
    containers: [shell("main", `mkdir /v/ran && sleep 2 && kill 1; ${IDLE}`, MOUNTED)],
  }),

  "new-image-under-never": {
    async run(trial) {
      await trial.place({ containers: [idle()] });
      await trial.statusOnce(isReady);
      await trial.kubectl("set", "image", `pod/${trial.name}`, `main=${trial.subject.otherImage}`);
      return afterRestart(trial);
    },
    expected: RUNS_AGAIN,
  },

  "serves-while-terminating": {
    async run(trial) {
      const { path, volumes, volumeMounts } = trial.hostFolder();
      const exec = (script: string) => ({ exec: { command: ["sh", "-c", `cd /host; ${script}`] } });
      const readinessProbe = { ...exec("echo >> probes; test ! -e unready"), periodSeconds: 1, timeoutSeconds: 20 };
      const preStop = exec("touch stopping; until test -e done; do sleep 1; done");
      const labels = { app: trial.name };
      const containers = [idle("main", { readinessProbe, lifecycle: { preStop }, volumeMounts })];
      await trial.api("POST", "services", {
        metadata: { name: trial.name },
        spec: { selector: labels, ports: [{ port: 80 }] },
      });
      await trial.place({ containers, volumes, terminationGracePeriodSeconds: 600 }, { labels });
      await trial.statusOnce(isReady);
      await trial.api("DELETE", `pods/${trial.name}`);
      await trial.until(() => existsSync(join(path, "stopping")));
      const probes = () => readFileSync(join(path, "probes")).length;
      const before = probes();
      await trial.until(() => probes() > before + 1);

      const slices = `/apis/discovery.k8s.io/v1/namespaces/${trial.subject.node}/endpointslices`;
      const endpoint = async () => (await trial.api<EndpointSliceList>("GET", slices)).items[0].endpoints[0].conditions;
      await trial.until(async () => (await endpoint()).terminating);
      const during = await endpoint();
      writeFileSync(join(path, "unready"), "");
      await trial.until(async () => !(await endpoint()).serving);
      writeFileSync(join(path, "done"), "");
      return during;
    },
    expected: { ready: false, serving: true, terminating: true },
  },

  "forced-deletion-runs-pre-stop": {
    async run(trial) {
      const { path, volumes, volumeMounts } = trial.hostFolder();
      const script =
        "trap 'echo signal >> /host/log; exit' TERM; touch /host/log; while :; do sleep 3600 & wait $!; done";
      const preStop = { exec: { command: ["sh", "-c", "echo hook >> /host/log"] } };
      const containers = [shell("main", script, { lifecycle: { preStop }, volumeMounts })];
      await trial.place({ containers, volumes, terminationGracePeriodSeconds: 600 });
      await trial.statusOnce(isReady);
      await trial.kubectl("delete", "pod", trial.name, "--force", "--grace-period=0");
      const lines = () => readFileSync(join(path, "log"), "utf8").trim().split("\n");
      await trial.until(() => lines().length === 2);
      return lines().sort();
    },
    expected: ["hook", "signal"],
    alone: true,
  },

  "deleted-while-pending": {
    run: (trial) => deletePending(trial, { containers: [absent("main")] }),
    expected: ["Failed", "137 ContainerStatusUnknown"],
  },

  "deleted-before-init": {
    run: (trial) => deletePending(trial, { initContainers: [absent("setup")], containers: [idle()] }),
    expected: ["Failed", "137 ContainerStatusUnknown", "waiting"],
  },
};
