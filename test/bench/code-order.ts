// `npm run code-order`: records which functions an agent runs, for the build to lay side by side.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { say } from "../../cli/output";
import { Failure } from "../../core/lib/errors";
import { build, CODE_ORDER } from "../../scripts/build";
import { writeImages } from "../../scripts/lab/image-archives";
import { canIsolate, enterIsolation, isolatedCgroup, runIsolated } from "../../scripts/lab/isolation";
import { runTool } from "../../scripts/tool";
import { until } from "./calls";
import { startContender } from "./contenders/start";
import { installPeers } from "./install";
import { type Equipment, Lab } from "./lab";
import type { ContenderName } from "./options";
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
  const equipment = { binary, images: await writeImages(join(tmpdir(), "images")) };
  const recordings = [await record(equipment, "podwright-cni"), await record(equipment, "podwright-cri")];
  writeFileSync(CODE_ORDER, `${merged(recordings).join("\n")}\n`);
  say(`Wrote ${CODE_ORDER}`);
  return 0;
}

/** A recording numbers its modules in lines `M NUMBER PATH`, and refers to them in lines `F NUMBER ...`. */
function merged(recordings: string[][]): string[] {
  const numbers = new Map<string, number>();
  const renumbered = recordings.flatMap((lines) => {
    const own = new Map<string, number>();
    return lines.map((line) =>
      line.replace(/^([MF]) (\d+) (.*)/, (_, kind, number, rest) => {
        if (kind === "M") own.set(number, numbers.getOrInsert(rest, numbers.size));
        return `${kind} ${own.get(number)} ${rest}`;
      }),
    );
  });
  return [...new Set(renumbered)];
}

/** Lists functions in the order in which they first ran, so those of an idle agent come first. */
async function record(equipment: Equipment, name: ContenderName): Promise<string[]> {
  await using lab = new Lab(equipment, 1);
  const recording = join(tmpdir(), name);
  process.env.BUN_AOT_ORDER_OUT = recording;
  const agent = await startContender(lab, name);
  await Bun.sleep(IDLE_MS);
  const deployment = new Deployment(agent, [benchPod("web", { readinessProbe: { ...HTTP_PROBE, periodSeconds: 1 } })]);
  await deployment.submit();
  await waitForReady(agent, "web");
  await deployment.delete();

  // The executable writes its recording when it ends.
  const { agentPid } = agent;
  if (agentPid) process.kill(agentPid, "SIGTERM");
  await until("the recording", () => existsSync(recording) && !(agentPid && isAlive(agentPid)));
  return readFileSync(recording, "utf8").trim().split("\n");
}

await runTool(main);
