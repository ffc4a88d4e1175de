import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { type EngineMounts, findEngineMounts, mayMount } from "../host/engine-mounts";
import { systemClock } from "../lib/clock";
import { codeOf, ifPresent } from "../lib/errors";
import type { ContainerIdentity, Mount } from "../model/container-config";
import { allContainers, type Container, type Pod } from "../model/pod";
import { OutdatedFiles, type PodContext, type PodSetup, type RunningPodContext } from "../model/pod-setup";
import type { ContainerReader, EngineHost, FileAccess, ImageDetails } from "../model/runtime";
import { containerConfigOf } from "../podspec/container-config";
import { accountWithGroup, groupsOf } from "../podspec/image-groups";
import type { VolumeUse } from "../podspec/mounts";
import { preflight } from "../podspec/preflight";
import { qosClassOf } from "../podspec/qos";
import { resolverOf } from "../podspec/resolv-conf";
import { podResourcesOf } from "../podspec/resources";
import { sandboxConfigOf } from "../podspec/sandbox-config";
import { type SecurityFacts, seccompFileOf } from "../podspec/security";
import { configError, sandboxError, waitingReasonFrom } from "../podspec/setup-errors";
import { hostVolumeOf, mountedVolumes, shareOf } from "../podspec/volumes";
import { Claims } from "./claims";
import { prepareMounts } from "./container-mounts";
import { isDiskFull, makePublicFolder, readTail } from "./files";
import { checkHostPath } from "./host-path";
import { rescueHiddenPaths, volumeSeeder } from "./image-volumes";
import { nodeResolverFiles, refreshNetworkFiles } from "./network-files";
import { readBeneath } from "./open-beneath";
import { type PodFilesContext, refreshVolumes } from "./pod-volumes";
import { removeContainerFiles, removeEarlierRuns, removePodFiles } from "./removal";
import { linuxShareHost, type ShareHost, Shares } from "./shares/shares";
import { podUidOfFolder, StatePaths } from "./state-paths";
import { readVolumeUsage } from "./usage";
import { idMappingsOf } from "./user-namespaces";

const MAX_TERMINATION_MESSAGE_BYTES = 4096;

export interface PodSetupOptions {
  stateDir: string;
  kubeletRoot?: string;
  runtime: ContainerReader & FileAccess & EngineHost;
  shareHost?: ShareHost;
}

