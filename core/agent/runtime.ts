import { showingAttachments } from "../cni/addresses";
import { AttachmentFiles } from "../cni/attachments";
import { createDockerRuntime, type DockerRuntimeOptions } from "../docker/runtime";
import { systemClock } from "../lib/clock";
import type { Runtime } from "../model/runtime";

export interface RuntimeOptions extends Pick<DockerRuntimeOptions, "owner" | "pauseImage" | "logRotation"> {
  dockerHost?: string;
}

/** The one place that chooses the container engine. It contacts nothing until it is used. */
export function openRuntime({ dockerHost, owner, pauseImage, logRotation }: RuntimeOptions): Runtime {
  return createDockerRuntime({ host: dockerHost, owner, clock: systemClock, pauseImage, logRotation });
}

/** For a command that only looks: it shows the addresses that CNI plugins gave, and runs no plugin. */
export function openRuntimeToRead(stateDir: string, options: RuntimeOptions): Runtime {
  return showingAttachments(openRuntime(options), new AttachmentFiles(stateDir));
}
