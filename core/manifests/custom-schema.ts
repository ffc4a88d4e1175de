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
  SecurityPolicy: resource("any"),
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
  ServersTransport: resource("any"),
  TLSOption: resource("any"),
};

/** fieldsOf gives one type to each of several fields. */
function fieldsOf(type: string, names: string): Record<string, string> {
  return Object.fromEntries(names.split(" ").map((name) => [name, type]));
}

const CERT_MANAGER = {
  Issuer: resource("IssuerSpec"),
  ClusterIssuer: resource("IssuerSpec"),
  IssuerSpec: struct({ acme: "AcmeIssuer", ca: "CaIssuer", ...fieldsOf("any", "selfSigned vault venafi") }),
  CaIssuer: struct(
    { secretName: "string", ...fieldsOf("any", "crlDistributionPoints ocspServers issuingCertificateURLs") },
    "secretName",
  ),
  AcmeIssuer: struct(
    {
      ...fieldsOf("string", "server email preferredChain profile"),
      ...fieldsOf("boolean", "skipTLSVerify disableAccountKeyGeneration enableDurationFeature"),
      caBundle: "base64",
      privateKeySecretRef: "SecretKey",
      externalAccountBinding: "AcmeAccountBinding",
      solvers: "[]AcmeSolver",
    },
    "server",
  ),
  SecretKey: struct({ name: "string", key: "string" }, "name"),
  AcmeAccountBinding: struct(
    { keyID: "string", keySecretRef: "SecretKey", keyAlgorithm: "string" },
    "keyID",
    "keySecretRef",
  ),
  AcmeSolver: struct({ selector: "SolverSelector", http01: "any", dns01: "DnsSolver" }),
  SolverSelector: struct({ dnsNames: "[]string", dnsZones: "[]string", matchLabels: "{}string" }),
  DnsSolver: struct({
    cnameStrategy: "string",
    cloudflare: "CloudflareSolver",
    route53: "Route53Solver",
    digitalocean: "DigitalOceanSolver",
    cloudDNS: "CloudDnsSolver",
    azureDNS: "AzureDnsSolver",
    rfc2136: "Rfc2136Solver",
    acmeDNS: "AcmeDnsSolver",
    ...fieldsOf("any", "akamai webhook"),
  }),
  CloudflareSolver: struct({ email: "string", ...fieldsOf("SecretKey", "apiKeySecretRef apiTokenSecretRef") }),
  Route53Solver: struct({
    ...fieldsOf("string", "region hostedZoneID role accessKeyID"),
    ...fieldsOf("SecretKey", "accessKeyIDSecretRef secretAccessKeySecretRef"),
    auth: "any",
  }),
  DigitalOceanSolver: struct({ tokenSecretRef: "SecretKey" }),
  CloudDnsSolver: struct({ project: "string", hostedZoneName: "string", serviceAccountSecretRef: "SecretKey" }),
  AzureDnsSolver: struct({
    ...fieldsOf("string", "clientID subscriptionID tenantID resourceGroupName hostedZoneName environment zoneType"),
    clientSecretSecretRef: "SecretKey",
    managedIdentity: "any",
  }),
  Rfc2136Solver: struct({
    ...fieldsOf("string", "nameserver tsigKeyName tsigAlgorithm protocol"),
    tsigSecretSecretRef: "SecretKey",
  }),
  AcmeDnsSolver: struct({ host: "string", accountSecretRef: "SecretKey" }),
  Certificate: resource("CertificateSpec"),
  CertificateSpec: struct(
    {
      ...fieldsOf("string", "secretName commonName"),
      issuerRef: "IssuerRef",
      dnsNames: "[]string",
      ...fieldsOf("any", "duration renewBefore renewBeforePercentage renewal revisionHistoryLimit secretTemplate"),
      ...fieldsOf("any", "subject literalSubject ipAddresses uris emailAddresses otherNames nameConstraints isCA"),
      ...fieldsOf("any", "usages encodeUsagesInRequest privateKey signatureAlgorithm additionalOutputFormats"),
      // A keystore's password may be written here, and must not be stored in the clear.
      keystores: "dropped",
    },
    "secretName",
    "issuerRef",
  ),
  IssuerRef: struct(fieldsOf("string", "name kind group"), "name"),
};

/** CUSTOM_STRUCTS describe the custom resources that are read. Kubernetes' OpenAPI document has none of them. */
export const CUSTOM_STRUCTS: Record<string, StructType> = { ...GATEWAY_API, ...TRAEFIK, ...CERT_MANAGER };
