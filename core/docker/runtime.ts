import { type Cgroups, containerCgroupUsage, findCgroups } from "../host/cgroups";
import type { Clock } from "../lib/clock";
import type { Logger } from "../lib/logger";
import { SANDBOX_NAME } from "../model/container-config";
import { DEFAULT_LOG_ROTATION, type LogRotation } from "../model/engine";
import { EMPTY_IMAGE } from "../model/image-reference";
import type { ContainerUsage, Runtime } from "../model/runtime";
import { EngineClient, type EngineTarget } from "./api/client";
import { unlessGone } from "./api/errors";
import { factsOf, readFacts } from "./api/info";
import { listForeignPods, listMountsInUse } from "./containers/all-owners";
import { copyFromImage, readFile, readImageFiles } from "./containers/archives";
import { Containers } from "./containers/containers";
import { type CreateSettings, containerOptions, sandboxOptions } from "./containers/create-options";
import { readDiskUsage } from "./containers/disk-usage";
import { watchContainers } from "./containers/events";
import { containerFiles } from "./containers/files";
import { RUNTIME_NAME } from "./containers/inspection";
import { readUsage } from "./containers/usage";
import { attachSession, execSession } from "./exec/exec";
import { runCommand } from "./exec/run-command";
import { inspectImage, pullImage } from "./images/images";
import { listImages, removeImage } from "./images/removal";
import { containerLogConfig, type LogConfig, type LogSettings, sandboxLogConfig } from "./logs/drivers";
import { readLogs } from "./logs/logs";
import { removeSandboxImages } from "./sandbox/clean-up";
import { createDial } from "./sandbox/dial";
import { emptyFolder } from "./sandbox/empty-folder";
import { HelperContainers } from "./sandbox/helper-containers";
import { SandboxImages } from "./sandbox/image";

export interface DockerRuntimeOptions extends EngineTarget {
  /** Only containers that are labelled with `owner` are listed or changed. */
  owner: string;
  clock: Clock;
  /** `logger` gets a debug line for each call to the engine. */
  logger?: Logger;
  pauseImage?: string;
  logRotation?: LogRotation;
  /**
   * `jsonLogs` makes new containers log in the format that collectors read, which cannot hold bytes that are not UTF-8.
   */
  jsonLogs?: boolean;
  /** With `asRoot`, podwright enters pods' networks and kills their processes itself, not through the engine. */
  asRoot?: boolean;
}

