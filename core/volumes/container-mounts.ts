import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  realpathSync,
  rmdirSync,
  statSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { unmountBelow } from "../host/engine-mounts";
import { TimeoutError } from "../lib/clock";
import { codeOf, Failure, ifPresent, messageOf } from "../lib/errors";
import type { ContainerIdentity, Mount } from "../model/container-config";
import { type Container, DEFAULT_TERMINATION_MESSAGE_PATH } from "../model/pod";
import { SetupError } from "../model/pod-setup";
import { traitsOf } from "../model/source-traits";
import { environmentOf } from "../podspec/environment";
import { remappedRootOf } from "../podspec/file-owners";
import { containerPathOf, imageVolumeUsesOf, readOnlyParentOf, type VolumeUse, volumeUsesOf } from "../podspec/mounts";
import { hasOwnResolver } from "../podspec/resolv-conf";
import { configError } from "../podspec/setup-errors";
import { hostVolumeOf, shareOf } from "../podspec/volumes";
import { isDiskFull, makePrivateFolder, replaceFile } from "./files";
import { giveToRemappedRoot } from "./fs-group";
import { openBeneath } from "./open-beneath";
import { type PodFilesContext, podShareOf, prepareMovedClaim, volumePath } from "./pod-volumes";
import { writerAbove, writersBeside } from "./sub-path-writers";

/** The engine mounts these into every container. */
const ENGINE_FILES = ["/etc/hostname", "/etc/resolv.conf"];

/** What is known of a container's image when it is created. */
export interface ImageVolumes {
  paths: string[];
  seed(use: VolumeUse): Promise<unknown>;
}

/**
 * Makes all that a container mounts ready, as of now. The same container always gets the same list. Without `image`,
 * what was made for its VOLUMEs stays as it is.
 */
export async function prepareMounts(
  context: PodFilesContext,
  container: Container,
  identity: ContainerIdentity,
  image?: ImageVolumes,
): Promise<Mount[]> {
  const uses = volumeUsesOf(context.pod, container, () => environmentOf(context, container));
  const mountOf = ({ volume, containerPath, readOnly, propagation }: VolumeUse, hostPath: string): Mount => ({
    hostPath,
    containerPath,
    readOnly,
    propagation,
    relabel: !hostVolumeOf(volume, context.objects),
  });
  const imageUses = imageVolumeUsesOf(image?.paths ?? [], uses);
  if (!context.node.sharesFiles) {
    refuseHiddenPaths(container, imageUses);
    return uses.map((use) => mountOf(use, volumePath(context, use.volume)));
  }

  const pinOf = ({ volume }: VolumeUse, name: string): string => {
    // A kubelet knows a claim by its PersistentVolume's name.
    const claim =
      volume.kind === "claim"
        ? context.objects.claim({ namespace: identity.namespace, name: volume.claim })
        : undefined;
    return join(context.paths.subPaths(identity, claim?.spec?.volumeName || volume.name), name);
  };
  const mounts: Mount[] = [];
  /** This tells for each host path on a share whether it is a file, since the agent must not look for itself. */
  const filesOnShares = new Map<string, boolean>();
  const addIfOnShare = async (use: VolumeUse, pinName: string): Promise<boolean> => {
    const onShare = await podShareOf(context, use.volume);
    if (!onShare) return false;
    const { hostPath, isFile } = await context.shares.prepare(onShare, use, `${container.name}.${pinName}`);
    filesOnShares.set(hostPath, isFile);
    mounts.push({ ...mountOf(use, hostPath), readOnly: use.readOnly || onShare.share.readOnly, relabel: false });
    return true;
  };
  for (const [index, use] of uses.entries()) {
    if (use.volume.kind === "image") {
      mounts.push({ hostPath: "", image: use.volume.image, containerPath: use.containerPath, readOnly: true });
      continue;
    }
    if (await addIfOnShare(use, String(index))) continue;
    if (use.volume.kind === "claim") await prepareMovedClaim(context, use.volume);
    const pin = pinOf(use, String(index));
    if (use.subPath)
      await explaining(`subPath for volumeMount "${use.volume.name}"`, container, () =>
        pinSubPath(context, container, use, pin),
      );
    mounts.push(mountOf(use, use.subPath ? pin : volumePath(context, use.volume)));
  }
  for (const [index, use] of imageUses.entries()) {
    if (await addIfOnShare(use, `image-${index}`)) continue;
    const pin = pinOf(use, `image-${index}`);
    await explaining(`the image's VOLUME ${use.containerPath}`, container, async () => {
      if (!use.readOnly) await image?.seed(use);
      else if (use.volume.kind === "host") statSync(join(volumePath(context, use.volume), use.subPath));
      await pinSubPath(context, container, use, pin);
    });
    mounts.push(mountOf(use, pin));
  }
  for (const own of ownFiles(context, container, identity)) {
    if (!mounts.some(({ containerPath }) => containerPath === own.containerPath))
      mounts.push({ ...own, relabel: true });
  }

  const enginePoints = [...ENGINE_FILES, ...(image?.paths.map(containerPathOf) ?? [])];
  for (const containerPath of new Set([...mounts.map((mount) => mount.containerPath), ...enginePoints])) {
    const parent = readOnlyParentOf(containerPath, uses);
    if (!parent || shareOf(parent.use.volume, context.objects)) continue;
    const source = mounts.find((mount) => mount.containerPath === containerPath)?.hostPath;
    const isFile = source
      ? (filesOnShares.get(source) ?? ifPresent(() => statSync(source))?.isDirectory() === false)
      : ENGINE_FILES.includes(containerPath);
    const kind = isFile ? "file" : "folder";
    await explaining(`the mount point ${containerPath}`, container, async () => {
      const path = volumePath(context, parent.use.volume);
      openBeneath((await context.engineMounts())?.reach(path) ?? path, parent.path, kind).handle[Symbol.dispose]();
    });
  }
  return mounts;
}

