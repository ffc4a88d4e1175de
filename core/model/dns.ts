import type { Pod } from "./pod";

export const DEFAULT_DOMAIN = "cluster.local";

export function usesClusterNames({ spec }: Pod): boolean {
  const policy = spec.dnsPolicy || "ClusterFirst";
  return policy === "ClusterFirstWithHostNet" || (policy === "ClusterFirst" && !spec.hostNetwork);
}
