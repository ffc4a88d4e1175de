// The model of apps. It shares no code with core/apps, and knows only what the user has asked for.
import type { Declaration } from "../../core/model/manifest";
import { type Pod, WORKLOAD_ANNOTATION } from "../../core/model/pod";

/** Objects has each object by its key, with its `app`. */
export type Objects = Map<string, Declaration>;

export interface Revision {
  objects: Objects;
  /** By workload: the IDs of the images that its ready pods ran when the next revision was made. */
  images: Map<string, string[]>;
}

/** A Command is one run of `podwright`. A Helm release takes several requests. */
export interface Command {
  app: string;
  mode: "apply" | "prune" | "delete" | "rollback" | "restart";
  given: Declaration[];
  /** The chart has this version. */
  version?: number;
  revision?: number;
  /** That revision was like this when the rollback was sent. */
  target?: Revision;
  takeOver?: boolean;
  newSecrets?: boolean;
  /** The agent has applied the command's own objects, as opposed to its hooks. */
  applied?: boolean;
  /** The app was rolled back or deleted after this command had begun. */
  overruled?: boolean;
}

export const keyOf = ({ kind, namespace, name }: Pick<Declaration, "kind" | "namespace" | "name">): string =>
  `${kind.toLowerCase()}/${name} in ${namespace}`;

/** ownerOf returns the key of the workload or Pod that a pod was made from. */
export const ownerOf = ({ metadata: { annotations, name, namespace } }: Pod): string =>
  `${annotations?.[WORKLOAD_ANNOTATION] ?? `pod/${name}`} in ${namespace}`;

export const ordinalOf = ({ metadata }: Pod): number => Number(/-(\d+)(-node)?$/.exec(metadata.name)?.[1]);

export const lasts = ({ kind }: Declaration): boolean => kind === "Deployment" || kind === "StatefulSet";

export const ends = ({ kind }: Declaration): boolean => kind === "Job" || kind === "Pod";

export const podSpecOf = ({ kind, object }: Declaration): Pod["spec"] | undefined =>
  kind === "Pod" ? object.spec : object.spec?.template?.spec;

export const isSame = (a?: Declaration, b?: Declaration): boolean => Bun.deepEquals(a?.object, b?.object);

/** needsOf returns the keys of the ConfigMaps, Secrets and claims that a workload's pods cannot start without. */
export function needsOf(declaration: Declaration): string[] {
  const { containers = [], volumes = [] } = podSpecOf(declaration) ?? {};
  const key = (kind: string, name?: string) => (name ? keyOf({ kind, name, namespace: declaration.namespace }) : []);
  return [
    ...volumes.flatMap((volume) => key("PersistentVolumeClaim", volume.persistentVolumeClaim?.claimName)),
    ...containers
      .flatMap(({ envFrom = [] }) => envFrom)
      .flatMap(({ configMapRef, secretRef }) => [key("ConfigMap", configMapRef?.name), key("Secret", secretRef?.name)])
      .flat(),
  ];
}

/** differences returns the keys whose object or app differs. */
export function differences(a: Objects, b: Objects): string[] {
  const keys = new Set([...a.keys(), ...b.keys()]);
  return [...keys].filter((key) => !isSame(a.get(key), b.get(key)) || a.get(key)?.app !== b.get(key)?.app);
}

/** objectsAfter returns what a command leaves. `wanted` is what it gives, or for a rollback what the revision had. */
export function objectsAfter(before: Objects, { app, mode, takeOver }: Command, wanted: Declaration[]): Objects {
  const after = new Map(before);
  for (const one of wanted) {
    if (takeOver || (before.get(keyOf(one))?.app ?? app) === app) after.set(keyOf(one), { ...one, app });
  }
  if (mode === "apply" || mode === "restart") return after;
  const named = new Set(wanted.map(keyOf));
  const isSpared = (one: Declaration) => mode === "rollback" && ends(one);
  const unwanted = [...after.values()].filter((one) => one.app === app && !named.has(keyOf(one)) && !isSpared(one));
  const staying = [...after.values()].filter((one) => !unwanted.includes(one));
  const needed = new Set(mode === "delete" ? [] : staying.flatMap(needsOf));
  for (const one of unwanted) if (!needed.has(keyOf(one))) after.delete(keyOf(one));
  return after;
}
