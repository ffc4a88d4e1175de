import { complain } from "../../cli/output";
import { createDockerRuntime } from "../../core/docker/runtime";
import { systemClock } from "../../core/lib/clock";
import { Failure, isFailure } from "../../core/lib/errors";
import type { Runtime } from "../../core/model/runtime";
import { isRoot } from "../tool";
import { listContainers, removeContainers } from "./engine-api";
import { removeFolder } from "./folders";

function runtimeOn(host: string | undefined): Runtime {
  return createDockerRuntime({ host, owner: "podwright-tools", clock: systemClock });
}

/** The address of the engine that podwright itself would use, or why there is none. */
export async function findUserEngine(): Promise<string | Failure> {
  try {
    return (await runtimeOn(process.env.DOCKER_HOST || undefined).info()).endpoint;
  } catch (error) {
    if (isFailure(error, "no-engine")) return error;
    throw error;
  }
}

export function withInstallAdvice(failure: Failure): Failure {
  const advice = [
    "To get an engine, see https://docs.docker.com/engine/install/ and then run this again.",
    "As root on Debian or Ubuntu, with DOCKER_HOST unset, this command sets up a private one.",
  ];
  return new Failure("no-engine", [failure.message, ...advice].join("\n"));
}

/** Pulls the image unless the engine has it. Says whether it is there now. */
export async function ensurePulled(host: string, image: string, signal: AbortSignal): Promise<boolean> {
  const runtime = runtimeOn(host);
  if (await runtime.image(image)) return true;
  return runtime.pull(image, { signal, onProgress() {} }).then(
    () => true,
    () => false,
  );
}

/** Removes the containers of the nodes whose names begin with the prefix, and then the folder that they used. */
export async function sweep(host: string, nodePrefix: string, folder: string): Promise<void> {
  try {
    await removeContainers(host, await listContainers(host, nodePrefix));
  } catch {
    complain("warning", `the engine did not remove all the containers of the nodes named ${nodePrefix}*`);
  }
  try {
    removeFolder(folder);
  } catch (error) {
    if (isRoot()) throw error;
    // Only the engine can delete what containers wrote as root.
    await runtimeOn(host).emptyFolder(folder);
    removeFolder(folder);
  }
}