/** On an engine on another machine, a volume of its own would take what the container writes there, and go with it. */
function refuseHiddenPaths({ name }: Container, imageUses: VolumeUse[]): void {
  const path = imageUses.find(({ readOnly }) => !readOnly)?.containerPath;
  if (path === undefined) return;
  throw configError(
    `the image's VOLUME ${path} would hide that part of a volume of container "${name}", and lose its data. Mount a hostPath at ${path} too`,
  );
}

function ownFiles(
  { paths, pod, node, sandbox }: PodFilesContext,
  container: Container,
  identity: ContainerIdentity,
): Mount[] {
  const terminationLog = paths.terminationLog(identity);
  const readOnly = container.securityContext?.readOnlyRootFilesystem ?? false;
  const messagePath = containerPathOf(container.terminationMessagePath || DEFAULT_TERMINATION_MESSAGE_PATH);
  const { uid } = pod.metadata;
  const { asKubelet } = traitsOf({ source: { kind: identity.source } });
  return [
    { hostPath: paths.hosts(uid), containerPath: "/etc/hosts", readOnly: readOnly && !asKubelet },
    ...(hasOwnResolver(pod, node) || sandbox.pluginNetwork
      ? [{ hostPath: paths.resolver(uid), containerPath: "/etc/resolv.conf", readOnly }]
      : []),
    ...(makeTerminationLog(terminationLog)
      ? [{ hostPath: terminationLog, containerPath: messagePath, readOnly: false }]
      : []),
  ];
}

/** On a full disk a container does without, rather than stay down. */
function makeTerminationLog(path: string): boolean {
  try {
    if (!existsSync(path)) replaceFile(path, "", 0o666);
    return true;
  } catch (error) {
    if (isDiskFull(error)) return false;
    throw error;
  }
}

/**
 * The engine follows links when it mounts, and a sibling container can put one in the way at any time. So the checked,
 * open file itself is mounted at `pin`, out of containers' reach. An agent that may not mount can only leave a link,
 * and does so only if no other container could swap that link's target.
 */
async function pinSubPath(context: PodFilesContext, container: Container, use: VolumeUse, pin: string): Promise<void> {
  makePrivateFolder(dirname(pin));
  if (ifPresent(() => lstatSync(pin))) await releasePin(pin);
  const engine = await context.engineMounts();
  const volume = realpathSync(volumePath(context, use.volume));
  using handle = openBeneath(engine?.reach(volume) ?? volume, use.subPath, "folder").handle;
  if (handle.stats.isDirectory() && !hostVolumeOf(use.volume, context.objects))
    giveToRemappedRoot(handle.path, remappedRootOf(context));
  if (engine) {
    if (handle.stats.isDirectory()) mkdirSync(pin);
    else writeFileSync(pin, "");
    if (await engine.bind(handle.descriptor, pin, use.propagation === "rshared" ? "share" : "receive")) return;
    await releasePin(pin);
  }
  // The writers are listed before the last check, so that one which ends in between is not missed.
  const writers = use.volume.kind === "projected" ? [] : writersBeside(context, container, await context.mountsInUse());
  const checked = openBeneath(engine?.reach(volume) ?? volume, use.subPath, "folder");
  checked.handle[Symbol.dispose]();
  const target = join(volume, checked.resolved);
  const writer = writerAbove(target, volume, writers);
  if (writer) {
    throw new Error(
      `${writer.label} can write to a folder above it, and so could swap it for a link to any file of the host. ` +
        "Make that mount read-only or give it a subPath of its own, or run podwright as root on the engine's host",
    );
  }
  symlinkSync(target, pin);
}

export async function releaseSubPaths(pins: string): Promise<void> {
  for (const name of ifPresent(() => readdirSync(pins)) ?? []) await releasePin(join(pins, name));
  ifPresent(() => rmdirSync(pins));
}

/** Never recursive: what shows through a pin may be a claim's data. */
async function releasePin(pin: string): Promise<void> {
  await unmountBelow(pin);
  if (lstatSync(pin).isDirectory()) rmdirSync(pin);
  else unlinkSync(pin);
}

async function explaining(what: string, container: Container, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    // The caller has an answer to a full disk, and to each of the engine's failures.
    if (error instanceof SetupError || error instanceof Failure || error instanceof TimeoutError || isDiskFull(error))
      throw error;
    // A system error's message has the path, in which a subPathExpr may have put a Secret's value.
    throw configError(
      `failed to prepare ${what} of container "${container.name}": ${codeOf(error) ?? messageOf(error)}`,
    );
  }
}
