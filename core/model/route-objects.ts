import type { HTTPHeader } from "kubernetes-types/core/v1";
import type { LabelSelector } from "kubernetes-types/meta/v1";
import type { IngressSpec } from "kubernetes-types/networking/v1";
import type { Metadata } from "./pod";

/** A TolerantObject is stored even if it has fields that podwright does not know. */
export interface TolerantObject<Kind extends string, Spec> {
  apiVersion: string;
  kind: Kind;
  metadata: Metadata;
  spec?: Spec;
  /** These are the paths of the fields that were left out, such as `spec.routes[0].midlewares`. */
  unknownFields?: string[];
}

export type Ingress = TolerantObject<"Ingress", IngressSpec>;

export interface ObjectPointer {
  group?: string;
  kind?: string;
  namespace?: string;
  name: string;
}

export interface RouteParent extends ObjectPointer {
  sectionName?: string;
  port?: number;
}

export interface RouteBackend extends ObjectPointer {
  port?: number;
  weight?: number;
  filters?: RouteFilter[];
}

export interface HeaderModifier {
  set?: HTTPHeader[];
  add?: HTTPHeader[];
  remove?: string[];
}

export interface PathModifier {
  type: string;
  replaceFullPath?: string;
  replacePrefixMatch?: string;
}

export interface RouteFilter {
  type: string;
  requestHeaderModifier?: HeaderModifier;
  responseHeaderModifier?: HeaderModifier;
  requestRedirect?: { scheme?: string; hostname?: string; path?: PathModifier; port?: number; statusCode?: number };
  urlRewrite?: { hostname?: string; path?: PathModifier };
  requestMirror?: { backendRef: RouteBackend; percent?: number; fraction?: Record<string, number> };
  cors?: {
    allowOrigins?: string[];
    allowCredentials?: boolean;
    allowMethods?: string[];
    allowHeaders?: string[];
    exposeHeaders?: string[];
    maxAge?: number;
  };
  extensionRef?: ObjectPointer;
}

export interface ValueMatch {
  type?: string;
  name: string;
  value: string;
}

export interface HttpMatch {
  path?: { type?: string; value?: string };
  headers?: ValueMatch[];
  queryParams?: ValueMatch[];
  method?: string;
}

export interface GrpcMatch {
  method?: { type?: string; service?: string; method?: string };
  headers?: ValueMatch[];
}

export interface RouteRule<Match> {
  matches?: Match[];
  filters?: RouteFilter[];
  backendRefs?: RouteBackend[];
  timeouts?: Record<string, string>;
  retry?: unknown;
  sessionPersistence?: unknown;
}

interface RouteSpec<Match> {
  parentRefs?: RouteParent[];
  hostnames?: string[];
  rules?: RouteRule<Match>[];
}

export type HttpRoute = TolerantObject<"HTTPRoute", RouteSpec<HttpMatch>>;
export type GrpcRoute = TolerantObject<"GRPCRoute", RouteSpec<GrpcMatch>>;

export interface GatewayListener {
  name: string;
  hostname?: string;
  port: number;
  protocol: string;
  tls?: { mode?: string; certificateRefs?: ObjectPointer[]; frontendValidation?: unknown };
  allowedRoutes?: { namespaces?: { from?: string; selector?: LabelSelector }; kinds?: Record<string, string>[] };
}

export type Gateway = TolerantObject<
  "Gateway",
  { gatewayClassName?: string; listeners?: GatewayListener[]; tls?: unknown }
>;

export type ReferenceGrant = TolerantObject<
  "ReferenceGrant",
  { from: Partial<ObjectPointer>[]; to: Partial<ObjectPointer>[] }
>;

export interface TraefikReference {
  name: string;
  namespace?: string;
}

export interface TraefikBackend extends TraefikReference {
  kind?: string;
  port?: number | string;
  scheme?: string;
  weight?: number;
  sticky?: unknown;
  strategy?: string;
  passHostHeader?: boolean;
  responseForwarding?: unknown;
  serversTransport?: string;
  middlewares?: TraefikReference[];
  healthCheck?: unknown;
  passiveHealthCheck?: unknown;
}

export interface TraefikRoute {
  match: string;
  priority?: number;
  syntax?: string;
  services?: TraefikBackend[];
  middlewares?: TraefikReference[];
}

export type IngressRoute = TolerantObject<
  "IngressRoute",
  {
    entryPoints?: string[];
    ingressClassName?: string;
    parentRefs?: TraefikReference[];
    routes: TraefikRoute[];
    tls?: {
      secretName?: string;
      certResolver?: string;
      domains?: { main?: string; sans?: string[] }[];
      options?: TraefikReference;
    };
  }
>;

export type Middleware = TolerantObject<"Middleware", unknown>;
export type ServersTransport = TolerantObject<"ServersTransport", unknown>;
export type TlsOption = TolerantObject<"TLSOption", unknown>;
/** This is Envoy Gateway's guard. It is read only so that the routes that it guards can be closed. */
export type SecurityPolicy = TolerantObject<"SecurityPolicy", unknown>;

export type Route = Ingress | HttpRoute | GrpcRoute | IngressRoute;
export type RoutingObject =
  Route | Gateway | ReferenceGrant | Middleware | ServersTransport | TlsOption | SecurityPolicy;
