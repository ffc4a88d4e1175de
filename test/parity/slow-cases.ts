import { isFinished, isReady } from "../../core/model/pod";
import { idle, shell } from "../support/pods";
import { type Case, mainOf } from "./trial";

const fill = (path: string) => `dd if=/dev/zero of=${path} bs=1M count=10; sleep 3600`;

/** Only `npm run parity` has these. `npm test` covers their subjects elsewhere, in less time. */
export const SLOW_CASES: Record<string, Case> = {
  "over-storage-limit": {
    run: (trial) =>
      trial.outcomeOf({
        containers: [shell("main", fill("/f"), { resources: { limits: { "ephemeral-storage": "5Mi" } } })],
      }),
    expected: "Failed Evicted",
  },

  "over-empty-dir-limit": {
    run: (trial) =>
      trial.outcomeOf({
        containers: [shell("main", fill("/v/f"), { volumeMounts: [{ name: "v", mountPath: "/v" }] })],
        volumes: [{ name: "v", emptyDir: { sizeLimit: "5Mi" } }],
      }),
    expected: "Failed Evicted",
  },

  "ephemeral-container": {
    async run(trial) {
      await trial.place({ containers: [idle()] });
      await trial.statusOnce(isReady);
      const ephemeralContainers = [shell("debug", "grep -c trap /proc/1/cmdline", { targetContainerName: "main" })];
      await trial.api("PATCH", `pods/${trial.name}/ephemeralcontainers`, { spec: { ephemeralContainers } });
      const status = await trial.statusOnce((one) => one.ephemeralContainerStatuses?.[0].state.terminated);
      return [isReady(status), await trial.kubectl("logs", trial.name, "-c", "debug")];
    },
    expected: [true, "1\n"],
  },

  "log-files": {
    async run(trial) {
      const linked = `ls /logs/containers | grep ^${trial.name}_.*_main- && ls /logs/pods/*_${trial.name}_*/main | grep 0.log`;
      const script = `until ${linked}; do sleep 1; done`;
      await trial.place({
        containers: [shell("main", script, { volumeMounts: [{ name: "logs", mountPath: "/logs", readOnly: true }] })],
        volumes: [{ name: "logs", hostPath: { path: "/var/log" } }],
      });
      return (await trial.statusOnce(isFinished)).phase;
    },
    expected: "Succeeded",
  },

  "crash-loop": {
    async run(trial) {
      await trial.place({ restartPolicy: "Always", containers: [shell("main", "exit 3")] });
      const status = await trial.statusOnce((one) => mainOf(one)?.state.waiting?.reason === "CrashLoopBackOff");
      return [status.phase, mainOf(status).lastState.terminated.exitCode];
    },
    expected: ["Running", 3],
  },

  "missing-secret": {
    async run(trial) {
      await trial.place({ containers: [idle("main", { envFrom: [{ secretRef: { name: "absent" } }] })] });
      const status = await trial.statusOnce((one) => mainOf(one)?.state.waiting.message);
      return [status.phase, mainOf(status).state.waiting];
    },
    expected: ["Pending", { reason: "CreateContainerConfigError", message: 'secret "absent" not found' }],
  },
};
