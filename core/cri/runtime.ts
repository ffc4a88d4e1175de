import { readdirSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ChangeSlots } from "../engine/change-slots";
import { type Cgroups, containerCgroupUsage, findCgroups } from "../host/cgroups";
import { ownCommand } from "../host/own-program";
import { PodCgroups } from "../host/pod-cgroups";
import { trafficOf } from "../host/traffic";
import type { Clock } from "../lib/clock";
import { digest } from "../lib/digest";
import { Failure } from "../lib/errors";
import type { Logger } from "../lib/logger";
import type { ContainerID } from "../model/container-id";
import { type DiskUsage, totalDiskUsage } from "../model/disk-usage";
import { type CriSettings, DEFAULT_LOG_ROTATION, type LogRotation } from "../model/engine";
import { EMPTY_IMAGE } from "../model/image-reference";
import type { Runtime } from "../model/runtime";
import { CriClient, unlessGone } from "./api/client";
import { type CriFacts, readFacts, readVersion } from "./api/facts";
import { listForeignPods, listMountsInUse } from "./containers/all-owners";
import { watchContainers } from "./containers/events";
import { criID, Inventory, isSandbox, type Known, summaryOf } from "./containers/inventory";
import { containerLifecycle } from "./containers/lifecycle";
import { Sandboxes } from "./containers/sandboxes";
import { createDial } from "./dial";
import { attachSession } from "./exec/attach";
import { execSession } from "./exec/exec";
import { type RunningContainer, runCommand } from "./exec/run-command";
import { fileAccess, readLayerUsage } from "./files/files";
import { inspectImage, listImages, pullImage, removeImage } from "./images/images";
import { inspectOwnImage, removeOwnImages } from "./images/own-image";
import { LogFiles, type LogPlaces, podLogFolder, rotatedFiles } from "./logs/log-files";
import { type LogSource, readLog } from "./logs/logs";
import { type NetworkOptions, PodNetwork } from "./network";

export interface CriRuntimeOptions extends CriSettings, Partial<NetworkOptions> {
  /** Only the pods that are labelled with `owner` are listed or changed, and those in `kubeletRoot`. */
  owner: string;
  stateDir: string;
  clock: Clock;
  /** `logger` gets a debug line for each call to containerd. */
  logger?: Logger;
  logRotation?: LogRotation;
  /** This command starts podwright. The default is this very program. */
  podwright?: string[];
}

