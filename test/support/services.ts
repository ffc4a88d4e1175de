import type { ServiceSpec } from "kubernetes-types/core/v1";
import type { EndpointSlice } from "kubernetes-types/discovery/v1";

/** Leads port 80 to port 8080 of the pods labelled `app: NAME`, unless the spec says otherwise. */
export function service(name: string, spec: ServiceSpec = {}) {
  const defaults = { selector: { app: name }, ports: [{ port: 80, targetPort: 8080 }] };
  return { apiVersion: "v1", kind: "Service", metadata: { name }, spec: { ...defaults, ...spec } };
}

/** Gives the Service `name` these addresses, with port 8080 unless `more` says otherwise. */
export function endpointSlice(name: string, addresses: string[], more: Partial<EndpointSlice> = {}) {
  return {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { name: `${name}-1`, labels: { "kubernetes.io/service-name": name } },
    addressType: "IPv4",
    ports: [{ port: 8080 }],
    endpoints: addresses.map((address) => ({ addresses: [address] })),
    ...more,
  };
}

/** Stands for a catalog with these objects, in the namespace `default` unless they name another. */
export function objectsOf(...objects) {
  const placed = objects.map((one) => ({ ...one, metadata: { namespace: "default", ...one.metadata } }));
  return { all: (kind) => placed.filter((one) => one.kind === kind) };
}
