import { shellWord } from "../lib/text";
import type { Obstacle } from "../model/manifest";
import { DNS_LABEL, DNS_SUBDOMAIN } from "./checks/rules";
import { quoted } from "./diagnostics";
import { type Node, nodeAt, textAt } from "./yaml/tree";

/** A controller in a cluster makes a Secret of each of these. The path has its name, where that is not the object's own. */
const SECRET_MAKERS: Record<string, string[]> = {
  SealedSecret: ["spec", "template", "metadata", "name"],
  ExternalSecret: ["spec", "target", "name"],
  InfisicalSecret: ["spec", "managedSecretReference", "secretName"],
  VaultStaticSecret: ["spec", "destination", "name"],
  OnePasswordItem: ["metadata", "name"],
};
/** An app runs the same without objects of these groups. */
const OPTIONAL_GROUPS = /^(monitoring\.coreos\.com|(image|notification)\.toolkit\.fluxcd\.io|.*\.k8s\.io)\//;
const RENDERED_GROUPS = /^(helm\.cattle\.io|(helm|kustomize|source)\.toolkit\.fluxcd\.io)\//;
/** These groups have no other kinds. The first of each is the one that is rendered. */
const KINDS_OF_GROUP = new Map([
  ["helm.cattle.io", ["HelmChart", "HelmChartConfig"]],
  ["helm.toolkit.fluxcd.io", ["HelmRelease"]],
  ["kustomize.toolkit.fluxcd.io", ["Kustomization"]],
]);
const MOST_KEYS = 8;

/** Returns the rendered kind that was meant, if the group does not have the written one. */
export function meantRenderedKind(group: string, written: string): string | undefined {
  const kinds = KINDS_OF_GROUP.get(group);
  return kinds?.includes(written) ? undefined : kinds?.[0];
}

/** whySkipped says why an object of another kind is skipped, and what its app lacks for that. */
export function whySkipped(node: Node, apiVersion: string, kind: string, defaultNamespace: string): Skipped {
  const name = quoted(textAt(node, "metadata", "name") ?? "");
  if (Object.hasOwn(SECRET_MAKERS, kind)) return unopenedSecret(node, kind, defaultNamespace);
  if (RENDERED_GROUPS.test(apiVersion) && /^(HelmChart|HelmRelease|Kustomization)$/.test(kind)) {
    const reason = "it is rendered only from a file, and not from stdin, a URL or a chart";
    return { reason, obstacle: { text: `the ${kind} ${name} is skipped: ${reason}` } };
  }
  if (apiVersion.startsWith("argoproj.io/") && kind === "Application") {
    const reason = "Argo CD needs a cluster. Write its chart as a HelmChart, or sync its path";
    return { reason, obstacle: { text: `the Application ${name} is skipped: ${reason}` } };
  }
  const reason = "it needs a cluster";
  if (kind === "RoleBinding" || kind === "ClusterRoleBinding")
    return { reason, obstacle: { text: "a role is bound for the Kubernetes API, which only a cluster has" } };
  const isOperators =
    /\..*\//.test(apiVersion) && !OPTIONAL_GROUPS.test(apiVersion) && !RENDERED_GROUPS.test(apiVersion);
  return {
    reason,
    obstacle: isOperators ? { text: `the ${kind} ${name} needs its operator, and so a cluster` } : undefined,
  };
}

export interface Skipped {
  reason: string;
  obstacle?: Obstacle;
}

function unopenedSecret(node: Node, kind: string, defaultNamespace: string): Skipped {
  const name = textAt(node, ...(SECRET_MAKERS[kind] ?? [])) ?? textAt(node, "metadata", "name") ?? "";
  const namespace = textAt(node, "metadata", "namespace") ?? defaultNamespace;
  if (!DNS_SUBDOMAIN.test(name) || !DNS_LABEL.test(namespace)) return { reason: "it needs a cluster" };
  const keys = keysOf(node).filter((key) => /^[\w.-]+$/.test(key));
  const listed = [...keys.slice(0, MOST_KEYS), ...(keys.length > MOST_KEYS ? ["..."] : [])].join(", ");
  const content = keys.includes(".dockerconfigjson")
    ? `docker-registry ${name} --from-file=.dockerconfigjson=FILE`
    : `generic ${shellWord(name)} --from-env-file=FILE`;
  const command = `kubectl create secret ${content} -n ${namespace} --dry-run=client -o yaml | podwright sync -`;
  const supply = `Supply the Secret ${namespace}/${name}${listed && ` with ${listed}`}`;
  return {
    reason: `it cannot be opened here. ${supply}, in a file that sops has encrypted, or by: ${command}`,
    obstacle: { text: `the ${kind} cannot be opened here. ${supply}`, unlessSecret: { namespace, name } },
  };
}

function keysOf(node: Node): string[] {
  const [sealed, fetched] = [nodeAt(node, "spec", "encryptedData"), nodeAt(node, "spec", "data")];
  const templated = nodeAt(node, "spec", "target", "template", "data");
  const map = [sealed, templated].find((one) => one?.kind === "map");
  if (map?.kind === "map") return [...map.entries.keys()];
  return fetched?.kind === "list" ? fetched.items.flatMap((item) => textAt(item, "secretKey") ?? []) : [];
}
