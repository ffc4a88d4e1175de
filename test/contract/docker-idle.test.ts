import { afterAll, expect, spyOn, test } from "bun:test";
import { EngineClient } from "../../core/docker/api/client";
import { BUSYBOX } from "../support/engine";
import { exitOf, IDLE, logOf, newOwner, realRuntime, removeAll, startPod } from "./bench";

const runtime = realRuntime(newOwner());
afterAll(() => removeAll(runtime));

test("a pod whose image is present starts and ends without dockerode, which would cost an agent memory", async () => {
  using withDockerode = spyOn(EngineClient.prototype, "withDockerode");
  await Promise.all([runtime.version(), runtime.info(), runtime.ping(), runtime.foreignPods()]);
  await Promise.all([runtime.image(BUSYBOX), runtime.listImages()]);
  const id = await (await startPod(runtime, "plain")).start("app", IDLE);
  await runtime.signal(id, "kill");
  await exitOf(runtime, id);
  await logOf(runtime, id, { tailLines: 10 });
  await removeAll(runtime);
  expect(withDockerode).not.toHaveBeenCalled();

  await runtime.removeImage(`sha256:${"0".repeat(64)}`, []);
  expect(withDockerode).toHaveBeenCalledTimes(1);
});
