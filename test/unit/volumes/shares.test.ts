import { afterEach, beforeEach, expect, test } from "bun:test";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { MINUTE, SECOND, withDeadline } from "../../../core/lib/clock";
import { shareFrom } from "../../../core/model/share";
import { createPodSetup } from "../../../core/volumes/pod-setup";
import { type ShareHost, Shares } from "../../../core/volumes/shares/shares";
import { type ShareStep, STEP_SECONDS, type StepResult } from "../../../core/volumes/shares/steps";
import { StatePaths } from "../../../core/volumes/state-paths";
import { FakeClock } from "../../support/fake-clock";
import { FakeRuntime } from "../../support/fake-runtime";

const UID = "0b1c2d3e-1111-2222-3333-444455556666";
const use = { podUid: UID, volume: "data", share: shareFrom({ server: "nas", path: "/a" }), engine: { pid: 1 } };

/** Each step waits until the test answers it, or its time is up. */
class SlowHost implements ShareHost {
  readonly clock = new FakeClock();
  readonly steps: { step: ShareStep; answer(result: StepResult): void; signal: AbortSignal }[] = [];
  mounted = false;
  root = true;
  program: string | undefined = "/sbin/mount.nfs";
  mayMount = () => this.root;
  findProgram = () => this.program;
  isMounted = () => this.mounted;
  run = (step: ShareStep, signal?: AbortSignal) =>
    withDeadline<StepResult>(
      this.clock,
      { what: step.kind, timeoutMs: STEP_SECONDS[step.kind] * SECOND, signal },
      (signal) => new Promise((answer) => this.steps.push({ step, answer, signal })),
    );

  /** Returns "done" or the error, after a while. */
  async outcomeOf(work: Promise<unknown>, afterMs = 20 * SECOND) {
    const outcome = work.then(() => "done", String);
    await this.clock.advance(afterMs);
    return outcome;
  }
}

let dir: string;
let host: SlowHost;
let shares: Shares;
beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "pw-shares-"));
  host = new SlowHost();
  shares = new Shares(new StatePaths(dir), host);
});
afterEach(() => rmSync(dir, { recursive: true }));

test("a mount that hangs goes on beside the worker, once, and its late error is told", async () => {
  expect(await host.outcomeOf(shares.mount(use))).toContain("NFS share nas:/a: the server does not answer");
  expect(await host.outcomeOf(shares.mount(use), 0)).toContain("does not answer");
  expect(host.steps).toHaveLength(1);
  host.steps[0]?.answer({ problem: "access denied" });
  await host.clock.advance(0);
  expect(await host.outcomeOf(shares.mount(use))).toContain("access denied");

  await host.outcomeOf(shares.mount(use), 3 * MINUTE);
  expect(host.steps.map(({ signal }) => signal.aborted)).toEqual([false, true]);
});

test("a mount that reports success and is not in the mount table gives no path", async () => {
  const mounting = shares.mount(use);
  host.steps[0]?.answer({});
  expect(await host.outcomeOf(mounting)).toContain("no longer mounted");
});

test("a mounted share whose server is away is not given to the engine", async () => {
  host.mounted = true;
  expect(await host.outcomeOf(shares.prepare(use, { subPath: "" }, "main.0"))).toContain("does not answer");
});

test("a machine that cannot mount says what to do", () => {
  host.program = undefined;
  expect(() => shares.checkMachine("data")).toThrow("mount.nfs is not installed. Install nfs-common");
  host.root = false;
  expect(() => shares.checkMachine("data")).toThrow("Run it as root");
});

test("a pod's removal ends its mount that hangs", async () => {
  await host.outcomeOf(shares.mount(use));
  await shares.release(UID);
  expect(host.steps[0]?.signal.aborted).toBe(true);
});

test("a failed unmount fails the removal, and deletes nothing", async () => {
  const mountPoint = join(new StatePaths(dir).shares(UID), "share");
  mkdirSync(mountPoint, { recursive: true });
  writeFileSync(join(mountPoint, "precious"), "");
  const setup = createPodSetup({ stateDir: dir, runtime: new FakeRuntime(host.clock), shareHost: host });
  expect(await host.outcomeOf(setup.remove(UID), MINUTE)).toContain("cannot unmount");
  expect([existsSync(join(mountPoint, "precious")), await setup.list()]).toEqual([true, [UID]]);
});