/** Returns the `Runtime` for Docker, and for podman's Docker API. It does no I/O until its first call. */
export function createDockerRuntime(options: DockerRuntimeOptions): Runtime {
  const { owner, pauseImage, logRotation = DEFAULT_LOG_ROTATION, asRoot = process.geteuid?.() === 0 } = options;
  const engine = new EngineClient(options, options.clock, options.logger);
  const images = new SandboxImages(engine);
  const helpers = new HelperContainers(engine, images, owner);
  const containers = new Containers(engine, owner, (container) => helpers.removeIfAbandoned(container));
  const createSettings = async (logConfigFor: (logs: LogSettings) => LogConfig): Promise<CreateSettings> => {
    const { info, ...facts } = await factsOf(engine);
    const linked = (options.jsonLogs ?? false) && info.local;
    const logConfig = logConfigFor({ ...facts, ...(linked && { logDriver: "json-file" }), linked, logRotation });
    return { ...facts, logConfig, userNamespace: info.userNamespace, selinux: info.selinux, owner };
  };
  let cgroups: Cgroups | undefined;
  const usageFromCgroups = (id: string, pid: number): ContainerUsage | undefined => {
    cgroups ??= findCgroups("/proc");
    return cgroups && containerCgroupUsage(cgroups, "/proc", { id, pid }, options.clock.now());
  };

  return {
    async version() {
      const { engineVersion, apiVersion } = await engine.reconnect();
      return { name: RUNTIME_NAME, version: engineVersion, apiVersion };
    },
    info: async () => (await readFacts(engine)).info,
    ping: () => engine.ping(),

    list: (podUid) => containers.list(podUid),
    async inspect(id) {
      const details = (await containers.find(id))?.details;
      if (details?.state !== "running") return details;
      const { ignoredLimits } = (await factsOf(engine)).info;
      return ignoredLimits.length > 0 ? { ...details, ignoredLimits } : details;
    },
    watch: (watch) => watchContainers(engine, owner, (id) => containers.podUidOf(id), watch),

    async createSandbox(config) {
      const settings = await createSettings((logs) => sandboxLogConfig(config.identity, logs));
      const create = async (image: string) => {
        const id = await containers.create(config.identity, sandboxOptions(config, image, settings));
        // The options are read now, because an inspect would later have to wait for the sandbox's start.
        await containers.logOptionsOf(id);
        return id;
      };
      if (!pauseImage) return images.withOwn(create);
      const id = await images.withPulled(pauseImage, create);
      if ((await containers.get(id)).details.state === "created") await images.copyProgramInto(id.id);
      return id;
    },
    async createContainer(config) {
      const engineOptions = await containers.logOptionsOf(config.sandbox);
      const settings = await createSettings((logs) => containerLogConfig(config.identity, logs, engineOptions));
      return containers.create(config.identity, containerOptions(config, settings, containers.shimOf(config.sandbox)));
    },
    start: (id) => containers.start(id),
    signal: (id, signal) => containers.signal(id, signal),
    resize: (id, resources) => containers.resize(id, resources),
    remove: (id) => containers.remove(id),

    image: (reference) => (reference === EMPTY_IMAGE ? images.inspectOwn() : inspectImage(engine, reference)),
    pull: (reference, request) => pullImage(engine, reference, request),
    listImages: () => listImages(engine),
    removeImage: (id, references) => removeImage(engine, id, references),

    logs: async (id, request) => readLogs(engine, (await containers.get(id)).inspection, request),
    async exec(id, request) {
      await containers.requireOwn(id);
      return execSession(engine, id.id, request);
    },
    attach: async (id, request) => attachSession(engine, (await containers.get(id)).inspection, request),
    async runCommand(id, command, signal) {
      await containers.requireOwn(id);
      return runCommand({ engine, helpers, asRoot }, id.id, command, signal);
    },
    ...createDial(engine, containers, asRoot),
    async usage(id) {
      const details = (await containers.find(id))?.details;
      if (details?.state !== "running") return undefined;
      // The cgroup is the cheaper source. A sandbox on the engine's bridge needs the engine, which counts its traffic.
      const onBridge = details.ip !== undefined;
      const usage = !onBridge && details.pid && usageFromCgroups(id.id, details.pid);
      if (usage) return usage;
      return readUsage(engine, id.id, details.identity.container === SANDBOX_NAME).catch(async (error) => {
        // The engine's reply is empty when the container is removed while it waits for a sample.
        if ((await containers.find(id))?.details.state === "running") throw error;
        return undefined;
      });
    },
    async diskUsage(id) {
      const container = await containers.find(id);
      return container && readDiskUsage(engine, container.inspection).catch(unlessGone);
    },
    async logFile(id) {
      const { HostConfig, LogPath } = (await containers.find(id))?.inspection ?? {};
      return (HostConfig?.LogConfig?.Type === "json-file" && LogPath) || undefined;
    },

    files: async (id) => containerFiles(engine, (await containers.get(id)).inspection),
    async readFile(id, path) {
      await containers.requireOwn(id);
      return readFile(engine, id.id, path);
    },
    readImageFiles: (imageID, paths) => readImageFiles(engine, helpers, imageID, paths),
    copyFromImage: (copy) => copyFromImage(engine, helpers, copy),
    async removeHelpers() {
      await helpers.removeAll();
      return removeSandboxImages(engine);
    },
    mountsInUse: () => listMountsInUse(engine, owner),
    foreignPods: () => listForeignPods(engine, owner),
    emptyFolder: (path) => emptyFolder(engine, helpers, path),
  };
}
