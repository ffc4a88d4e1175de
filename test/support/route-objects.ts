// These build the objects that the tests of routes sync or plan.

const API_VERSIONS = {
  Ingress: "networking.k8s.io/v1",
  HTTPRoute: "gateway.networking.k8s.io/v1",
  GRPCRoute: "gateway.networking.k8s.io/v1",
  Gateway: "gateway.networking.k8s.io/v1",
  ReferenceGrant: "gateway.networking.k8s.io/v1beta1",
  SecurityPolicy: "gateway.envoyproxy.io/v1alpha1",
  IngressRoute: "traefik.io/v1alpha1",
  Middleware: "traefik.io/v1alpha1",
  ServersTransport: "traefik.io/v1alpha1",
  TLSOption: "traefik.io/v1alpha1",
};

/** The name may be `NAMESPACE/NAME`. */
export function resource(kind, fullName, spec, annotations = undefined) {
  const [name, namespace] = fullName.split("/").reverse();
  return { apiVersion: API_VERSIONS[kind] ?? "v1", kind, metadata: { name, namespace, annotations }, spec };
}

export function backend(name, port: number | string = 80) {
  return { service: { name, port: typeof port === "number" ? { number: port } : { name: port } } };
}

/** Each path is `[host, path, service, pathType, port]`. */
export function ingress(name, paths, annotations = undefined, spec = {}) {
  const rules = paths.map(([host, path, service, pathType = "Prefix", port]) => ({
    host,
    http: { paths: [{ path, pathType, backend: backend(service, port) }] },
  }));
  return resource("Ingress", name, { rules, ...spec }, annotations);
}

const withPrefix = (prefix) => (annotations) =>
  Object.fromEntries(
    Object.entries(annotations).map(([name, value]) => [`${prefix}.ingress.kubernetes.io/${name}`, value]),
  );

export const nginx = withPrefix("nginx");
export const traefik = withPrefix("traefik");

/** A rule's `to` is short for one backend on port 80. */
export function httpRoute(name, hostnames, rules, parentRefs: object[] = [{ name: "front" }], kind = "HTTPRoute") {
  const written = rules.map(({ to, ...rule }) => ({ ...(to && { backendRefs: [{ name: to, port: 80 }] }), ...rule }));
  return resource(kind, name, { parentRefs, hostnames, rules: written });
}

export const prefix = (value) => ({ path: { type: "PathPrefix", value } });
export const exact = (value) => ({ path: { type: "Exact", value } });

/** A route's `to` is short for one Service on port 80, and `through` for the names of its Middlewares. */
export function ingressRoute(name, routes, spec = {}) {
  const written = routes.map(({ to, through, ...route }) => ({
    ...(to && { services: [{ name: to, port: 80 }] }),
    middlewares: through?.map((name) => ({ name })),
    ...route,
  }));
  return resource("IngressRoute", name, { routes: written, ...spec });
}

export function middleware(name, spec) {
  return resource("Middleware", name, spec);
}

/** This is the user `ann` with the password `secret`. */
export const PASSWORD_FILE = "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n";
