import { MIRROR_ANNOTATION } from "../../model/cluster";
import { allContainers, type Pod } from "../../model/pod";
import type { PodRecord } from "../../model/record";

const SEEN_ANNOTATION = "kubernetes.io/config.seen";

/** A manifest that is removed and put back gives a new pod with the old UID. The time tells the two apart. */
export function standsFor({ metadata: { annotations } }: Pod, { pod, source, createdAt }: PodRecord): boolean {
  return (
    source.kind !== "api" &&
    annotations?.[MIRROR_ANNOTATION] === pod.metadata.uid &&
    annotations[SEEN_ANNOTATION] === new Date(createdAt).toISOString()
  );
}

export function mirrorOf({ pod, source, createdAt }: PodRecord, node: { name: string; uid: string }): object {
  const { name, namespace, uid, labels, annotations } = pod.metadata;
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name,
      namespace,
      labels,
      annotations: {
        ...annotations,
        "kubernetes.io/config.source": source.kind === "http" ? "http" : "file",
        "kubernetes.io/config.hash": uid,
        [SEEN_ANNOTATION]: new Date(createdAt).toISOString(),
        [MIRROR_ANNOTATION]: uid,
      },
      ownerReferences: [{ apiVersion: "v1", kind: "Node", ...node, controller: true }],
    },
    // A manifest pod gets no token, so its service account means nothing, and a mirror may not name one.
    spec: { ...pod.spec, nodeName: node.name, serviceAccountName: undefined, serviceAccount: undefined },
  };
}

/** The first object that the pod refers to, such as `Secret "db"`. A mirror pod may refer to none. */
export function firstReference(pod: Pod): string | undefined {
  const volumes = pod.spec.volumes ?? [];
  const projections = volumes.flatMap(({ projected }) => projected?.sources ?? []);
  const bulk = allContainers(pod).flatMap(({ envFrom }) => envFrom ?? []);
  const single = allContainers(pod).flatMap(({ env }) => env?.flatMap(({ valueFrom }) => valueFrom ?? []) ?? []);
  const names = {
    ConfigMap: [
      ...[...volumes, ...projections].map(({ configMap }) => configMap?.name),
      ...bulk.map(({ configMapRef }) => configMapRef?.name),
      ...single.map(({ configMapKeyRef }) => configMapKeyRef?.name),
    ],
    Secret: [
      ...volumes.map(({ secret }) => secret?.secretName),
      ...projections.map(({ secret }) => secret?.name),
      ...bulk.map(({ secretRef }) => secretRef?.name),
      ...single.map(({ secretKeyRef }) => secretKeyRef?.name),
      ...(pod.spec.imagePullSecrets ?? []).map(({ name }) => name),
    ],
    PersistentVolumeClaim: volumes.map(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName),
  };
  return Object.entries(names).flatMap(([kind, all]) => all.filter(Boolean).map((name) => `${kind} "${name}"`))[0];
}