/** Returns the `Runtime` for containerd 2, by CRI. It does no I/O until its first call. */
export function createCriRuntime(options: CriRuntimeOptions): Runtime {
  const { owner, clock, kubeletRoot, podLogsDir, logRotation = DEFAULT_LOG_ROTATION } = options;
  const client = new CriClient(options.endpoint, clock, options.logger);
  let known: CriFacts | undefined;
  const facts = async (): Promise<CriFacts> => (known ??= await readFacts(client));

  // A kubelet makes a pod's folder before its sandbox, and removes it afterwards, as podwright does.
  const takesOver = (uid: string): boolean =>
    kubeletRoot !== undefined &&
    /^[\w-]+$/.test(uid) &&
    !!statSync(join(kubeletRoot, "pods", uid), { throwIfNoEntry: false });
  const inventory = new Inventory(client, { owner, takesOver });
  // Other nodes on this containerd may run the same manifest, and so have a pod of the same name and UID.
  const ownName = kubeletRoot ? undefined : `podwright-${digest(owner).slice(0, 8)}`;
  const logPlaces: LogPlaces = podLogsDir
    ? { podsDir: podLogsDir, linksDir: join(dirname(podLogsDir), "containers") }
    : { podsDir: join(options.stateDir, "logs") };
  let podCgroups: PodCgroups | undefined;
  const cgroups = async (): Promise<PodCgroups> => {
    const { systemdCgroups: systemd, info } = await facts();
    const top = [...(options.cgroupRoot ?? "").split("/").filter(Boolean), ownName ?? "kubepods"];
    podCgroups ??= new PodCgroups({ top, systemd, cpus: info.cpus, clock });
    return podCgroups;
  };
  const slots = new ChangeSlots(clock);
  const sandboxes = new Sandboxes({
    client,
    inventory,
    slots,
    cgroups,
    place: (identity) => ({
      owner,
      metadataUid: ownName ? `${identity.podUid}.${ownName}` : identity.podUid,
      logDirectory: podLogFolder(logPlaces, identity),
    }),
  });
  const logFiles = new LogFiles(client, inventory, logPlaces, logRotation);
  const network = new PodNetwork(client, facts, { joined: false, ...options });
  // containerd names the folder of its images after their snapshotter.
  const snapshotter = async (): Promise<string> =>
    basename((await facts()).info.imageRoot)
      .split(".")
      .at(-1) ?? "";
  let hostCgroups: Cgroups | undefined;

  async function running(id: ContainerID): Promise<RunningContainer> {
    const container = await inventory.get(id);
    const { pid } = await inventory.details(container);
    if (!pid) throw new Failure("failed", "the container is not running");
    return { id: container.id, pid };
  }

  async function logOf(container: Known): Promise<LogSource> {
    const isLive = async (): Promise<boolean> =>
      (await inventory.details(container).catch(unlessGone))?.state === "running";
    // The status is asked for even if the path is known, since the container may be gone.
    return { path: (await inventory.containerStatus(container)).logPath, clock, isLive };
  }

  return {
    version: () => readVersion(client),
    async info() {
      known = await readFacts(client);
      await network.refresh();
      return known.info;
    },
    async ping() {
      await client.liveness.check();
      if (network.problem) await network.refresh();
    },
    networkProblem: () => network.problem,

    list: async (podUid) => sandboxes.withoutStopped(await inventory.list(podUid)).map(summaryOf),
    inspect: (id) => inventory.inspect(id),
    watch: (watch) => watchContainers(client, inventory, watch),

    async createSandbox(config) {
      if (config.namespaces.network === "pod") await network.require();
      return criID((await sandboxes.run(config)).id);
    },
    ...containerLifecycle({ client, owner, inventory, sandboxes, slots, logFiles }),
    resizePod: async (sandbox, resources) => sandboxes.resize(await inventory.get(sandbox), resources),

    image: (reference) => (reference === EMPTY_IMAGE ? inspectOwnImage(client) : inspectImage(client, reference)),
    pull: (reference, request) => pullImage(client, reference, request),
    listImages: () => listImages(client),
    removeImage: (id, references) => removeImage(client, id, references),

    logs: async (id, request) => readLog(await logOf(await inventory.get(id)), request),
    // The log is where collectors look already.
    logFile: async (id) => void (await inventory.inspect(id)),
    async maintain() {
      await logFiles.rotateAll();
      await network.refresh();
    },

    exec: async (id, request) => execSession(client, (await running(id)).id, request),
    async attach(id, request) {
      const container = await inventory.get(id);
      const details = () => inventory.details(container);
      return attachSession(client, { id: container.id, details, log: () => logOf(container) }, request);
    },
    runCommand: async (id, command, signal) => runCommand(client, await running(id), command, signal),
    ...createDial(inventory, clock),

    async usage(id) {
      const details = await inventory.inspect(id);
      hostCgroups ??= findCgroups("/proc");
      const pid = details?.pid;
      const usage =
        pid && hostCgroups ? containerCgroupUsage(hostCgroups, "/proc", { id: id.id, pid }, clock.now()) : undefined;
      return usage && pid && details.ip ? { ...usage, network: trafficOf(id.id, pid) } : usage;
    },
    async diskUsage(id) {
      const container = await inventory.find(id);
      if (!container || isSandbox(container)) return container && { rootfs: { usedBytes: 0 } };
      const rootfs = await readLayerUsage(client, inventory, container).catch(unlessGone);
      return rootfs && { rootfs, logs: logUsage(await logFiles.pathOf(container)) };
    },

    ...fileAccess({ client, inventory, snapshotter, podwright: options.podwright ?? ownCommand() }),
    mountsInUse: () => listMountsInUse(client, inventory),
    foreignPods: () => listForeignPods(inventory),
    async emptyFolder(path) {
      for (const name of readdirSync(path)) rmSync(join(path, name), { recursive: true, force: true });
    },
    async removeHelpers() {
      const isUnused = (await inventory.listSandboxes()).length === 0;
      if (ownName) await (await cgroups()).removeTop();
      if (isUnused) await network.removeOwn();
      return removeOwnImages(client);
    },
  };
}

function logUsage(path: string): DiskUsage {
  const files = [path, ...rotatedFiles(path)].flatMap((file) => statSync(file, { throwIfNoEntry: false }) ?? []);
  return totalDiskUsage(files.map(({ blocks }) => ({ usedBytes: blocks * 512, inodesUsed: 1 })));
}
