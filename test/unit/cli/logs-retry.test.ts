import { expect, test } from "bun:test";
import { followWithRetry } from "../../../cli/logs/retry";
import { targetSelector } from "../../../cli/logs/targets";
import { Failure } from "../../../core/lib/errors";
import { Notifier } from "../../../core/lib/notifier";
import type { LogOptions } from "../../../core/model/log-options";
import type { NodeView, PodView } from "../../../core/model/view";
import { FakeClock } from "../../support/fake-clock";
import { mainStatus, snapshotOf, viewOf } from "../../support/pod-views";

/** A node whose one pod, logs and agent the test moves by hand. */
class Stage {
  readonly clock = new FakeClock();
  readonly logs = new Map<string, { at: number; text: string }[]>();
  readonly told: string[] = [];
  shown = "";
  outcome: unknown = "following";
  readonly #changed = new Notifier();
  #pods: PodView[] = [];
  #away = false;

  async print(run: string, text: string) {
    this.logs.set(run, [...(this.logs.get(run) ?? []), { at: this.clock.now(), text }]);
    await this.#pass();
  }

  async show(runs?: Parameters<typeof mainStatus>[0], phase = "Running", metadata = {}) {
    this.#pods = runs ? [viewOf("web", { metadata, status: { ...mainStatus(runs), phase } })] : [];
    await this.#pass();
  }

  async showDebugger(runs: Parameters<typeof mainStatus>[0]) {
    const ephemeralContainerStatuses = mainStatus(runs).containerStatuses?.map((one) => ({ ...one, name: "eyes" }));
    const spec = { ephemeralContainers: [{ name: "eyes" }] };
    this.#pods = [viewOf("web", { spec, status: { ephemeralContainerStatuses } })];
    await this.#pass();
  }

  async away(away: boolean) {
    this.#away = away;
    await this.#pass();
  }

  async follow(options: LogOptions = {}, container?: string) {
    const onNotice = (text: string) => this.told.push(text);
    const plan = {
      open: async () => this.#view,
      select: targetSelector({ namespace: "default", pods: "web", container, allContainers: false }, onNotice),
      copy: async (_target: unknown, chunks: AsyncIterable<Uint8Array>) => {
        for await (const chunk of chunks) this.shown += Buffer.from(chunk).toString();
      },
    };
    followWithRetry(
      { ...plan, endless: false, options, onNotice, clock: this.clock },
      new AbortController().signal,
    ).then(
      () => (this.outcome = "ended"),
      (error) => (this.outcome = error),
    );
    await this.#pass();
  }

  async #pass() {
    this.#changed.notify();
    await this.clock.advance(1500);
  }

  async *#ticks(signal: AbortSignal) {
    for await (const _ of this.#changed.ticks(signal)) {
      if (this.#away) throw new Failure("failed", "the agent is away");
      yield;
    }
  }

  readonly #view: Pick<NodeView, "watch" | "logs"> = {
    watch: (signal) => this.#watch(signal),
    logs: async (_target, options, signal) => {
      if (!this.logs.has(options.instance?.id ?? "")) throw new Failure("not-found", "gone");
      return this.#read(options, signal);
    },
  };

  async *#watch(signal: AbortSignal) {
    for await (const _ of this.#ticks(signal)) yield snapshotOf(...this.#pods);
  }

  async *#read({ instance, follow, sinceTime, tailLines = Number.POSITIVE_INFINITY }: LogOptions, signal: AbortSignal) {
    const lines = () => this.logs.get(instance?.id ?? "") ?? [];
    let next = Math.max(0, lines().length - tailLines);
    for await (const _ of this.#ticks(signal)) {
      for (let line = lines()[next]; line; line = lines()[++next]) {
        if (!sinceTime || line.at >= Date.parse(sinceTime))
          yield Buffer.from(`${new Date(line.at).toISOString()} ${line.text}\n`);
      }
      const status = this.#pods[0]?.pod.status.containerStatuses?.[0];
      if (!follow || !status?.state?.running || status.containerID !== `fake://${instance?.id}`) return;
    }
  }
}

test("waits for the pod, follows it through a restart, an outage and a replacement, and ends when it has finished", async () => {
  const stage = new Stage();
  await stage.follow({ tailLines: 0 });
  await stage.show({ waiting: "ContainerCreating" }, "Pending");
  await stage.print("a", "1");
  await stage.show({ running: "a" });
  await stage.away(true);
  await stage.print("a", "2");
  await stage.print("b", "3");
  await stage.show({ running: "b", last: "a" });
  await stage.away(false);
  await stage.show({ ended: "b", last: "a" }, "Failed", { deletionTimestamp: "2030-01-01T00:00:00Z" });
  await stage.show();
  expect(stage.outcome).toBe("following");
  await stage.print("c", "4");
  await stage.show({ ended: "c" }, "Succeeded");
  expect([stage.shown, stage.outcome]).toEqual(["1\n2\n3\n4\n", "ended"]);
  expect(stage.told.slice(0, 3)).toEqual([
    expect.stringContaining('Waiting: pod "web" not found'),
    "Waiting for pod/web/main to start: ContainerCreating",
    "Waiting: the agent is away",
  ]);
});

test.each([
  [0, "new\n"],
  [1, "late\nnew\n"],
  [undefined, "early\nlate\nnew\n"],
])("a tail of %p holds across an outage, and the run before is left out", async (tailLines, expected) => {
  const stage = new Stage();
  await stage.print("old", "before");
  await stage.print("a", "early");
  await stage.print("a", "late");
  await stage.show({ running: "a", last: "old" });
  await stage.follow({ tailLines });
  await stage.away(true);
  await stage.print("a", "new");
  await stage.away(false);
  expect(stage.shown).toBe(expected);
});

test("the byte limit counts across runs", async () => {
  const stage = new Stage();
  await stage.print("a", "one");
  await stage.show({ running: "a" });
  await stage.follow({ limitBytes: 6 });
  await stage.print("b", "two");
  await stage.show({ running: "b", last: "a" });
  expect([stage.shown, stage.outcome]).toEqual(["one\ntw", "ended"]);
});

test("says when a run was removed unread, and when a container will never start", async () => {
  const pruned = new Stage();
  await pruned.show({ waiting: "CrashLoopBackOff", last: "pruned" });
  await pruned.follow();
  expect(pruned.told).toEqual([expect.stringContaining("Lines may be missing")]);

  const unborn = new Stage();
  await unborn.show({ waiting: "PodInitializing" }, "Failed");
  await unborn.follow();
  expect(unborn.outcome).toMatchObject({ message: expect.stringContaining("never started") });
});

test("follows a debug container, and ends with it while its pod runs on", async () => {
  const stage = new Stage();
  await stage.print("a", "seen");
  await stage.showDebugger({ running: "a" });
  await stage.follow({}, "eyes");
  expect([stage.shown, stage.outcome]).toEqual(["seen\n", "following"]);
  await stage.showDebugger({ ended: "a" });
  expect([stage.shown, stage.outcome]).toEqual(["seen\n", "ended"]);
});
