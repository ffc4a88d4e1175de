import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type EngineMounts, findEngineMounts, mayMount } from "../host/engine-mounts";
import { codeOf, ifPresent } from "../lib/errors";
import { allContainers, type Container, type Pod } from "../model/pod";
import type { PodContext, PodSetup, RunningPodContext } from "../model/pod-setup";
import type { Runtime } from "../model/runtime";
import { containerConfigOf } from "../podspec/container-config";
import { preflight } from "../podspec/preflight";
import { sandboxConfigOf } from "../podspec/sandbox-config";
import { seccompFileOf } from "../podspec/security";
import { configError, sandboxError, waitingReasonFrom } from "../podspec/setup-errors";
import { hostVolumeOf, mountedVolumes } from "../podspec/volumes";
import { prepareMounts } from "./container-mounts";
import { readTail } from "./files";
import { checkHostPath } from "./host-path";
import { refreshNetworkFiles } from "./network-files";
import { type PodFilesContext, refreshVolumes } from "./pod-volumes";
import { removeContainerFiles, removeData, removePodFiles } from "./removal";
import { StatePaths } from "./state-paths";

const MAX_TERMINATION_MESSAGE_BYTES = 4096;

export interface PodSetupOptions {
  stateDir: string;
  runtime: Pick<Runtime, "inspect" | "emptyFolder">;
}

/** It keeps nothing in memory: the files are the whole state, so a restart of the agent changes nothing. */
export function createPodSetup({ stateDir, runtime }: PodSetupOptions): PodSetup {
  const paths = new StatePaths(stateDir);

  async function engineMountsOf({ sandbox: { id, pid } }: RunningPodContext): Promise<EngineMounts | undefined> {
    if (pid === undefined || !mayMount()) return undefined;
    const found = findEngineMounts({ id: id.id, pid }, paths.pods);
    // That a sandbox has just ended is no reason to put a Secret on disk.
    if (!found && (await runtime.inspect(id))?.state !== "running") throw sandboxError("the pod's sandbox has stopped");
    return found;
  }

  function filesContextOf(context: RunningPodContext): PodFilesContext {
    let engineMounts: Promise<EngineMounts | undefined> | undefined;
    return { ...context, paths, engineMounts: () => (engineMounts ??= engineMountsOf(context)) };
  }

  function readSeccompProfile(pod: Pod, container: Container): string | undefined {
    const file = seccompFileOf(pod, container);
    if (file === undefined) return undefined;
    const path = join(paths.seccompProfiles, file);
    try {
      return JSON.stringify(JSON.parse(readFileSync(path, "utf8")));
    } catch (error) {
      const cause = codeOf(error) === "ENOENT" ? "no such file" : (codeOf(error) ?? "it is not JSON");
      throw configError(`cannot load seccomp profile "${path}": ${cause}`);
    }
  }

  function checkNodeFiles({ pod, node, objects }: PodContext): void {
    for (const container of allContainers(pod)) readSeccompProfile(pod, container);
    if (!node.sharesFiles) return;
    for (const host of mountedVolumes(pod).flatMap((volume) => hostVolumeOf(volume, objects) ?? []))
      checkHostPath(host);
  }

  return {
    preflight: async (context) => preflight(context) ?? waitingReasonFrom(() => checkNodeFiles(context)),

    sandboxConfig: async ({ pod, node }, identity) => sandboxConfigOf(pod, identity, node.clusterDomain),

    async refresh(context) {
      if (!context.node.sharesFiles) return;
      const files = filesContextOf(context);
      refreshNetworkFiles(files);
      await refreshVolumes(files);
    },

    async containerConfig(context, container, identity, image) {
      return containerConfigOf(context, container, identity, {
        imageID: image.id,
        imageUser: image.user,
        seccompProfile: readSeccompProfile(context.pod, container),
        mounts: await prepareMounts(filesContextOf(context), container, identity),
      });
    },

    async beforeStart(context, container, identity) {
      await prepareMounts(filesContextOf(context), container, identity);
    },

    terminationMessage: async (identity) =>
      readTail(paths.terminationLog(identity), MAX_TERMINATION_MESSAGE_BYTES)?.toString() || undefined,

    forget: async (identity) => removeContainerFiles(paths.container(identity)),

    remove: (podUid) => removePodFiles(paths, podUid, runtime),

    list: async () =>
      (ifPresent(() => readdirSync(paths.pods, { withFileTypes: true })) ?? [])
        .filter((entry) => entry.isDirectory())
        .map(({ name }) => name),

    removeClaim: async (claim) => removeData(paths.claim(claim), runtime),
  };
}
