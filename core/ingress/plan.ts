import type { ObjectRef } from "../model/manifest";
import type { ObjectName } from "../model/pod";
import type { DeclaredObjects } from "../sources/catalog";

/** RouteObjects is what the front door is planned from. */
export type RouteObjects = DeclaredObjects;

/** These are the proxy's entry points, and the ports in its pod. Only the first two are open to other hosts. */
export const ENTRY_POINTS = { web: 8000, websecure: 8443, internal: 8080 } as const;

/** Every pool of connections to pods has these settings. Idle connections close soon, so they do not hold up a drain. */
export const POOL_SETTINGS = { maxIdleConnsPerHost: 200, forwardingTimeouts: { idleConnTimeout: "500ms" } } as const;

/** DynamicConfig is Traefik's dynamic configuration, or a part of it. */
export interface DynamicConfig {
  http?: Partial<Record<"routers" | "middlewares" | "services" | "serversTransports", Record<string, object>>>;
  tls?: { certificates?: object[]; stores?: Record<string, object>; options?: Record<string, object> };
}

/** A Backend is a Traefik service whose servers are the ready pods behind one port of a Service. */
export interface Backend {
  service: ObjectName;
  /** This is the `port` of one of the Service's ports. */
  port: number;
  scheme: "http" | "https" | "h2c";
  /** These are the other fields of Traefik's `loadBalancer`, such as `sticky` and `serversTransport`. */
  options: object;
}

/** A PlannedRoute is one host and path of an object. */
export interface PlannedRoute {
  owner: ObjectRef;
  app?: string;
  /** It may be a wildcard such as `*.example.com`. It is absent for a route that takes every host. */
  host?: string;
  path: string;
  /** The route is meant to be reached by HTTPS. */
  secure: boolean;
  /** These are keys of the plan's `routers`, without their twins. The list is empty for a route that is not served. */
  routers: string[];
  /** These are keys of the plan's `backends`. */
  backends: string[];
  /** This says why the route is not served or answers 503, and what to do. A route that is served then fails a sync. */
  problem?: string;
}

/** A TlsRequest is an object's wish that some hosts have a certificate. */
export interface TlsRequest {
  owner: ObjectRef;
  app?: string;
  hosts: string[];
  /** The certificate is in this Secret, or cert-manager would put it there. */
  secret?: ObjectName;
  /** These are the annotations of the Ingress or Gateway, which may name an issuer. */
  annotations: Record<string, string>;
  /** An IngressRoute or an annotation names this resolver of Traefik's. */
  certResolver?: string;
}

/** A RoutePlan is all that follows from the objects alone. Pods' addresses and certificates are added to it. */
export interface RoutePlan {
  routes: PlannedRoute[];
  /** It refers to `backends` by their keys, and has no servers of pods and no certificates. */
  config: DynamicConfig;
  backends: Record<string, Backend>;
  tls: TlsRequest[];
  /** These tell of what is served otherwise than it is written. */
  notes: { owner: ObjectRef; message: string }[];
}
