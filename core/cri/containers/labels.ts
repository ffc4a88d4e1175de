// Sandboxes and containers carry the kubelet's labels and annotations, so that each agent can read the other's.

import { type ContainerIdentity, SANDBOX_NAME } from "../../model/container-config";
import type { SourceKind } from "../../model/manifest";
import type { Container, PodSandbox } from "../api/messages.generated";

export type Labels = Record<string, string>;

export const OWNER_LABEL = "io.podwright.owner";
export const POD_UID_LABEL = "io.kubernetes.pod.uid";
const POD_NAME_LABEL = "io.kubernetes.pod.name";
const NAMESPACE_LABEL = "io.kubernetes.pod.namespace";
const CONTAINER_LABEL = "io.kubernetes.container.name";

const GRACE = "io.kubernetes.pod.terminationGracePeriod";
const KUBELET_SOURCE = "kubernetes.io/config.source";
const SOURCE = "io.podwright.pod.source";
const RESOURCES = "io.podwright.container.resources";
/** containerd 2.1 has no field for a stop signal. */
export const STOP_SIGNAL = "io.podwright.container.stop-signal";

const DEFAULT_GRACE_SECONDS = 30;

export function labelsOf(owner: string, { podUid, podName, namespace, container }: ContainerIdentity): Labels {
  return {
    [OWNER_LABEL]: owner,
    [POD_UID_LABEL]: podUid,
    [POD_NAME_LABEL]: podName,
    [NAMESPACE_LABEL]: namespace,
    ...(container !== SANDBOX_NAME && { [CONTAINER_LABEL]: container }),
  };
}

export function annotationsOf({
  source,
  graceSeconds,
  container,
  attempt,
  image = "",
  resources,
}: ContainerIdentity): Labels {
  return {
    [SOURCE]: source,
    [GRACE]: String(graceSeconds),
    ...(resources && { [RESOURCES]: resources }),
    ...(container !== SANDBOX_NAME && {
      "io.kubernetes.container.restartCount": String(attempt),
      "io.kubernetes.container.hash": kubeletHash(container, image),
    }),
  };
}

/**
 * The kubelet restarts a container unless it has this hash. Since Kubernetes 1.31 it is FNV-1a of the name and the image
 * as JSON, printed as Go prints a slice of bytes.
 */
export function kubeletHash(name: string, image: string): string {
  const printed = `([]uint8)[${Buffer.from(JSON.stringify({ image, name })).join(" ")}]`;
  return Buffer.from(printed)
    .reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193) >>> 0, 0x811c9dc5)
    .toString(16);
}

export function sandboxIdentity({ labels, annotations, metadata }: PodSandbox): ContainerIdentity {
  const attempt = metadata?.attempt ?? 0;
  return {
    podUid: labels[POD_UID_LABEL] ?? "",
    podName: labels[POD_NAME_LABEL] ?? "",
    namespace: labels[NAMESPACE_LABEL] ?? "",
    source: (annotations[SOURCE] ?? annotations[KUBELET_SOURCE] ?? "api") as SourceKind,
    container: SANDBOX_NAME,
    attempt,
    sandboxAttempt: attempt,
    graceSeconds: Number(annotations[GRACE] ?? DEFAULT_GRACE_SECONDS),
  };
}

export function containerIdentity(
  { metadata, annotations, image }: Container,
  sandbox: ContainerIdentity,
): ContainerIdentity {
  return {
    ...sandbox,
    container: metadata?.name ?? "",
    attempt: metadata?.attempt ?? 0,
    graceSeconds: Number(annotations[GRACE] ?? sandbox.graceSeconds),
    ...(image?.userSpecifiedImage && { image: image.userSpecifiedImage }),
    ...(annotations[RESOURCES] && { resources: annotations[RESOURCES] }),
  };
}
