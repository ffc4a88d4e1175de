import type { PersistentVolumeClaim } from "kubernetes-types/core/v1";
import { type Container, isFinished, isReady } from "../../core/model/pod";
import { shell } from "../support/pods";
import { type Case, conditionOf, ends, type Trial } from "./trial";

const RAN = "Succeeded ran";
const echo = (more: Partial<Container> = {}) => [shell("main", "echo ran", more)];
const limits = (amounts: Record<string, string>) => ({ resources: { limits: amounts } });

async function runtimeClass(trial: Trial, fields: object) {
  const metadata = { name: trial.uniqueName };
  await trial.api("POST", "/apis/node.k8s.io/v1/runtimeclasses", { metadata, ...fields });
  return { runtimeClassName: metadata.name, containers: echo() };
}

export const ADMISSION_CASES: Record<string, Case> = {
  "selinux-options": ends(RAN, { containers: echo(), securityContext: { seLinuxOptions: { level: "s0:c0,c1" } } }),
  "unmounted-volume": ends(RAN, {
    containers: echo(),
    volumes: [{ name: "v", nfs: { server: "127.0.0.1", path: "/" } }],
  }),
  "tcp-hook": ends(RAN, { containers: echo({ lifecycle: { preStop: { tcpSocket: { port: 80 } } } }) }),
  "extended-resource": ends(RAN, { containers: echo(limits({ "example.com/dongle": "1" })) }),
  "unlisted-extended-resource": ends(RAN, { containers: echo(limits({ "example.com/licence": "1" })) }),
  "out-of-extended": ends("Failed OutOfexample.com/dongle", {
    containers: echo(limits({ "example.com/dongle": "2" })),
  }),
  "out-of-storage": ends("Failed OutOfephemeral-storage", {
    containers: echo(limits({ "ephemeral-storage": "900Ti" })),
  }),

  "huge-pages-variable": ends("Succeeded 0", {
    containers: [
      shell("main", "echo $X", {
        env: [{ name: "X", valueFrom: { resourceFieldRef: { resource: "requests.hugepages-2Mi" } } }],
      }),
    ],
  }),

  "mount-path-with-slash": ends("Succeeded name", {
    containers: [
      shell("main", "ls /data", {
        volumeMounts: [
          { name: "first", mountPath: "/data" },
          { name: "second", mountPath: "/data/" },
        ],
      }),
    ],
    volumes: [
      { name: "first", emptyDir: {} },
      { name: "second", downwardAPI: { items: [{ path: "name", fieldRef: { fieldPath: "metadata.name" } }] } },
    ],
  }),

  "runtime-class": {
    run: async (trial) => trial.outcomeOf(await runtimeClass(trial, { handler: "runc" })),
    expected: RAN,
  },

  "runtime-class-overhead": {
    run: async (trial) =>
      trial.outcomeOf(await runtimeClass(trial, { handler: "runc", overhead: { podFixed: { cpu: "9000" } } })),
    expected: "Failed OutOfcpu",
  },

  "unknown-runtime-handler": {
    async run(trial) {
      await trial.place(await runtimeClass(trial, { handler: "absent" }));
      const { message } = await trial.event("FailedCreatePodSandBox");
      return [await trial.shown(), message.includes("absent")];
    },
    expected: ["ContainerCreating", true],
  },

  "generic-ephemeral-volume": {
    async run(trial) {
      const shared = { accessModes: ["ReadWriteOnce"], storageClassName: trial.uniqueName };
      await trial.api("POST", "/api/v1/persistentvolumes", {
        metadata: { name: trial.uniqueName },
        spec: { ...shared, capacity: { storage: "1Mi" }, hostPath: { path: trial.hostFolder().path } },
      });
      const spec = { ...shared, resources: { requests: { storage: "1Mi" } } };
      const outcome = trial.outcomeOf({
        containers: [shell("main", "touch /v/x && echo ran", { volumeMounts: [{ name: "v", mountPath: "/v" }] })],
        volumes: [{ name: "v", ephemeral: { volumeClaimTemplate: { spec } } }],
      });
      // A controller that loses a race for the volume tries again only when the claim changes, or after 15 s.
      const bound = trial.until(async () => {
        const touch = { metadata: { annotations: { touched: String(Date.now()) } } };
        const claim = await trial.api<PersistentVolumeClaim>("PATCH", `persistentvolumeclaims/${trial.name}-v`, touch);
        return claim.status.phase === "Bound";
      });
      return (await Promise.all([outcome, bound]))[0];
    },
    expected: RAN,
  },

  rejected: {
    async run(trial) {
      await trial.place({ containers: echo(limits({ cpu: "9000" })) });
      const { containerStatuses = [] } = await trial.statusOnce(isFinished);
      return [await trial.shown(), containerStatuses];
    },
    expected: ["OutOfcpu", []],
  },

  "critical-oom-score": ends("Succeeded spared", {
    priorityClassName: "system-node-critical",
    // It is -997, or the engine's own where the machine allows no lower.
    containers: [shell("main", "test $(cat /proc/self/oom_score_adj) -le 0 && echo spared")],
  }),

  "critical-pod-preempts": {
    async run(trial) {
      const slot = limits({ "example.com/slot": "1" });
      const name = `${trial.name}-victim`;
      await trial.place({ containers: [shell("main", "exec sleep 3600", slot)] }, { name });
      await trial.statusOnce(isReady, name);
      const outcome = await trial.outcomeOf({ containers: echo(slot), priorityClassName: "system-node-critical" });
      const victim = await trial.statusOnce(isFinished, name);
      return [outcome, victim.phase, victim.reason, conditionOf(victim, "DisruptionTarget")?.reason];
    },
    expected: [RAN, "Failed", "Preempting", "TerminationByKubelet"],
  },

  "host-ipc": {
    async run(trial) {
      await trial.place({ hostIPC: true, containers: echo() });
      const { phase } = await trial.statusOnce((status) => isFinished(status) || status.reason);
      return [phase, await trial.shown()];
    },
    expected: ["Pending", "Forbidden"],
    kubelet: ["Succeeded", "Completed"],
  },
};
