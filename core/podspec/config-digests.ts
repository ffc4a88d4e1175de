import { posix } from "node:path";
import { digest } from "../lib/digest";
import type { ObjectLookup } from "../model/manifest";
import { allContainers, type Container, type Pod } from "../model/pod";
import { containerRecord, type PodRecord, withContainer } from "../model/record";
import type { Store } from "../model/store";
import { type DataKind, objectData } from "./object-data";
import { mountedVolumes } from "./volumes";

/**
 * ConfigDigests maps `ConfigMap NAME` or `Secret NAME` to a digest of the values that a container took from it. Whole
 * mounts have entries of their own, which begin with MOUNTED: the stored digests of 0.2.0 do not cover them.
 */
export type ConfigDigests = Record<string, string>;

const MOUNTED = "mounted ";

export interface ConfigScope {
  pod: Pod;
  objects: ObjectLookup;
  store: Pick<Store, "keyedDigest">;
}

interface Use {
  kind: DataKind;
  reference: { name?: string; optional?: boolean };
  as: "files" | "environment";
  isWholeMount?: boolean;
  takes(key: string): boolean;
}

/**
 * Digests the values that a container starts with, in variables and files. A whole mount follows later edits, but most
 * programs read it only once. It returns nothing if there are no such values. An object that is required and absent is
 * left out, since a new container could not start.
 */
export function configDigests({ pod, objects, store }: ConfigScope, container: Container): ConfigDigests | undefined {
  const uses = [...environmentUses(container), ...mountUses(pod, container)];
  if (uses.length === 0) return undefined;
  const digests: ConfigDigests = {};
  const labelOf = (use: Use): string => `${use.isWholeMount ? MOUNTED : ""}${use.kind} ${use.reference.name}`;
  for (const [label, group] of Map.groupBy(uses, labelOf)) {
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

/**
 * withAllConfigDigests fills in the digests that a record lacks: version 0.1.0 stored none, and 0.2.0 none for whole
 * mounts. Such a container is assumed to have the current ConfigMap and Secret values.
 */
export function withAllConfigDigests(stored: PodRecord, scope: Omit<ConfigScope, "pod">): PodRecord {
  return allContainers(stored.pod).reduce((record, container) => {
    const { current, configDigests: known } = containerRecord(record, container.name);
    const digests = current && configDigests({ ...scope, pod: record.pod }, container);
    if (!digests || Object.keys(digests).every((label) => known?.[label])) return record;
    return withContainer(record, container.name, { configDigests: { ...digests, ...known } });
  }, stored);
}

/** Returns the objects that are known to differ. Digests that were made with different keys cannot be compared. */
export function changedObjects(before: ConfigDigests, now: ConfigDigests): string[] {
  const keyOf = (text: string): string | undefined => /^(\w+)\./.exec(text)?.[1];
  return Object.entries(before).flatMap(([label, was]) => {
    const is = now[label] ?? was;
    const rekeyed = keyOf(was) && keyOf(is) && keyOf(was) !== keyOf(is);
    return is === was || rekeyed ? [] : label.replace(MOUNTED, "");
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
function mountUses(pod: Pod, { volumeMounts = [] }: Container): Use[] {
  return volumeMounts.flatMap(({ name, subPath = "", subPathExpr }) => {
    const volume = mountedVolumes(pod).find((one) => one.name === name);
    if (volume?.kind !== "projected") return [];
    const isMounted = (path: string): boolean => !posix.relative(`/${subPath}`, `/${path}`).startsWith("..");
    return volume.sources.flatMap(({ configMap, secret }) => {
      const { items = [] } = configMap ?? secret ?? {};
      const takes = (key: string): boolean =>
        items.length === 0 ? isMounted(key) : items.some((item) => item.key === key && isMounted(item.path));
      return useOf(configMap, secret).map(
        (use): Use => ({ ...use, as: "files", isWholeMount: !subPath && !subPathExpr, takes }),
      );
    });
  });
}
