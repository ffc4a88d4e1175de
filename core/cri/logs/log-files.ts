import { mkdirSync, readdirSync, renameSync, rmSync, statSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ifPresent, quietly } from "../../lib/errors";
import { fittedName } from "../../lib/text";
import type { ContainerIdentity } from "../../model/container-config";
import type { LogRotation } from "../../model/engine";
import { type CriClient, unlessGone } from "../api/client";
import { type Inventory, isSandbox, type Known } from "../containers/inventory";

export interface LogPlaces {
  /** This is a folder such as /var/log/pods. */
  podsDir: string;
  /** Collectors look for a link to each log here. */
  linksDir?: string;
}

export function podLogFolder({ podsDir }: LogPlaces, { namespace, podName, podUid }: ContainerIdentity): string {
  return join(podsDir, fittedName(`${namespace}_${podName}`, `_${podUid}`));
}

/** Lists the files that a log has been rotated to, oldest first. Their names end in the time, as the kubelet's do. */
export function rotatedFiles(logPath: string): string[] {
  const names = ifPresent(() => readdirSync(dirname(logPath))) ?? [];
  const rotated = names.filter((name) => name.startsWith(`${basename(logPath)}.`));
  return rotated.sort().map((name) => join(dirname(logPath), name));
}

/** `LogFiles` does what containerd leaves to an agent: it links, rotates and removes the files that containerd writes. */
export class LogFiles {
  constructor(
    private readonly client: CriClient,
    private readonly inventory: Inventory,
    private readonly places: LogPlaces,
    private readonly rotation: LogRotation,
  ) {}

  async pathOf(container: Known): Promise<string> {
    return container.logPath ?? (await this.inventory.containerStatus(container)).logPath;
  }

  /** A link that cannot be made is no reason to hold a container back. */
  async link(container: Known): Promise<void> {
    const link = this.#linkOf(container);
    const path = link && (await this.pathOf(container).catch(() => undefined));
    if (!link || !path) return;
    quietly(() => {
      mkdirSync(dirname(link), { recursive: true, mode: 0o755 });
      symlinkSync(path, link);
    });
  }

  async remove(container: Known): Promise<void> {
    const path = await this.pathOf(container);
    for (const file of [this.#linkOf(container), ...(path ? [path, ...rotatedFiles(path)] : [])])
      if (file) rmSync(file, { force: true });
  }

  async rotateAll(): Promise<void> {
    for (const container of this.inventory.all())
      if (!isSandbox(container)) await this.#rotate(container).catch(unlessGone);
  }

  async #rotate(container: Known): Promise<void> {
    const path = await this.pathOf(container);
    const size = statSync(path, { throwIfNoEntry: false })?.size;
    // A file is also missing if an agent ended between the two steps below.
    if (size !== undefined && size < this.rotation.maxBytes) return;
    if ((await this.inventory.details(container)).state !== "running") return;
    const time = new Date(this.client.clock.now()).toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
    const rotated = `${path}.${time}`;
    if (size !== undefined) renameSync(path, rotated);
    try {
      await this.client.call("ReopenContainerLog", { containerId: container.id }, { what: "rotating a log" });
    } catch (error) {
      // The container has just ended, or containerd is away. Either way the old file is still the log.
      if (size !== undefined && !statSync(path, { throwIfNoEntry: false })) renameSync(rotated, path);
      if ((await this.inventory.details(container)).state === "running") throw error;
    }
    for (const file of rotatedFiles(path).slice(0, 1 - this.rotation.maxFiles)) rmSync(file, { force: true });
  }

  #linkOf({ id, identity: { podName, namespace, container } }: Known): string | undefined {
    const { linksDir } = this.places;
    return linksDir && join(linksDir, fittedName(`${podName}_${namespace}_${container}`, `-${id}.log`));
  }
}
