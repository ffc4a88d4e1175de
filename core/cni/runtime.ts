import type { Clock } from "../lib/clock";
import { Failure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import type { PortMapping } from "../model/container-config";
import type { ContainerID } from "../model/container-id";
import type { ContainerSummary, Runtime } from "../model/runtime";
import { addressOf, showingAttachments } from "./addresses";
import { Attacher } from "./attacher";
import { type Attachment, AttachmentFiles } from "./attachments";
import { networkFor } from "./capabilities";
import { type Network, readNetwork, requirePlugins } from "./config";
import { type OpenNamespace, openNamespace } from "./namespace";

export interface CniOptions {
  /**
   * If `confDir` is absent, new pods go on the engine's bridge. Pods that plugins networked earlier are still looked
   * after.
   */
  confDir?: string;
  binDirs: string[];
  stateDir: string;
  clock: Clock;
  logger: Logger;
  /** `podCIDRs` is empty until the cluster assigns ranges. Until then the stored ranges apply. */
  podCIDRs(): string[];
  openNamespace?: OpenNamespace;
}

/**
 * A runtime whose sandboxes are networked by CNI plugins. The caller holds the state folder's work lock. A node gets it
 * through `withNodeNetwork`, which checks the machine and remembers the folders.
 */
export function withCni(runtime: Runtime, options: CniOptions): Runtime {
  const { confDir, binDirs, clock, logger } = options;
  const files = new AttachmentFiles(options.stateDir);
  const attacher = new Attacher(files, { clock, logger, openNamespace: options.openNamespace ?? openNamespace });
  const shown = showingAttachments(runtime, attacher);
  /** These containers were created here and are not sandboxes, so `start` need not inspect them. */
  const newContainers = new Set<string>();
  const sweeping = new Map<string, Promise<void>>();

  function podCIDRs(): string[] {
    const [current, stored] = [options.podCIDRs(), files.podCIDRs()];
    if (current.length === 0) return stored;
    if (!Bun.deepEquals(current, stored)) files.putPodCIDRs(current);
    return current;
  }

  /** Reads the configuration on each call, which costs less than watching the folder and is never stale. */
  function currentNetwork(folder: string, ports: PortMapping[]): Network {
    const network = readNetwork(folder);
    requirePlugins(network, binDirs);
    return networkFor(network, podCIDRs(), ports);
  }

  /** Releases the addresses and ports of sandboxes that have vanished, once no container runs in their networks. */
  function sweep(candidates: Attachment[], listed: ContainerSummary[]): void {
    const byPod = Map.groupBy(listed, ({ identity }) => identity.podUid);
    for (const { sandbox, identity } of candidates) {
      const holds = (other: ContainerSummary): boolean =>
        other.id.id === sandbox || (other.state === "running" && other.identity.sandboxAttempt === identity.attempt);
      if (sweeping.has(sandbox) || byPod.get(identity.podUid)?.some(holds)) continue;
      sweeping.set(
        sandbox,
        attacher.release(sandbox).finally(() => sweeping.delete(sandbox)),
      );
    }
  }

  async function remove(id: ContainerID): Promise<void> {
    newContainers.delete(id.id);
    // The release comes first, while the plugins can still enter the sandbox's network namespace.
    await attacher.release(id.id);
    await runtime.remove(id);
  }

  return {
    ...shown,
    async list(podUid) {
      // This is read before the list, so that a sandbox made meanwhile does not pass for a vanished one.
      const known = attacher.releasable().filter(({ identity }) => podUid === undefined || identity.podUid === podUid);
      const listed = await shown.list(podUid);
      sweep(known, listed);
      return listed;
    },
    async createSandbox(config) {
      if (confDir === undefined || config.namespaces.network === "host") return runtime.createSandbox(config);
      currentNetwork(confDir, config.ports);
      return runtime.createSandbox({ ...config, pluginNetwork: true });
    },
    async createContainer(config) {
      const id = await shown.createContainer(config);
      newContainers.add(id.id);
      return id;
    },
    async start(id) {
      const isContainer = newContainers.delete(id.id);
      await runtime.start(id);
      if (isContainer) return;
      const details = await runtime.inspect(id);
      if (!details?.pluginNetwork || addressOf(details, attacher.get(id.id))) return;
      // The node no longer uses CNI. Once this sandbox is removed, its pod gets a new one on the engine's bridge.
      if (confDir === undefined) return remove(id);
      const { identity, pid, startedAt, pluginNetwork } = details;
      if (!pid) throw new Failure("failed", "the sandbox ended before it had a network");
      const network = currentNetwork(confDir, pluginNetwork.ports);
      // A vanished sandbox may still have this one's host port, or the last free address.
      await Promise.all([...sweeping].flatMap(([sandbox, done]) => (attacher.isOverdue(sandbox) ? [] : done)));
      await attacher.attach({ sandbox: id.id, identity, pid, startedAt, binDirs, network });
    },
    remove,
    networkProblem() {
      try {
        if (confDir !== undefined) currentNetwork(confDir, []);
        return undefined;
      } catch (error) {
        return messageOf(error);
      }
    },
  };
}
