import { eventWriter } from "../cluster/events/writer";
import { type NodeReporter, startNodeReporter } from "../cluster/node/reporter";
import { clusterObjects } from "../cluster/objects/cache";
import { BoundPodSource } from "../cluster/pods/bound-pods";
import { startMirrorPods } from "../cluster/pods/mirror-pods";
import { startStatusWriter } from "../cluster/pods/status-writer";
import { openCluster } from "../kube/connect";
import type { Clock } from "../lib/clock";
import { firstUnsupported } from "../manifests/unsupported";
import type { ClusterLink, KubeClient } from "../model/cluster";
import type { NodeRegistration } from "../model/registration";
import type { AgentParts } from "./agent";

export interface ClusterOptions {
  kubeconfig: string;
  registration: NodeRegistration;
  /** Where the API server reaches this node. */
  port: number;
}

export interface Membership {
  client: KubeClient;
  certificateAuthority?: string;
  /** Empty until the Node has been given some. */
  podCIDRs(): string[];
  join(parts: AgentParts): ClusterLink;
}

/** Checks the kubeconfig and contacts nothing, so that a node starts while its API server is away. */
export async function prepareMembership(
  { kubeconfig, registration, port }: ClusterOptions,
  clock: Clock,
): Promise<Membership> {
  const { client, certificateAuthority } = await openCluster(kubeconfig, clock);
  let reporter: NodeReporter | undefined;

  function join(parts: AgentParts): ClusterLink {
    const { records, nodeChanges, signal } = parts;
    const shared = { ...parts, client, nodeName: parts.node.name };
    const node = startNodeReporter({ ...shared, options: registration, port, changes: nodeChanges });
    reporter = node;
    // New labels may admit a pod, and a pod range may make the network ready.
    node.changes.listen(() => nodeChanges.notify());
    const bound = new BoundPodSource();
    bound.follow(
      client,
      parts.node.name,
      records.all().map(({ pod }) => pod.metadata),
      signal,
    );
    startStatusWriter({ ...shared, bound });
    startMirrorPods({ ...shared, bound, node });
    return {
      bound,
      objects: clusterObjects(shared),
      unsupported: firstUnsupported,
      labels: () => (node.uid === undefined ? undefined : node.labels),
      connection: () => ({ server: client.server, error: node.error }),
      onEvent: eventWriter(shared),
    };
  }

  return { client, certificateAuthority, podCIDRs: () => reporter?.podCIDRs ?? [], join };
}
