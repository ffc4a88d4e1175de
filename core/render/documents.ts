import { quietly } from "../lib/errors";
import { MAX_MANIFEST_BYTES } from "../manifests/limits";
import { decode } from "../manifests/yaml/decode";
import { parseDocuments } from "../manifests/yaml/parse";
import { type Node, textAt } from "../manifests/yaml/tree";

/** Returns nothing for bytes that are not YAML or JSON, or that are too many. The manifest reader says what is wrong. */
export function documentsIn(bytes: Uint8Array): Node[] | undefined {
  return bytes.length > MAX_MANIFEST_BYTES ? undefined : quietly(() => parseDocuments(decode(bytes)));
}

export function plainValue(node: Node | undefined): unknown {
  if (node?.kind === "map")
    return Object.fromEntries([...node.entries].map(([key, entry]) => [key, plainValue(entry.node)]));
  return node?.kind === "list" ? node.items.map(plainValue) : node?.value;
}

export function itemsOf(node: Node | undefined): Node[] {
  return node?.kind === "list" ? node.items : [];
}

/** Returns the scalars of a map as text, by key. */
export function textsOf(node: Node | undefined): [key: string, text: string][] {
  return node?.kind === "map" ? [...node.entries.keys()].map((key) => [key, textAt(node, key) ?? ""]) : [];
}

export function isOn(node: Node, ...keys: string[]): boolean {
  return textAt(node, ...keys) === "true";
}

export function nameOf(node: Node): string {
  return textAt(node, "metadata", "name") ?? "";
}

/** Returns a kind with its group, such as `HelmRelease.helm.toolkit.fluxcd.io`, or `Secret` for one that has none. */
export function groupKindOf(node: Node): string {
  const [group, version] = (textAt(node, "apiVersion") ?? "").split("/");
  return `${textAt(node, "kind")}${version ? `.${group}` : ""}`;
}

export const HELM_CHART = "HelmChart.helm.cattle.io";
export const HELM_CHART_CONFIG = "HelmChartConfig.helm.cattle.io";
export const HELM_RELEASE = "HelmRelease.helm.toolkit.fluxcd.io";
export const FLUX_KUSTOMIZATION = "Kustomization.kustomize.toolkit.fluxcd.io";
export const FLUX_SOURCE_GROUP = "source.toolkit.fluxcd.io";

/** Tells whether an object names a chart or a path, whose objects take its place. */
export function namesMore(node: Node): boolean {
  return [HELM_CHART, HELM_RELEASE, FLUX_KUSTOMIZATION].includes(groupKindOf(node));
}

/** Tells whether an object is only there for rendering. */
export function isForRendering(node: Node): boolean {
  const kind = groupKindOf(node);
  return namesMore(node) || kind === HELM_CHART_CONFIG || kind.endsWith(`Repository.${FLUX_SOURCE_GROUP}`);
}
