import { digest } from "../../lib/digest";
import type { ContainerIdentity } from "../../model/container-config";
import type { SourceKind } from "../../model/manifest";
import type { ContainerSummary } from "../../model/runtime";

export type ContainerLabels = Record<string, string>;

export const OWNER_LABEL = "io.podwright.owner";
export const POD_UID_LABEL = "io.podwright.pod.uid";
/** `HELPER_LABEL` marks a short-lived container that does a job for the agent, and belongs to no pod. */
export const HELPER_LABEL = "io.podwright.errand";
/**
 * `PLUGIN_NETWORK_LABEL` marks a sandbox whose network comes from CNI plugins. Its value is the pod's host ports, as
 * JSON.
 */
export const PLUGIN_NETWORK_LABEL = "io.podwright.sandbox.plugin-network";

const IDENTITY_LABELS: Record<keyof ContainerIdentity, string> = {
  podUid: POD_UID_LABEL,
  podName: "io.podwright.pod.name",
  namespace: "io.podwright.pod.namespace",
  source: "io.podwright.pod.source",
  graceSeconds: "io.podwright.pod.grace-seconds",
  container: "io.podwright.container.name",
  attempt: "io.podwright.container.attempt",
  image: "io.podwright.container.image",
  resources: "io.podwright.container.resources",
  sandboxAttempt: "io.podwright.sandbox.attempt",
};

export function labelsOf(owner: string, identity: ContainerIdentity): ContainerLabels {
  // An unused label is set to "", because an absent one would be inherited from the image.
  const labels: ContainerLabels = { [OWNER_LABEL]: owner, [PLUGIN_NETWORK_LABEL]: "" };
  for (const [field, label] of Object.entries(IDENTITY_LABELS)) {
    labels[label] = String(identity[field as keyof ContainerIdentity] ?? "");
  }
  return labels;
}

export function pluginNetworkOf(labels: ContainerLabels | null): Pick<ContainerSummary, "pluginNetwork"> {
  const ports = labels?.[PLUGIN_NETWORK_LABEL];
  return ports ? { pluginNetwork: { ports: JSON.parse(ports) } } : {};
}

/** Derives a container's name from its identity, so that the engine itself refuses a duplicate. */
export function containerName(owner: string, identity: ContainerIdentity): string {
  const { podUid, podName, namespace, container, attempt } = identity;
  const unique = digest(JSON.stringify([owner, podUid, container])).slice(0, 12);
  return ["podwright", namespace, podName, container, attempt, unique].join("_").replace(/[^\w.-]/g, "-");
}

/**
 * Returns the container's identity, or undefined if it is not this owner's. The name is checked too, because a
 * container that is run from a `docker commit` of one of ours inherits the labels.
 */
export function identityOf(
  owner: string,
  names: string[],
  labels: ContainerLabels | null,
): ContainerIdentity | undefined {
  if (labels?.[OWNER_LABEL] !== owner) return undefined;
  const read = (field: keyof ContainerIdentity): string => labels[IDENTITY_LABELS[field]] ?? "";
  const identity: ContainerIdentity = {
    podUid: read("podUid"),
    podName: read("podName"),
    namespace: read("namespace"),
    source: read("source") as SourceKind,
    container: read("container"),
    attempt: Number(read("attempt")),
    sandboxAttempt: Number(read("sandboxAttempt")),
    graceSeconds: Number(read("graceSeconds")),
    ...(read("image") && { image: read("image") }),
    ...(read("resources") && { resources: read("resources") }),
  };
  return names.includes(`/${containerName(owner, identity)}`) ? identity : undefined;
}
