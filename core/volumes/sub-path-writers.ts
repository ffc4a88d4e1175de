import { join } from "node:path";
import { isWithin } from "../admission/one-writer";
import { realPath } from "../host/real-path";
import { allContainers, type Container, type Pod, roleOf } from "../model/pod";
import type { MountInUse } from "../model/runtime";
import { environmentOf } from "../podspec/environment";
import { volumeUsesOf } from "../podspec/mounts";
import { waitingReasonFrom } from "../podspec/setup-errors";
import { shareOf } from "../podspec/volumes";
import { type PodFilesContext, volumePath } from "./pod-volumes";
import { isShareMount } from "./state-paths";

export interface Writer {
  label: string;
  /** The container can write to this real path, and to all below it. */
  folder: string;
}

/** writersBeside lists where other containers can write while this one starts: those of its pod, and those that run. */
export function writersBeside(context: PodFilesContext, container: Container, running: MountInUse[]): Writer[] {
  const { pod } = context;
  const writers = running.flatMap(({ identity, hostPath, readOnly }) =>
    identity && !readOnly && !isShareMount(hostPath)
      ? { label: `pod ${identity.podName}`, folder: realPath(hostPath) }
      : [],
  );
  for (const other of allContainers(pod).filter((one) => mayOverlap(pod, one, container))) {
    // A container whose subPathExpr cannot be expanded never runs.
    waitingReasonFrom(() => {
      for (const { volume, subPath, readOnly } of volumeUsesOf(pod, other, () => environmentOf(context, other))) {
        if (shareOf(volume, context.objects)) continue;
        const folder = realPath(join(volumePath(context, volume), subPath));
        if (!readOnly) writers.unshift({ label: `container ${other.name}`, folder });
      }
    });
  }
  return writers;
}

/** An init container runs beside no other container but a sidecar. */
function mayOverlap(pod: Pod, a: Container, b: Container): boolean {
  const roles = [roleOf(pod, a), roleOf(pod, b)];
  return a.name !== b.name && (roles.includes("sidecar") || !roles.includes("init"));
}

/** Returns a writer in `volume` that could replace `path`, or a folder above it, by a link. */
export function writerAbove(path: string, volume: string, writers: Writer[]): Writer | undefined {
  return writers.find(({ folder }) => folder !== path && isWithin(path, folder) && isWithin(folder, volume));
}
