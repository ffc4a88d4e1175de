import type { Container, Metadata, Pod, PodSpec, Volume } from "../model/pod";
import type { Field } from "./field";
import { uidOf } from "./identity";

const TOKEN_MOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount";

export function makePod(metadata: Metadata, spec: PodSpec): Pod {
  const pod = { apiVersion: "v1", kind: "Pod", metadata, spec } as const;
  return { ...pod, metadata: { ...metadata, uid: uidOf(pod) } };
}

/**
 * The spec without service account tokens, which only a cluster can issue. An exported pod also loses the whole volume
 * that its API server added: it would wait for ever for that cluster's Secret or certificate.
 */
export function withoutTokens(spec: Field<PodSpec>): PodSpec {
  const written = spec.value ?? { containers: [] };
  if (!written.volumes) return written;
  const added = new Set<string>();
  const volumes = spec
    .get("volumes")
    .items()
    .flatMap((field) => {
      const volume = field.value;
      if (!volume) return [];
      if (!isAddedByServer(volume, written)) return [withoutTokenSource(volume)];
      // A token projection has its note already.
      if (volume.secret) field.note("is left out: there are no service accounts without a cluster");
      added.add(volume.name);
      return [];
    });
  const unmount = (container: Container): Container =>
    container.volumeMounts
      ? { ...container, volumeMounts: container.volumeMounts.filter(({ name }) => !added.has(name)) }
      : container;
  return {
    ...written,
    volumes,
    containers: written.containers.map(unmount),
    ...(written.initContainers && { initContainers: written.initContainers.map(unmount) }),
  };
}

function isAddedByServer({ name, projected, secret }: Volume, spec: PodSpec): boolean {
  const looksAdded = projected?.sources?.some(({ serviceAccountToken }) => serviceAccountToken)
    ? name.startsWith("kube-api-access-")
    : secret?.secretName === name && /-token-[a-z0-9]{5}$/.test(name);
  return (
    looksAdded &&
    spec.containers.every(({ volumeMounts = [] }) =>
      volumeMounts.some((mount) => mount.name === name && mount.mountPath === TOKEN_MOUNT_PATH),
    )
  );
}

function withoutTokenSource(volume: Volume): Volume {
  if (!volume.projected?.sources) return volume;
  const sources = volume.projected.sources.filter(({ serviceAccountToken }) => !serviceAccountToken);
  return { ...volume, projected: { ...volume.projected, sources } };
}
