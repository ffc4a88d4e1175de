import type { NetworkPolicySpec } from "kubernetes-types/networking/v1";

/** Isolates all pods of its namespace for ingress, unless the spec says otherwise. */
export function networkPolicy(name: string, spec: Partial<NetworkPolicySpec> = {}, namespace = "default") {
  const metadata = { name, namespace };
  return { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata, spec: { podSelector: {}, ...spec } };
}

export function namespaceObject(name: string, labels?: Record<string, string>) {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } };
}

export const app = (name: string) => ({ matchLabels: { app: name } });
