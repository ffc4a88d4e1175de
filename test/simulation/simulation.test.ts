import { expect, test } from "bun:test";
import { MINUTE } from "../../core/lib/clock";
import { hasApps, type Outcome, report, simulate, sweep } from "./simulate";

const SEEDS = 200;
/** A seed with apps takes four times as long as one with single pods, so those above this one are left out. */
const LAST_WITH_APPS = 53;
const SWEPT_SEEDS = [1, 6];

function expectPass(outcome: Outcome): void {
  expect(outcome.failure, outcome.failure && report(outcome)).toBeUndefined();
}

test("a seed decides all that happens", async () => {
  const [first, other, again] = [await simulate({ seed: 7 }), await simulate({ seed: 8 }), await simulate({ seed: 7 })];
  expect(again).toEqual(first);
  expect(other.trace).not.toEqual(first.trace);
  expect(await simulate({ seed: 5 })).toEqual(await simulate({ seed: 5 }));
});

test(
  `the agent keeps its promises, and converges, for seeds up to ${SEEDS}`,
  async () => {
    let story = "";
    for (let seed = 1; seed <= SEEDS; seed++) {
      if (hasApps(seed) && seed > LAST_WITH_APPS) continue;
      const outcome = await simulate({ seed });
      expectPass(outcome);
      story += outcome.trace.join("\n");
    }
    // A simulation in which nothing happens would pass too.
    const states = ["Succeeded", "DeadlineExceeded", "CrashLoopBackOff", "ImagePullBackOff"];
    const mishaps = ["Interrupted", "ContainerStatusUnknown", "StartError", "probe failed", "Hook failed", " kill"];
    const faults = ["crashes after putRecord", "hangs, and applies", "answer is lost", "cannot store"];
    const workloads = [
      "is rolled out",
      "has stalled",
      "begins the run",
      "job/work is complete",
      "specified backoff limit",
    ];
    const apps = ["is rolled back", "belongs to the app", "takeOver", "job/migrate is complete", "by a later change"];
    expect([...apps, ...workloads, ...states, ...mishaps, ...faults].filter((words) => !story.includes(words))).toEqual(
      [],
    );
  },
  2 * MINUTE,
);

test.each(SWEPT_SEEDS)(
  "seed %d survives a crash before and after each runtime call and commit",
  async (seed) => {
    let crashes = 0;
    for await (const outcome of sweep(seed)) {
      expectPass(outcome);
      if (outcome.trace.some((line) => /the agent crashes (before|after)/.test(line))) crashes++;
      expect(outcome.crashAt).toBe(crashes - 1);
    }
    expect(crashes).toBeGreaterThan(50);
  },
  2 * MINUTE,
);
