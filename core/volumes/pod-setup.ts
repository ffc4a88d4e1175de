import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type EngineMounts, findEngineMounts, mayMount } from "../host/engine-mounts";
import { codeOf, ifPresent } from "../lib/errors";
import { allContainers, type Container, type Pod } from "../model/pod";
import type { PodContext, PodSetup, RunningPodContext } from "../model/pod-setup";
import type { Runtime } from "../model/runtime";
import { containerConfigOf } from "../podspec/container-config";
import { setupObstacle } from "../podspec/preflight";
import { sandboxConfigOf } from "../podspec/sandbox-config";
import { seccompFileOf } from "../podspec/security";
import { configError, obstacleFrom, sandboxError } from "../podspec/setup-errors";
import { hostVolumeOf, mountedVolumes } from "../podspec/volumes";
import { prepareMounts } from "./container-mounts";
import { readTail } from "./files";
import { checkHostPath } from "./host-path";
import { Layout } from "./layout";
import { refreshNetworkFiles } from "./network-files";
import { refreshVolumes, type Site } from "./pod-volumes";
import { removeContainerFiles, removeData, removePodFiles } from "./removal";

const MAX_TERMINATION_MESSAGE_BYTES = 4096;

export interface PodSetupOptions {
  stateDir: string;
  runtime: Pick<Runtime, "inspect" | "emptyFolder">;
}

/** It keeps nothing in memory: the files are the whole state, so a restart of the agent changes nothing. */
export function createPodSetup({ stateDir, runtime }: PodSetupOptions): PodSetup {
  const layout = new Layout(stateDir);

  async function engineMountsOf({ sandbox: { id, pid } }: RunningPodContext): Promise<EngineMounts | undefined> {
    if (pid === undefined || !mayMount()) return undefined;
    const found = findEngineMounts({ id: id.id, pid }, layout.pods);
    // That a sandbox has just ended is no reason to put a Secret on disk.
    if (!found && (await runtime.inspect(id))?.state !== "running") throw sandboxError("the pod's sandbox has stopped");
    return found;
  }

  function siteOf(context: RunningPodContext): Site {
    let engineMounts: Promise<EngineMounts | undefined> | undefined;
    return { ...context, layout, engineMounts: () => (engineMounts ??= engineMountsOf(context)) };
  }

  function readSeccompProfile(pod: Pod, container: Container): string | undefined {
    const file = seccompFileOf(pod, container);
    if (file === undefined) return undefined;
    const path = join(layout.seccompProfiles, file);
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
    obstacle: async (context) => setupObstacle(context) ?? obstacleFrom(() => checkNodeFiles(context)),

    sandboxConfig: async ({ pod, node }, identity) => sandboxConfigOf(pod, identity, node.clusterDomain),

    async refresh(context) {
      if (!context.node.sharesFiles) return;
      const site = siteOf(context);
      refreshNetworkFiles(site);
      await refreshVolumes(site);
    },

    async containerConfig(context, container, identity, image) {
      return containerConfigOf(context, container, identity, {
        imageUser: image.user,
        seccompProfile: readSeccompProfile(context.pod, container),
        mounts: await prepareMounts(siteOf(context), container, identity),
      });
    },

    async beforeStart(context, container, identity) {
      await prepareMounts(siteOf(context), container, identity);
    },

    terminationMessage: async (identity) =>
      readTail(layout.terminationLog(identity), MAX_TERMINATION_MESSAGE_BYTES)?.toString() || undefined,

    forget: async (identity) => removeContainerFiles(layout.container(identity)),

    remove: (podUid) => removePodFiles(layout, podUid, runtime),

    list: async () =>
      (ifPresent(() => readdirSync(layout.pods, { withFileTypes: true })) ?? [])
        .filter((entry) => entry.isDirectory())
        .map(({ name }) => name),

    removeClaim: async (claim) => removeData(layout.claim(claim), runtime),
  };
}
