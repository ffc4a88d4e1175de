import type { StructType } from "./struct-type";

function struct(fields: Record<string, string>, ...required: string[]): StructType {
  return { fields, required };
}

function resource(spec: string): StructType {
  return struct({ apiVersion: "string", kind: "string", metadata: "ObjectMeta", spec, status: "dropped" }, "spec");
}

const REFERENCE = { group: "string", kind: "string", namespace: "string", name: "string" };
const ROUTE_SPEC = { parentRefs: "[]RouteParent", hostnames: "[]string", useDefaultGateways: "string" };
const RULE = { name: "string", filters: "[]RouteFilter", backendRefs: "[]RouteBackend", sessionPersistence: "any" };

const GATEWAY_API = {
  HTTPRoute: resource("HTTPRouteSpec"),
  HTTPRouteSpec: struct({ ...ROUTE_SPEC, rules: "[]HTTPRouteRule" }),
  HTTPRouteRule: struct({ ...RULE, matches: "[]HTTPRouteMatch", timeouts: "{}string", retry: "any" }),
  HTTPRouteMatch: struct({ path: "PathMatch", headers: "[]ValueMatch", queryParams: "[]ValueMatch", method: "string" }),
  GRPCRoute: resource("GRPCRouteSpec"),
  GRPCRouteSpec: struct({ ...ROUTE_SPEC, rules: "[]GRPCRouteRule" }),
  GRPCRouteRule: struct({ ...RULE, matches: "[]GRPCRouteMatch" }),
  GRPCRouteMatch: struct({ method: "MethodMatch", headers: "[]ValueMatch" }),
  PathMatch: struct({ type: "string", value: "string" }),
  ValueMatch: struct({ type: "string", name: "string", value: "string" }, "name", "value"),
  MethodMatch: struct({ type: "string", service: "string", method: "string" }),
  RouteParent: struct({ ...REFERENCE, sectionName: "string", port: "int32" }, "name"),
  RouteBackend: struct({ ...REFERENCE, port: "int32", weight: "int32", filters: "[]RouteFilter" }, "name"),
  RouteFilter: struct(
    {
      type: "string",
      requestHeaderModifier: "HeaderModifier",
      responseHeaderModifier: "HeaderModifier",
      requestRedirect: "RequestRedirect",
      urlRewrite: "URLRewrite",
      requestMirror: "RequestMirror",
      cors: "CORSFilter",
      extensionRef: "ObjectPointer",
      externalAuth: "any",
    },
    "type",
  ),
  HeaderModifier: struct({ set: "[]HTTPHeader", add: "[]HTTPHeader", remove: "[]string" }),
  RequestRedirect: struct({
    scheme: "string",
    hostname: "string",
    path: "PathModifier",
    port: "int32",
    statusCode: "int32",
  }),
  URLRewrite: struct({ hostname: "string", path: "PathModifier" }),
  PathModifier: struct({ type: "string", replaceFullPath: "string", replacePrefixMatch: "string" }, "type"),
  RequestMirror: struct({ backendRef: "RouteBackend", percent: "int32", fraction: "{}int32" }, "backendRef"),
  CORSFilter: struct({
    allowOrigins: "[]string",
    allowCredentials: "boolean",
    allowMethods: "[]string",
    allowHeaders: "[]string",
    exposeHeaders: "[]string",
    maxAge: "int32",
  }),
  ObjectPointer: struct(REFERENCE, "name"),
  Gateway: resource("GatewaySpec"),
  GatewaySpec: struct({
    gatewayClassName: "string",
    listeners: "[]GatewayListener",
    addresses: "any",
    infrastructure: "any",
    allowedListeners: "any",
    defaultScope: "string",
    backendTLS: "any",
    tls: "any",
  }),
  GatewayListener: struct(
    {
      name: "string",
      hostname: "string",
      port: "int32",
      protocol: "string",
      tls: "ListenerTLS",
      allowedRoutes: "AllowedRoutes",
    },
    "name",
    "port",
    "protocol",
  ),
  ListenerTLS: struct({
    mode: "string",
    certificateRefs: "[]ObjectPointer",
    options: "{}string",
    frontendValidation: "any",
  }),
  AllowedRoutes: struct({ namespaces: "RouteNamespaces", kinds: "[]{}string" }),
  RouteNamespaces: struct({ from: "string", selector: "LabelSelector" }),
  ReferenceGrant: resource("ReferenceGrantSpec"),
  ReferenceGrantSpec: struct({ from: "[]GrantParty", to: "[]GrantParty" }, "from", "to"),
  GrantParty: struct(REFERENCE, "kind"),
};

const TRAEFIK = {
  IngressRoute: resource("IngressRouteSpec"),
  IngressRouteSpec: struct(
    {
      entryPoints: "[]string",
      ingressClassName: "string",
      parentRefs: "[]TraefikReference",
      routes: "[]TraefikRoute",
      tls: "TraefikTLS",
    },
    "routes",
  ),
  TraefikRoute: struct(
    {
      kind: "string",
      match: "string",
      priority: "int64",
      syntax: "string",
      services: "[]TraefikBackend",
      middlewares: "[]TraefikReference",
      observability: "any",
    },
    "match",
  ),
  TraefikBackend: struct(
    {
      kind: "string",
      namespace: "string",
      name: "string",
      port: "intOrString",
      scheme: "string",
      weight: "int32",
      sticky: "any",
      strategy: "string",
      passHostHeader: "boolean",
      responseForwarding: "any",
      serversTransport: "string",
      middlewares: "[]TraefikReference",
      healthCheck: "any",
      passiveHealthCheck: "any",
      nativeLB: "boolean",
      nodePortLB: "boolean",
    },
    "name",
  ),
  TraefikReference: struct({ name: "string", namespace: "string" }, "name"),
  TraefikTLS: struct({
    secretName: "string",
    certResolver: "string",
    domains: "[]TraefikDomain",
    options: "TraefikReference",
    store: "TraefikReference",
  }),
  TraefikDomain: struct({ main: "string", sans: "[]string" }),
  // The front door checks a Middleware's fields, so that one with a mistake closes its routes and fails no file.
  Middleware: resource("any"),
};

const CERT_MANAGER = { Issuer: resource("any"), ClusterIssuer: resource("any"), Certificate: resource("any") };

/** CUSTOM_STRUCTS describe the custom resources that are read. Kubernetes' OpenAPI document has none of them. */
export const CUSTOM_STRUCTS: Record<string, StructType> = { ...GATEWAY_API, ...TRAEFIK, ...CERT_MANAGER };
