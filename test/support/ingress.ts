/** An Ingress that sends one host and path prefix to port 80 of a Service. */
export function ingress(name: string, host: string, { to = name, path = "/", annotations = {}, ...spec } = {}) {
  const backend = { service: { name: to, port: { number: 80 } } };
  return {
    apiVersion: "networking.k8s.io/v1",
    kind: "Ingress",
    metadata: { name, annotations },
    spec: { rules: [{ host, http: { paths: [{ path, pathType: "Prefix", backend }] } }], ...spec },
  };
}
