import { posix } from "node:path";
import { digest } from "../lib/digest";
import type { ObjectLookup } from "../model/manifest";
import type { Container, Pod } from "../model/pod";
import type { Store } from "../model/store";
import { type DataKind, objectData } from "./object-data";
import { mountedVolumes } from "./volumes";

/** ConfigDigests maps `ConfigMap NAME` or `Secret NAME` to a digest of the values that a container took from it. */
export type ConfigDigests = Record<string, string>;

export interface ConfigScope {
  pod: Pod;
  objects: ObjectLookup;
  store: Pick<Store, "keyedDigest">;
}

interface Use {
  kind: DataKind;
  reference: { name?: string; optional?: boolean };
  as: "files" | "environment";
  takes(key: string): boolean;
}

/**
 * Digests the values that a container gets only when it is created: variables and subPath mounts. It returns nothing if
 * there are none. An object that is required and absent is left out, since a new container could not start.
 */
export function configDigests({ pod, objects, store }: ConfigScope, container: Container): ConfigDigests | undefined {
  const uses = [...environmentUses(container), ...subPathUses(pod, container)];
  if (uses.length === 0) return undefined;
  const digests: ConfigDigests = {};
  for (const [label, group] of Map.groupBy(uses, ({ kind, reference }) => `${kind} ${reference.name}`)) {
    const taken = group.map(({ kind, reference: { name = "", optional }, as, takes }) => {
      const data = objectData(objects, kind, { namespace: pod.metadata.namespace, name }, as);
      const values = [...(data ?? [])].filter(([key]) => takes(key)).map(([key, read]) => `${key}=${digest(read())}`);
      return data || optional ? values.sort() : undefined;
    });
    if (taken.includes(undefined)) continue;
    const text = JSON.stringify([pod.metadata.uid, taken]);
    const result = group[0]?.kind === "Secret" && taken.flat().length > 0 ? store.keyedDigest(text) : digest(text);
    if (result) digests[label] = result;
  }
  return digests;
}

/** Returns the objects that are known to differ. Digests that were made with different keys cannot be compared. */
export function changedObjects(before: ConfigDigests, now: ConfigDigests): string[] {
  const keyOf = (text: string): string | undefined => /^(\w+)\./.exec(text)?.[1];
  return Object.entries(before).flatMap(([label, was]) => {
    const is = now[label] ?? was;
    const rekeyed = keyOf(was) && keyOf(is) && keyOf(was) !== keyOf(is);
    return is === was || rekeyed ? [] : label;
  });
}

function useOf(
  configMap: Use["reference"] | undefined,
  secret: Use["reference"] | undefined,
): Pick<Use, "kind" | "reference">[] {
  const reference = configMap ?? secret;
  return reference ? [{ kind: configMap ? "ConfigMap" : "Secret", reference }] : [];
}

function environmentUses({ envFrom = [], env = [] }: Container): Use[] {
  const as = "environment";
  const isOverridden = (name: string): boolean =>
    env.some((variable) => variable.name === name) && !env.some(({ value }) => value?.includes(`$(${name})`));
  return [
    ...envFrom.flatMap(({ configMapRef, secretRef, prefix = "" }) =>
      useOf(configMapRef, secretRef).map((use): Use => ({ ...use, as, takes: (key) => !isOverridden(prefix + key) })),
    ),
    ...env.flatMap(({ value, valueFrom: { configMapKeyRef, secretKeyRef } = {} }) => {
      const takes = (key: string): boolean => key === (configMapKeyRef ?? secretKeyRef)?.key;
      return value ? [] : useOf(configMapKeyRef, secretKeyRef).map((use): Use => ({ ...use, as, takes }));
    }),
  ];
}

/** A `subPathExpr` is not expanded here, so it counts as mounting every key. */
function subPathUses(pod: Pod, { volumeMounts = [] }: Container): Use[] {
  return volumeMounts.flatMap(({ name, subPath = "", subPathExpr }) => {
    const volume = subPath || subPathExpr ? mountedVolumes(pod).find((one) => one.name === name) : undefined;
    if (volume?.kind !== "projected") return [];
    const isMounted = (path: string): boolean => !posix.relative(`/${subPath}`, `/${path}`).startsWith("..");
    return volume.sources.flatMap(({ configMap, secret }) => {
      const { items = [] } = configMap ?? secret ?? {};
      const takes = (key: string): boolean =>
        items.length === 0 ? isMounted(key) : items.some((item) => item.key === key && isMounted(item.path));
      return useOf(configMap, secret).map((use): Use => ({ ...use, as: "files", takes }));
    });
  });
}
