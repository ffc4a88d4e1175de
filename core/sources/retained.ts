import type { Claim, ConfigMap, NodeObject, Secret } from "../model/manifest";
import type { StoredManifest } from "../model/store";
import { objectKey } from "./entry";

/** A RetainedObject is in no manifest any more, and is kept for the pods of an earlier version that use it. */
export type RetainedObject = ConfigMap | Secret | Claim;

/** All retained objects share one row among the manifests, so they are stored with the change that removes them. */
export const RETAINED_SOURCE = { kind: "retained", origin: "" } as const;

export function isRetainable(object: NodeObject): object is RetainedObject {
  return object.kind === "ConfigMap" || object.kind === "Secret" || object.kind === "PersistentVolumeClaim";
}

export function keyOfObject({ kind, metadata }: NodeObject): string {
  return objectKey(kind, metadata);
}

export function retainedIn(manifests: StoredManifest[]): RetainedObject[] {
  const { declarations = [] } = manifests.find(({ source }) => source.kind === RETAINED_SOURCE.kind) ?? {};
  return declarations.flatMap(({ object }) => object ?? []).filter(isRetainable);
}

export function retainedRow(objects: RetainedObject[]): StoredManifest {
  const declarations = objects.map((object) => {
    const { namespace, name } = object.metadata;
    return { kind: object.kind, namespace, name, line: 1, object };
  });
  return { source: RETAINED_SOURCE, declarations, owns: [] };
}
