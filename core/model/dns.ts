import type { Pod } from "./pod";

export const DEFAULT_DOMAIN = "cluster.local";
export const DNS_PORT = 53;
/** The name server's Service and Deployment have this name, as in a cluster. */
export const KUBE_DNS = { namespace: "kube-system", name: "kube-dns" } as const;

export interface DnsSettings {
  /** Pods get these name servers in place of podwright's own. With an empty list they keep the engine's. */
  clusterDNS?: string[];
  clusterDomain: string;
}

export const DEFAULT_DNS_SETTINGS: DnsSettings = { clusterDomain: DEFAULT_DOMAIN };

export function usesClusterNames({ spec }: Pod): boolean {
  const policy = spec.dnsPolicy || "ClusterFirst";
  return policy === "ClusterFirstWithHostNet" || (policy === "ClusterFirst" && !spec.hostNetwork);
}

/** Returns the words after `keyword` on each line of a resolv.conf that begins with it. */
export function resolverSettings(file: string, keyword: string): string[][] {
  return file
    .split("\n")
    .map((line) =>
      line
        .replace(/[#;].*/, "")
        .trim()
        .split(/\s+/),
    )
    .filter(([first]) => first === keyword)
    .map((words) => words.slice(1));
}

export function nameServersIn(file: string): string[] {
  return resolverSettings(file, "nameserver").flatMap((words) => words.slice(0, 1));
}
