import type { ContainerImage, Node, NodeAddress, NodeStatus, NodeSystemInfo } from "kubernetes-types/core/v1";
import { machineIdentity } from "../../host/node-facts";
import { VERSION } from "../../lib/version";
import type { NodeStatusReport } from "../../model/cluster";
import { type NodeFacts, ownLabels, type ResourceList } from "../../model/node";
import { formatBytes } from "../../model/quantity";
import type { NodeRegistration, Placement } from "../../model/registration";
import type { ImageSummary } from "../../model/runtime";

// These limits are the kubelet's, and keep the Node small.
const MAX_IMAGES = 50;
const MAX_IMAGE_NAMES = 5;

/** Controllers and tools read this as the Kubernetes release whose behaviour the node has. */
const KUBELET_VERSION = `v1.34.0-podwright.${VERSION}`;

/** Returns all of a Node's status but its conditions. */
export function describeNode(node: NodeFacts, port: number, report: NodeStatusReport): NodeStatus {
  const devices = Object.fromEntries(
    (report.devices ?? []).map(({ resource, capacity }) => [resource, String(capacity)]),
  );
  return {
    capacity: { ...quantities(report.capacity), ...devices },
    allocatable: { ...quantities(report.allocatable), ...devices },
    addresses: ownAddresses(node),
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
    nodeInfo: systemInfo(node, report),
    images: report.images && largestImages(report.images),
  };
}

export function ownAddresses({ ip, name }: NodeFacts): NodeAddress[] {
  return [
    { type: "InternalIP", address: ip },
    { type: "Hostname", address: name },
  ];
}

function quantities({ cpuMillis, memoryBytes, storageBytes, pods }: ResourceList): Record<string, string> {
  return {
    cpu: cpuMillis % 1000 === 0 ? String(cpuMillis / 1000) : `${Math.floor(cpuMillis)}m`,
    memory: formatBytes(memoryBytes),
    "ephemeral-storage": formatBytes(storageBytes),
    pods: String(pods),
  };
}

/** Returns nothing while the engine is unreachable, so that the API server keeps what it has. */
function systemInfo(node: NodeFacts, { engine }: NodeStatusReport): NodeSystemInfo | undefined {
  if ("error" in engine) return undefined;
  return {
    ...machineIdentity(node),
    kernelVersion: engine.info.kernelVersion,
    osImage: engine.info.operatingSystem,
    containerRuntimeVersion: `${engine.version.name}://${engine.version.version}`,
    kubeletVersion: KUBELET_VERSION,
    kubeProxyVersion: "",
    operatingSystem: "linux",
    architecture: engine.info.architecture,
  };
}

/** A Node lists its images because the scheduler prefers a node that has a pod's images. */
function largestImages(images: ImageSummary[]): ContainerImage[] {
  return images
    .filter(({ names }) => names.length > 0)
    .sort((a, b) => b.sizeBytes - a.sizeBytes || a.id.localeCompare(b.id))
    .slice(0, MAX_IMAGES)
    .map(({ names, sizeBytes }) => ({ names: names.slice(0, MAX_IMAGE_NAMES), sizeBytes }));
}

/** Identity is the labels and the provider ID that the node claims for itself. */
export interface Identity {
  labels: Record<string, string>;
  providerID?: string;
}

export function identityOf(name: string, options: NodeRegistration, cloud: Placement, architecture?: string): Identity {
  const { zone = cloud.zone, region = cloud.region, providerID = cloud.providerID } = options.placement;
  const labels = {
    ...ownLabels(name, architecture ?? ""),
    "topology.kubernetes.io/zone": zone,
    "failure-domain.beta.kubernetes.io/zone": zone,
    "topology.kubernetes.io/region": region,
    "failure-domain.beta.kubernetes.io/region": region,
    "node.kubernetes.io/instance-type": cloud.instanceType,
    "beta.kubernetes.io/instance-type": cloud.instanceType,
  };
  const known = Object.entries(labels).flatMap(([key, value]) => (value ? [[key, value] as const] : []));
  return { labels: { ...Object.fromEntries(known), ...options.labels }, providerID };
}

export function newNode(name: string, identity: Identity, { taints }: NodeRegistration, status: NodeStatus): Node {
  const annotations = { "volumes.kubernetes.io/controller-managed-attach-detach": "true" };
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name, labels: identity.labels, annotations },
    spec: { providerID: identity.providerID, taints },
    status,
  };
}

/**
 * Returns a patch with what an existing Node lacks. A node may not change its taints, and can set its provider ID only
 * once.
 */
export function identityPatch({ metadata, spec }: Node, { labels, providerID }: Identity): object | undefined {
  const missing = Object.entries(labels).filter(([key, value]) => metadata?.labels?.[key] !== value);
  const gainsID = providerID !== undefined && !spec?.providerID;
  if (missing.length === 0 && !gainsID) return undefined;
  return { metadata: { labels: Object.fromEntries(missing) }, ...(gainsID && { spec: { providerID } }) };
}
