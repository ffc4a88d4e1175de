import { describe, expect, test } from "bun:test";
import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isInContainer, parentOf } from "../../core/host/processes";
import { importBusybox } from "../../scripts/lab/busybox";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { AuditedNode, idOf, job, ready, restarted } from "../faults/audited-node";
import { cniNetwork } from "../support/cni-network";
import { criContainer } from "../support/cri";
import { BUSYBOX } from "../support/engine";
import { eventually } from "../support/eventually";
import { IDLE, pod } from "../support/pods";

const TIMEOUT_MS = 150_000;

async function ownContainerd(number: number) {
  await using cleanUp = new AsyncDisposableStack();
  const network = cniNetwork(mkdtempSync(join(tmpdir(), "cni-")), {
    bridge: `faults${number}`,
    subnet: `10.231.${number}.0/24`,
  });
  network.configure();
  const engine = cleanUp.use(await PrivateEngine.create([], { cniFolder: network.confDir }));
  await importBusybox(engine.host, BUSYBOX);
  const { containerd } = engine;
  const node = cleanUp.use(new AuditedNode({ cri: engine }));
  // The node's containers can be removed only by a containerd that answers.
  cleanUp.defer(() => containerd.start());
  cleanUp.defer(() => containerd.setFrozen(false));
  const pidOf = async (id: string) => (await criContainer(containerd.client, id).inspect()).State.Pid;
  return Object.assign(cleanUp.move(), { containerd, node, pidOf });
}

const healthIs = (node: AuditedNode, code: number) =>
  eventually(async () => (await node.request("/healthz")).status === code, { context: () => node.agent.log() });

describe.concurrent("a containerd that fails", () => {
  test(
    "pods run on while it is frozen, killed or restarted, and one that ended meanwhile starts again",
    async () => {
      await using setUp = await ownContainerd(1);
      const { containerd, node, pidOf } = setUp;
      const keeper = await node.startHousehold([pod("victim")]);
      const pid = await pidOf(idOf(await node.until("victim", ready)));

      containerd.setFrozen(true);
      await healthIs(node, 500);
      const { code, stdout, stderr } = await node.cli(["status"]);
      expect([code, stdout]).toEqual([3, expect.stringMatching(/keeper +1\/1 +Running/)]);
      expect(stderr).toContain("has stopped answering");
      node.write("late.yaml", pod("late"));
      containerd.setFrozen(false);
      const late = await node.until("late", ready);

      await containerd.stop("SIGKILL");
      await healthIs(node, 500);
      process.kill(pid, "SIGKILL");
      await containerd.start();
      await node.until("victim", restarted(1));

      await containerd.stop("SIGTERM");
      await containerd.start();
      await healthIs(node, 200);
      expect(idOf(await node.expectRuns(1))).toBe(idOf(keeper));
      expect(idOf(await node.until("late", ready))).toBe(idOf(late));
      await node.finish();
    },
    TIMEOUT_MS,
  );

  test(
    "when a shim dies, its processes are ended before the pod runs again, and a pod that runs once fails",
    async () => {
      await using setUp = await ownContainerd(2);
      const { node, pidOf } = setUp;
      const keeper = await node.startHousehold([job("once", IDLE)]);
      const once = await node.until("once", (shown) => ready(shown) && node.lines("once").length === 1);
      const old = await Promise.all([keeper, once].map(idOf).map(async (id) => ({ id, pid: await pidOf(id) })));

      for (const { pid } of old) {
        const shim = parentOf("/proc", pid);
        expect(readFileSync(`/proc/${shim}/comm`, "utf8")).toStartWith("containerd-shim");
        process.kill(shim, "SIGKILL");
      }
      await node.expectRuns(2);
      expect(isInContainer(old[0].pid, old[0].id)).toBe(false);
      await node.until("once", ({ status }) => status.phase === "Failed");
      await eventually(() => !isInContainer(old[1].pid, old[1].id));
      expect(node.lines("once")).toEqual(["ran"]);
      await node.finish();
    },
    TIMEOUT_MS,
  );

  test(
    "each pod runs once although containerd and the agent are killed while they start",
    async () => {
      await using setUp = await ownContainerd(3);
      const { containerd, node } = setUp;
      await node.startHousehold();
      const names = ["a", "b", "c", "d", "e", "f"];
      node.write("crowd.yaml", [...names.map((name) => job(name)), ...names.map((name) => pod(`stays-${name}`))]);
      const before = (await node.containers()).length;
      for (const count of [2, 8]) {
        await eventually(async () => (await node.containers()).length >= before + count, { timeoutMs: 60_000 });
        await containerd.stop("SIGKILL");
        if (count > 2) await node.agent.stop("SIGKILL");
        await containerd.start();
      }
      await node.start();
      for (const name of names) {
        await node.until(`stays-${name}`, ready);
        const { status } = await node.until(name, (shown) => ["Succeeded", "Failed"].includes(shown.status.phase));
        // A start that containerd's death has cut short counts as a failed run.
        expect(node.lines(name).length).toBeWithin(status.phase === "Succeeded" ? 1 : 0, 2);
      }
      await node.expectRuns(1);
      await node.finish();
    },
    TIMEOUT_MS,
  );
});
