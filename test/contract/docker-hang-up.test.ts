import { afterAll, expect, test } from "bun:test";
import { docker } from "../support/engine";
import { exitOf, logOf, newOwner, realRuntime, removeAll, startPod } from "./bench";

const runtime = realRuntime(newOwner());
afterAll(() => removeAll(runtime));

test("a start whose caller hangs up is no failure of the container, which runs once", async () => {
  const pod = await startPod(runtime, "hang-up");
  for (const delayMs of [2, 5, 15]) {
    const id = await runtime.createContainer(pod.configOf(`after-${delayMs}`, "echo ran"));
    const container = docker.getContainer(id.id);
    await container.start({ abortSignal: AbortSignal.timeout(delayMs) }).catch(() => {});
    // Not a wait for a result: an engine that goes on must have begun, so that inspecting waits for it.
    await Bun.sleep(100);
    const details = await runtime.inspect(id);
    expect(details?.exit?.startError).toBeUndefined();
    if (details?.state === "created") await runtime.start(id);
    expect((await exitOf(runtime, id)).code).toBe(0);
    expect(await logOf(runtime, id)).toBe("ran\n");
  }
});