/** The files are the whole state, so a restart of the agent changes nothing. */
export function createPodSetup({ stateDir, kubeletRoot, runtime, shareHost }: PodSetupOptions): PodSetup {
  const paths = new StatePaths(stateDir, kubeletRoot);
  const shares = new Shares(paths, shareHost ?? linuxShareHost(systemClock));
  const seedVolume = volumeSeeder(runtime);
  const knownGroups = new Map<string, number[]>();

  async function imageGroupsOf(pod: Pod, container: Container, image: ImageDetails): Promise<number[]> {
    const account = accountWithGroup(pod, container, image.user);
    if (account === undefined) return [];
    const key = `${image.id} ${account}`;
    const known = knownGroups.get(key);
    if (known) return known;
    const [passwd = "", group = ""] = await runtime.readImageFiles(image.id, ["/etc/passwd", "/etc/group"]);
    const groups = groupsOf(account, passwd, group);
    knownGroups.set(key, groups);
    return groups;
  }

  async function mountsOf(
    context: RunningPodContext,
    container: Container,
    identity: ContainerIdentity,
    image?: ImageDetails,
  ): Promise<Mount[]> {
    const files = filesContextOf(context);
    const volumes = image && {
      paths: image.volumes ?? [],
      seed: (use: VolumeUse) => seedVolume(files, use, { image: image.id }),
    };
    try {
      return await prepareMounts(files, container, identity, volumes);
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      await removeEarlierRuns(paths, identity);
      return prepareMounts(files, container, identity, volumes);
    }
  }

  async function engineMountsOf({
    sandbox: { id, pid },
  }: Pick<RunningPodContext, "sandbox">): Promise<EngineMounts | undefined> {
    if (pid === undefined || !mayMount()) return undefined;
    const found = findEngineMounts({ id: id.id, pid }, paths.pods);
    // That a sandbox has just ended is no reason to put a Secret on disk.
    if (!found && (await runtime.inspect(id))?.state !== "running") throw sandboxError("the pod's sandbox has stopped");
    return found;
  }

  /** A volume in memory is reached through the engine's mounts, for which the pod's sandbox must run. */
  function volumeReaderOf(pod: Pod, sandbox?: RunningPodContext["sandbox"]): PodContext["readVolumeFile"] {
    return (volume, path, limit) => {
      const folder = paths.volume(pod, volume);
      const engine =
        sandbox?.pid && mayMount() ? findEngineMounts({ id: sandbox.id.id, pid: sandbox.pid }, paths.pods) : undefined;
      return readBeneath(engine?.reach(folder) ?? folder, path, limit);
    };
  }

  function filesContextOf(context: RunningPodContext): PodFilesContext {
    let engineMounts: Promise<EngineMounts | undefined> | undefined;
    return {
      ...context,
      paths,
      shares,
      readVolumeFile: volumeReaderOf(context.pod, context.sandbox),
      engineMounts: () => (engineMounts ??= engineMountsOf(context)),
      mountsInUse: () => runtime.mountsInUse(),
    };
  }

  function readSeccompProfile(pod: Pod, container: Container): SecurityFacts["seccompProfile"] {
    const file = seccompFileOf(pod, container);
    if (file === undefined) return undefined;
    const path = join(paths.seccompProfiles, file);
    try {
      return { path, profile: JSON.stringify(JSON.parse(readFileSync(path, "utf8"))) };
    } catch (error) {
      const cause = codeOf(error) === "ENOENT" ? "no such file" : (codeOf(error) ?? "it is not JSON");
      throw configError(`cannot load seccomp profile "${path}": ${cause}`);
    }
  }

  /** A run that a kubelet began has the newest of that one's files. */
  function terminationLogOf(identity: ContainerIdentity): string {
    const [own, folder] = [paths.terminationLog(identity), paths.kubeletTerminationLogs(identity)];
    if (!folder || existsSync(own)) return own;
    const files = (ifPresent(() => readdirSync(folder)) ?? []).map((name) => join(folder, name));
    return files.sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs)[0] ?? own;
  }

  function checkNodeFiles({ pod, node, objects }: PodContext): void {
    for (const container of allContainers(pod)) readSeccompProfile(pod, container);
    if (!node.sharesFiles) return;
    for (const host of mountedVolumes(pod).flatMap((volume) => hostVolumeOf(volume, objects) ?? []))
      checkHostPath(host);
    for (const volume of mountedVolumes(pod)) if (shareOf(volume, objects)) shares.checkMachine(volume.name);
  }

  return {
    preflight: async (context) => preflight(context) ?? waitingReasonFrom(() => checkNodeFiles(context)),

    sandboxConfig: async ({ pod, node, objects }, identity) => ({
      ...sandboxConfigOf(pod, identity, node.clusterDomain),
      runtimeHandler: objects.runtimeHandler?.(),
      dns: resolverOf(pod, nodeResolverFiles(), node),
      labels: pod.metadata.labels,
      annotations: pod.metadata.annotations,
      cgroup: { qos: qosClassOf(pod), resources: podResourcesOf(pod) },
      ...(pod.spec.hostUsers === false && { userNamespace: idMappingsOf(paths, identity.podUid) }),
    }),

    async refresh(context) {
      if (!context.node.sharesFiles) return;
      const files = filesContextOf(context);
      const failures = [...(await refreshNetworkFiles(files, runtime)), ...(await refreshVolumes(files))];
      const failure = failures.find((one) => !(one instanceof OutdatedFiles)) ?? failures[0];
      if (failure) throw failure;
    },

    async containerConfig(context, container, identity, image) {
      return containerConfigOf(filesContextOf(context), container, identity, {
        imageID: image.id,
        imageUser: image.user,
        seccompProfile: readSeccompProfile(context.pod, container),
        imageGroups: await imageGroupsOf(context.pod, container, image),
        mounts: await mountsOf(context, container, identity, image),
      });
    },

    async beforeStart(context, container, identity) {
      await mountsOf(context, container, identity);
    },

    async putFile(context, volume, path, content) {
      const folder = paths.volume(context.pod, volume);
      const root = (await engineMountsOf(context))?.reach(folder) ?? folder;
      const [draft, file] = [join(root, ".draft"), join(root, path)];
      // It fails if the volume has gone, where `replaceFile` would make it again.
      writeFileSync(draft, content);
      chmodSync(draft, 0o644);
      makePublicFolder(dirname(file));
      renameSync(draft, file);
    },

    async rescue(context, container, run) {
      const files = {
        ...context,
        paths,
        readVolumeFile: volumeReaderOf(context.pod),
        engineMounts: async () => undefined,
      };
      return context.node.sharesFiles ? rescueHiddenPaths(seedVolume, files, container, run) : [];
    },

    terminationMessage: async (identity) =>
      readTail(terminationLogOf(identity), MAX_TERMINATION_MESSAGE_BYTES)?.toString() || undefined,

    clearTerminationMessage: async (identity) => ifPresent(() => truncateSync(paths.terminationLog(identity))),

    volumeUsage: (context) => readVolumeUsage(paths, context),

    forget: async (identity) => removeContainerFiles(paths, paths.container(identity)),

    async remove(podUid) {
      await shares.release(podUid);
      await removePodFiles(paths, podUid, runtime);
    },

    async list() {
      const entries = paths.podFolders.flatMap(
        (folder) => ifPresent(() => readdirSync(folder, { withFileTypes: true })) ?? [],
      );
      return [...new Set(entries.filter((entry) => entry.isDirectory()).map(({ name }) => podUidOfFolder(name)))];
    },

    claims: new Claims(paths, runtime),
  };
}
