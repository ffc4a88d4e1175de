import type { Node } from "kubernetes-types/core/v1";
import { isFinished, isReady, type PodStatus } from "../../core/model/pod";
import { parseQuantity } from "../../core/model/quantity";
import { idle, shell } from "../support/pods";
import { type Case, conditionOf, mainOf, type Trial } from "./trial";

/** The memory limit and the CPU quota, under either version of cgroups. */
const READ_LIMITS = `cd /sys/fs/cgroup; if test -e memory.max; then cat memory.max; cut -d' ' -f1 cpu.max
  else cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us; fi`;

const exactly = (cpu: string, memory: string) => ({ requests: { cpu, memory }, limits: { cpu, memory } });
const memory = (amount: string) => ({ requests: { memory: amount } });
const isSettled = (status: PodStatus) => !status.conditions.some(({ type }) => type.startsWith("PodResize"));

function resize(trial: Trial, resources: object, name = trial.name) {
  return trial.api("PATCH", `pods/${name}/resize`, { spec: { containers: [{ name: "main", resources }] } });
}

function grows(restartPolicy: string, restartCount: number): Case {
  return {
    async run(trial) {
      const resizePolicy = [{ resourceName: "memory", restartPolicy }];
      const containers = [idle("main", { resources: exactly("200m", "40Mi"), resizePolicy })];
      await trial.place({ restartPolicy: "Always", containers });
      await trial.statusOnce(isReady);
      await resize(trial, exactly("300m", "80Mi"));
      const status = await trial.statusOnce(
        (one) => isReady(one) && isSettled(one) && mainOf(one).resources.limits.memory === "80Mi",
      );
      const { resources, allocatedResources, restartCount } = mainOf(status);
      const cgroup = await trial.kubectl("exec", trial.name, "--", "sh", "-c", READ_LIMITS);
      return { resources, allocatedResources, restartCount, cgroup };
    },
    expected: {
      resources: exactly("300m", "80Mi"),
      allocatedResources: { cpu: "300m", memory: "80Mi" },
      restartCount,
      cgroup: `${80 * 2 ** 20}\n30000\n`,
    },
  };
}

export const RESIZE_CASES: Record<string, Case> = {
  "resize-in-place": grows("NotRequired", 0),
  "resize-with-restart": grows("RestartContainer", 1),

  "resize-infeasible": {
    async run(trial) {
      await trial.place({ containers: [idle("main", { resources: memory("10Mi") })] });
      await trial.statusOnce(isReady);
      await resize(trial, memory("900Ti"));
      const status = await trial.statusOnce((one) => conditionOf(one, "PodResizePending"));
      const name = `${trial.name}-next`;
      await trial.place({ containers: [shell("main", "true", { resources: memory("10Mi") })] }, { name });
      const next = (await trial.statusOnce(isFinished, name)).phase;
      await resize(trial, memory("10Mi"));
      await trial.statusOnce(isSettled);
      const { reason, message } = conditionOf(status, "PodResizePending");
      const { resources, allocatedResources } = mainOf(status);
      return { reason, message: message.replace(/\d+$/, "N"), resources, allocatedResources, next };
    },
    expected: {
      reason: "Infeasible",
      message: `Node didn't have enough capacity: memory, requested: ${900 * 2 ** 40}, capacity: N`,
      resources: memory("10Mi"),
      allocatedResources: { memory: "10Mi" },
      next: "Succeeded",
    },
  },

  "resize-deferred": {
    async run(trial) {
      const { status } = await trial.api<Node>("GET", `/api/v1/nodes/${trial.subject.node}`);
      const most = memory(`${Math.floor((0.6 * parseQuantity(status.allocatable.memory)) / 2 ** 20)}Mi`);
      const name = `${trial.name}-neighbour`;
      await trial.place({ containers: [idle("main", { resources: most })] }, { name });
      await trial.place({ containers: [idle("main", { resources: memory("10Mi") })] });
      await Promise.all([trial.statusOnce(isReady), trial.statusOnce(isReady, name)]);
      await resize(trial, most);
      const pending = await trial.statusOnce((one) => conditionOf(one, "PodResizePending"));
      await resize(trial, memory("10Mi"), name);
      const done = await trial.statusOnce((one) => isSettled(one) && mainOf(one).allocatedResources.memory !== "10Mi");
      return [conditionOf(pending, "PodResizePending").reason, mainOf(done).restartCount];
    },
    expected: ["Deferred", 0],
  },

  "resize-below-usage": {
    async run(trial) {
      const script = "dd if=/dev/zero bs=30M count=1 | { head -c1 > /dev/null; touch /full; sleep 3600; }";
      const readinessProbe = { exec: { command: ["test", "-e", "/full"] }, periodSeconds: 1, timeoutSeconds: 20 };
      await trial.place({
        containers: [shell("main", script, { resources: exactly("200m", "80Mi"), readinessProbe })],
      });
      await trial.statusOnce(isReady);
      await resize(trial, exactly("200m", "16Mi"));
      const status = await trial.statusOnce((one) => conditionOf(one, "PodResizeInProgress")?.reason);
      const { resources, state } = mainOf(status);
      return [conditionOf(status, "PodResizeInProgress").reason, resources.limits.memory, Object.keys(state)];
    },
    expected: ["Error", "80Mi", ["running"]],
  },
};
