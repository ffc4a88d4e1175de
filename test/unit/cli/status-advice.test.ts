import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { painterFor } from "../../../cli/output";
import { diagnose, logHints } from "../../../cli/status/diagnosis";
import { fitTo } from "../../../cli/status/fit";
import { buildPage } from "../../../cli/status/page";
import type { PageContext } from "../../../cli/status/query";
import { type ContainerState, WORKLOAD_ANNOTATION } from "../../../core/model/pod";
import { mainStatus, snapshotOf, viewOf } from "../../support/pod-views";

describe("a narrow terminal", () => {
  const narrow = { isTTY: true, columns: 40 };

  test("goes on under the last column, or hangs when that is too far right", () => {
    expect(fitTo(narrow, "  Hint:   the server listens only on the loopback address")).toBe(
      "  Hint:   the server listens only on the\n          loopback address",
    );
    expect(fitTo(narrow, "  2s   Warning   BackOff   nginx   Back-off restarting")).toBe(
      "  2s   Warning   BackOff   nginx\n      Back-off restarting",
    );
    expect(fitTo(narrow, "  2s   Warning   BackOff   nginx   It is late")).toEndWith("nginx\n      It is late");
  });

  test("colours take no room, a long word stays whole, and a pipe gets whole lines", () => {
    const red = `\x1b[31m${"a ".repeat(19)}a\x1b[39m`;
    expect(fitTo(narrow, red)).toBe(red);
    expect(fitTo(narrow, `Source:   ${"/x".repeat(30)}`)).toBe(`Source:   ${"/x".repeat(30)}`);
    expect(fitTo({ columns: 40 }, "word ".repeat(30))).toBe("word ".repeat(30));
  });

  test("keeps a command whole, to be pasted", () => {
    expect(fitTo(narrow, "web-0 is stale. To take that up: podwright restart --stale --namespace shop")).toBe(
      "web-0 is stale. To take that up:\n    podwright restart --stale --namespace shop",
    );
  });

  test("loses no word", () => {
    const wordsOf = (text: string) => text.split(/\s+/).filter(Boolean);
    const texts = fc.array(fc.constantFrom(" ", "   ", "\n", "word", "界", "x".repeat(30)), { size: "medium" });
    const keepsWords = (parts: string[], columns: number) =>
      expect(wordsOf(fitTo({ isTTY: true, columns }, parts.join("")))).toEqual(wordsOf(parts.join("")));
    fc.assert(
      fc.property(texts, fc.integer({ min: 1, max: 80 }), (parts, columns) => void keepsWords(parts, columns)),
      { seed: 1 },
    );
  });
});

describe("a diagnosis", () => {
  const inState = (state: ContainerState, status = {}) => {
    const containerStatuses = [{ name: "main", image: "app:1", imageID: "", ready: false, restartCount: 0, state }];
    return viewOf("web", { status: { containerStatuses, ...status } });
  };

  test("goes straight to the cause", () => {
    const pull = 'Back-off pulling image "app:1": ErrImagePull: manifest unknown';
    const backingOff = inState({ waiting: { reason: "ImagePullBackOff", message: pull } });
    expect(diagnose({ ...backingOff, pullErrors: { main: "manifest unknown" } }, 0)).toEqual([
      "Container main cannot get its image app:1: manifest unknown.",
    ]);
    const message = 'OCI runtime create failed: unable to start container process: exec: "x": not found: unknown';
    const unstarted = inState({ terminated: { reason: "StartError", exitCode: 128, message } });
    expect(diagnose(unstarted, 0)).toEqual(['Container main could not be started: exec: "x": not found.']);
    expect(logHints(unstarted)).toEqual([]);
  });

  test("blames a probe by the events' fields, and does without for events that lack them", () => {
    const times = { startedAt: "2026-01-01T00:00:00Z", finishedAt: "2026-01-01T00:01:00Z" };
    const killed = inState({ terminated: { exitCode: 1, ...times } });
    const event = (reason, failedProbe?) => ({
      reason,
      message: "any words",
      container: "main",
      lastAt: Date.parse(times.finishedAt),
      failedProbe,
    });
    const events = [
      event("Unhealthy", { type: "liveness", output: "sick" }),
      event("Unhealthy", { type: "readiness", output: "busy" }),
      event("Killing", { type: "liveness" }),
    ];
    const exited = "Container main exited with code 1.";
    expect(diagnose(killed, 0, events)).toEqual([
      "Container main was stopped because its liveness probe failed: sick.",
      exited,
    ]);
    expect(diagnose(killed, 0, [event("Unhealthy"), event("Killing")])).toEqual([exited]);
  });

  test("tells a refusal once", () => {
    const refusal = { phase: "Pending", reason: "NodePorts", message: "taken" };
    expect(diagnose(inState({ waiting: { reason: "NodePorts" } }, refusal), 0)).toEqual([
      "The pod is waiting: NodePorts: taken.",
    ]);
  });

  test("names the command that shows the failed run's log", () => {
    const shape = { metadata: { namespace: "shop" }, spec: { initContainers: [{ name: "first" }] } };
    expect(logHints(viewOf("web", { ...shape, status: mainStatus({ running: "b", last: "a" }) }))).toEqual([
      "To see what it wrote: podwright logs web -n shop -c main --previous",
    ]);
  });
});

test("describing a workload names its other pods", async () => {
  const metadata = { annotations: { [WORKLOAD_ANNOTATION]: "deployment/web" } };
  const snapshot = snapshotOf(
    viewOf("web-0", { metadata }),
    viewOf("web-1", { metadata, status: mainStatus({ waiting: "CrashLoopBackOff", last: "a" }) }),
  );
  const node = {
    events: async () => [],
    inventory: async () => ({ objects: [] }),
    history: async () => ({ pods: [], notes: [] }),
  } as unknown as PageContext["node"];
  const noticesFor = async (name: string) => {
    const query = { topic: "pods" as const, names: [name], namespace: "default", selector: undefined, wide: false };
    return (await buildPage(query, { node, snapshot, now: 0, paint: painterFor({}) })).notices.map(({ text }) => text);
  };
  expect(await noticesFor("deploy/web")).toEqual(["deployment/web also has web-1 (0/1 CrashLoopBackOff)."]);
  expect(await noticesFor("pod/web-0")).toEqual([]);
});
