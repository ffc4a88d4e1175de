import { MIRROR_ANNOTATION, SEEN_ANNOTATION } from "../../model/cluster";
import type { Pod } from "../../model/pod";
import type { PodRecord } from "../../model/record";
import { traitsOf } from "../../model/source-traits";
import { referencesOf } from "../../podspec/references";

/**
 * Tells whether a mirror pod is this record's. A manifest that is removed and put back gives a new pod with the old
 * UID, so the creation time is compared too.
 */
export function standsFor({ metadata: { annotations } }: Pod, { pod, source, createdAt }: PodRecord): boolean {
  return (
    traitsOf({ source }).mirrored &&
    annotations?.[MIRROR_ANNOTATION] === pod.metadata.uid &&
    Date.parse(annotations[SEEN_ANNOTATION] ?? "") === createdAt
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
        "kubernetes.io/config.source": traitsOf({ source }).configSource,
        "kubernetes.io/config.hash": uid,
        [SEEN_ANNOTATION]: new Date(createdAt).toISOString(),
        [MIRROR_ANNOTATION]: uid,
      },
      ownerReferences: [{ apiVersion: "v1", kind: "Node", ...node, controller: true }],
    },
    // A manifest pod gets no token, so its service account means nothing, and a mirror may not name one.
    spec: {
      ...pod.spec,
      nodeName: node.name,
      serviceAccountName: undefined,
      serviceAccount: undefined,
      ephemeralContainers: undefined,
    },
  };
}

/** Returns the first object that the pod refers to, such as `Secret "db"`. A mirror pod may refer to none. */
export function firstReference(pod: Pod): string | undefined {
  const references = referencesOf(pod);
  return ["ConfigMap", "Secret", "PersistentVolumeClaim"].flatMap((kind) =>
    references.filter((reference) => reference.kind === kind).map(({ name }) => `${kind} "${name}"`),
  )[0];
}
