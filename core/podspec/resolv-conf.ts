import type { SandboxConfig } from "../model/container-config";
import { DEFAULT_DOMAIN, nameServersIn, resolverSettings, usesClusterNames } from "../model/dns";
import type { NodeFacts } from "../model/node";
import type { Pod } from "../model/pod";

type ClusterNames = Pick<NodeFacts, "clusterDNS" | "clusterDomain">;

// Resolvers ignore name servers and search domains beyond these counts.
const MAX_NAMESERVERS = 3;
const MAX_SEARCHES = 32;

/** Tells whether podwright writes the pod's resolv.conf. Otherwise the pod keeps the engine's. */
export function hasOwnResolver(pod: Pod, cluster: ClusterNames = {}): boolean {
  if (clusterServers(pod, cluster).length > 0) return true;
  const { dnsPolicy, dnsConfig } = pod.spec;
  const { nameservers = [], searches = [], options = [] } = dnsConfig ?? {};
  return dnsPolicy === "None" || nameservers.length + searches.length + options.length > 0;
}

/** Tells whether the pod's `dnsConfig` adds to the engine's settings, which may come from `dockerd --dns`. */
export function extendsEngineResolver(pod: Pod, cluster: ClusterNames): boolean {
  return hasOwnResolver(pod) && pod.spec.dnsPolicy !== "None" && clusterServers(pod, cluster).length === 0;
}

/**
 * Returns the pod's resolver: its `dnsConfig` on top of the cluster's settings or the node's. The node's settings
 * come from the first of `nodeFiles` that names a server that the pod can reach.
 */
export function resolverOf(
  pod: Pod,
  nodeFiles: string[],
  cluster: ClusterNames = {},
): NonNullable<SandboxConfig["dns"]> {
  const { spec, metadata } = pod;
  const reachable = (file: string): string[] =>
    nameServersIn(file).filter((address) => spec.hostNetwork || !/^(127\.|::1$)/.test(address));
  const base =
    spec.dnsPolicy === "None" ? "" : (nodeFiles.find((file) => reachable(file).length > 0) ?? nodeFiles[0] ?? "");
  const own = spec.dnsConfig ?? {};

  const servers = clusterServers(pod, cluster);
  const domain = cluster.clusterDomain ?? DEFAULT_DOMAIN;
  const start =
    servers.length > 0
      ? { servers, searches: [`${metadata.namespace}.svc.${domain}`, `svc.${domain}`, domain], options: ["ndots:5"] }
      : { servers: reachable(base), searches: [], options: resolverSettings(base, "options").flat() };

  const nameservers = [...new Set([...start.servers, ...(own.nameservers ?? [])])].slice(0, MAX_NAMESERVERS);
  const inherited = (resolverSettings(base, "search").at(-1) ?? resolverSettings(base, "domain").at(-1) ?? []).filter(
    (search) => search !== ".",
  );
  const searches = [...new Set([...start.searches, ...inherited, ...(own.searches ?? [])])].slice(0, MAX_SEARCHES);
  const options = new Map(start.options.map((word) => [word.split(":")[0], word]));
  for (const { name = "", value } of own.options ?? []) options.set(name, value ? `${name}:${value}` : name);
  return { servers: nameservers, searches, options: [...options.values()] };
}

export function resolverFile(pod: Pod, nodeFiles: string[], cluster: ClusterNames = {}): string {
  const { servers, searches, options } = resolverOf(pod, nodeFiles, cluster);
  const line = (keyword: string, words: string[]): string =>
    words.length > 0 ? `${keyword} ${words.join(" ")}\n` : "";
  return [
    line("search", searches),
    ...servers.map((address) => line("nameserver", [address])),
    line("options", options),
  ].join("");
}

/** Returns the cluster's name servers for this pod. If there are none, ClusterFirst falls back to Default. */
function clusterServers(pod: Pod, { clusterDNS = [] }: ClusterNames): string[] {
  return usesClusterNames(pod) ? clusterDNS : [];
}
