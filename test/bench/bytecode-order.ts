// `npm run bytecode-order`: records which functions an agent and `status` run, for the build to lay side by side.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { say } from "../../cli/output";
import { Failure } from "../../core/lib/errors";
import { BYTECODE_ORDER, build } from "../../scripts/build";
import { canIsolate, enterIsolation, isolatedCgroup, runIsolated } from "../../scripts/lab/isolation";
import { runTool } from "../../scripts/tool";
import { timeCommand, until } from "./calls";
import type { Contender } from "./contenders/contender";
import { startPodwright } from "./contenders/podwright";
import { writeImages } from "./images";
import { installPeers } from "./install";
import { Lab } from "./lab";
import { isAlive } from "./processes";
import { Deployment, waitForReady } from "./sections/pods";
import { benchPod, HTTP_PROBE } from "./workload";

const RECORDING = "BUN_BYTECODE_ORDER_OUT";
/** Long enough for an idle agent's timers to have fired. */
const IDLE_MS = 6000;
/** The lines of functions that did not run, which are half of a recording and change little. */
const UNUSED = /^K /;

async function main(): Promise<number> {
  if (!isolatedCgroup()) {
    if (!(await canIsolate())) throw new Failure("failed", "recording needs root on Linux, to make namespaces");
    await installPeers(["podwright-cni"]);
    return runIsolated();
  }
  await enterIsolation();
  const binary = join(tmpdir(), "podwright");
  await build(binary);
  await using lab = new Lab({ binary, images: await writeImages(join(tmpdir(), "images")) }, 1);
  const [idle, busy, status] = ["idle", "busy", "status"].map((name) => join(tmpdir(), name));

  await record(lab, idle, () => Bun.sleep(IDLE_MS));
  await record(lab, busy, async (agent) => {
    const deployment = new Deployment(agent, [
      benchPod("web", { readinessProbe: { ...HTTP_PROBE, periodSeconds: 1 } }),
    ]);
    await deployment.submit();
    await waitForReady(agent, "web");
    await timeCommand(["env", `${RECORDING}=${status}`, ...(agent.podwright?.cli("status") ?? [])]);
    await deployment.delete();
  });

  const lines = [idle, busy, status].flatMap((file = "") => readFileSync(file, "utf8").trim().split("\n"));
  writeFileSync(BYTECODE_ORDER, `${[...new Set(lines)].filter((line) => !UNUSED.test(line)).join("\n")}\n`);
  say(`Wrote ${BYTECODE_ORDER}`);
  return 0;
}

/** An executable writes its recording when it ends. */
async function record(lab: Lab, file = "", use: (agent: Contender) => Promise<void>): Promise<void> {
  process.env[RECORDING] = file;
  const agent = await startPodwright(lab, "podwright-cni");
  await use(agent);
  const { agentPid } = agent;
  if (agentPid) process.kill(agentPid, "SIGTERM");
  await until("the recording", () => existsSync(file) && !(agentPid && isAlive(agentPid)));
}

await runTool(main);
