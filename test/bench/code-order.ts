// `npm run code-order`: records which functions an agent runs, for the build to lay side by side.
import { copyFileSync, existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { say } from "../../cli/output";
import { Failure } from "../../core/lib/errors";
import { build, CODE_ORDER } from "../../scripts/build";
import { writeImages } from "../../scripts/lab/image-archives";
import { canIsolate, enterIsolation, isolatedCgroup, runIsolated } from "../../scripts/lab/isolation";
import { runTool } from "../../scripts/tool";
import { until } from "./calls";
import { startPodwright } from "./contenders/podwright";
import { installPeers } from "./install";
import { Lab } from "./lab";
import { isAlive } from "./processes";
import { Deployment, waitForReady } from "./sections/pods";
import { benchPod, HTTP_PROBE } from "./workload";

/** Long enough for an idle agent's timers to have fired. */
const IDLE_MS = 6000;

async function main(): Promise<number> {
  if (!isolatedCgroup()) {
    if (!(await canIsolate())) throw new Failure("failed", "recording needs root on Linux, to make namespaces");
    await installPeers(["podwright-cni"]);
    return runIsolated();
  }
  await enterIsolation();
  const binary = join(tmpdir(), "podwright");
  await build(binary, { aotRecordOrder: true, aotOrder: false });
  await using lab = new Lab({ binary, images: await writeImages(join(tmpdir(), "images")) }, 1);

  // Functions lie in the order in which they first ran, so those of an idle agent come first.
  const recording = join(tmpdir(), "order");
  process.env.BUN_AOT_ORDER_OUT = recording;
  const agent = await startPodwright(lab, "podwright-cni");
  await Bun.sleep(IDLE_MS);
  const deployment = new Deployment(agent, [benchPod("web", { readinessProbe: { ...HTTP_PROBE, periodSeconds: 1 } })]);
  await deployment.submit();
  await waitForReady(agent, "web");
  await deployment.delete();

  // The executable writes its recording when it ends.
  const { agentPid } = agent;
  if (agentPid) process.kill(agentPid, "SIGTERM");
  await until("the recording", () => existsSync(recording) && !(agentPid && isAlive(agentPid)));
  copyFileSync(recording, CODE_ORDER);
  say(`Wrote ${CODE_ORDER}`);
  return 0;
}

await runTool(main);
