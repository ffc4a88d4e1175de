import type { ServiceSpec } from "kubernetes-types/core/v1";

/** Leads port 80 to port 8080 of the pods labelled `app: NAME`, unless the spec says otherwise. */
export function service(name: string, spec: ServiceSpec = {}) {
  const defaults = { selector: { app: name }, ports: [{ port: 80, targetPort: 8080 }] };
  return { apiVersion: "v1", kind: "Service", metadata: { name }, spec: { ...defaults, ...spec } };
}
