import type { Node } from "kubernetes-types/core/v1";
import { openCluster } from "../../kube/connect";
import { MINUTE, SECOND, steadyNow } from "../../lib/clock";
import { messageOf } from "../../lib/errors";
import { WorkQueue } from "../../lib/work-queue";
import { type ApiFollower, isApiError } from "../../model/cluster";
import type { ReaperOptions } from "../../model/registration";
import { type CloudInstance, instanceExists } from "../cloud/instance-check";
import type { ClusterDeps } from "../deps";

const CHECK_INTERVAL_MS = 30 * SECOND;
const CONCURRENCY = 2;
/**
 * The same failure is logged again only after this long without it. A list that works does not reset this, because the
 * watch may be what fails.
 */
const QUIET_MS = 5 * MINUTE;

interface ReaperDeps extends Omit<ClusterDeps, "client"> {
  /** This is our own node, which is never deleted. */
  nodeName: string;
}

interface Suspect extends CloudInstance {
  uid?: string;
  resourceVersion?: string;
  refusedVersion?: string;
  warned?: boolean;
}

/** Deletes nodes that are not ready and whose instances are gone. It rejects if the kubeconfig is unusable. */
export async function startNodeReaper({ options, ...rest }: ReaperDeps & { options: ReaperOptions }): Promise<void> {
  const { client } = await openCluster(options.kubeconfig, rest.clock, "--node-reaper-kubeconfig");
  const exists = (instance: CloudInstance) => instanceExists(options.command, instance, rest.clock, rest.signal);
  reapNodes({ ...rest, client, exists });
}

export function reapNodes(options: ClusterDeps & { exists(instance: CloudInstance): Promise<boolean> }): void {
  const { client, clock, logger, loops, exists, signal } = options;
  const suspects = new Map<string, Suspect>();
  let lastFailure: { message: string; at: number } | undefined;

  async function check(name: string): Promise<number | undefined> {
    const suspect = suspects.get(name);
    if (!suspect) return undefined;
    const { nodeName, providerID, uid, resourceVersion } = suspect;
    try {
      if (!(await exists({ nodeName, providerID }))) {
        // The resourceVersion is from before the check, so a node that has come back since then is not deleted.
        const body = { apiVersion: "v1", kind: "DeleteOptions", preconditions: { uid, resourceVersion } };
        await client.request({ method: "DELETE", path: `/api/v1/nodes/${name}`, body, signal });
        logger.info(`Deleted node ${name}: it is not ready, and its instance is gone`, { reason: "DeletingNode" });
      }
      suspect.warned = false;
    } catch (error) {
      // The Node has changed. The watch has brought the newer version or is about to, so check again soon.
      if (isApiError(error, 409) && suspect.refusedVersion !== resourceVersion) {
        suspect.refusedVersion = resourceVersion;
        return SECOND;
      }
      if (isApiError(error, 404, 409) || signal.aborted || suspect.warned) return CHECK_INTERVAL_MS;
      suspect.warned = true;
      logger.warn(`Node ${name} is not ready, and is left as it is: ${messageOf(error)}`, { reason: "NodeKept" });
    }
    return CHECK_INTERVAL_MS;
  }

  const queue = new WorkQueue({ clock, signal, concurrency: CONCURRENCY, maxRetryMs: CHECK_INTERVAL_MS, work: check });

  function see({ metadata: { name = "", uid, resourceVersion } = {}, spec, status }: Node): void {
    const ready = status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
    const known = suspects.get(name);
    const facts = { nodeName: name, providerID: spec?.providerID ?? "", uid, resourceVersion };
    if (ready || name === options.nodeName) suspects.delete(name);
    else if (known && known.uid === uid) Object.assign(known, facts);
    else {
      suspects.set(name, facts);
      queue.add(name);
    }
  }

  const follower: ApiFollower<Node> = {
    path: "/api/v1/nodes",
    signal,
    onList(nodes) {
      const names = new Set(nodes.map(({ metadata }) => metadata?.name));
      for (const name of suspects.keys()) if (!names.has(name)) suspects.delete(name);
      for (const node of nodes) see(node);
    },
    onEvent(type, node) {
      if (type === "DELETED") suspects.delete(node.metadata?.name ?? "");
      else see(node);
    },
    onError(error) {
      const message = `Cannot follow the cluster's nodes, so one that is lost may go unnoticed: ${messageOf(error)}`;
      const at = steadyNow(clock);
      if (lastFailure?.message !== message || at - lastFailure.at >= QUIET_MS)
        logger.warn(message, { reason: "NodeKept" });
      lastFailure = { message, at };
    },
  };
  loops.keep("follows the cluster's nodes", signal, () => client.follow(follower));
}
