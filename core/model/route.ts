import type { ObjectRef, Source } from "./manifest";

/** FrontDoorSettings say how a node serves Ingresses, HTTPRoutes, GRPCRoutes and IngressRoutes. */
export interface FrontDoorSettings {
  mode: "on" | "off";
  /** Any image will do that has `traefik` on its PATH. */
  image: string;
  httpPort: number;
  httpsPort: number;
  /** Routes of these classes, Gateways and entry points are served too, beside those of the ordinary ones. */
  classes: string[];
  /** With this address, a host that names no issuer gets its certificate from `acmeServer`. */
  acmeEmail?: string;
  acmeServer: string;
  /** The node has had these Gateways, by full name. Removing one must not put its routes on the public ports. */
  knownGateways?: string[];
  /** This says why the node asks no authority, whatever its issuers are. */
  whyNoAcme?: string;
}

export const DEFAULT_FRONT_DOOR_SETTINGS: FrontDoorSettings = {
  mode: "on",
  image: "traefik:v3.7.1",
  httpPort: 80,
  httpsPort: 443,
  classes: [],
  acmeServer: "https://acme-v02.api.letsencrypt.org/directory",
};

/** FrontDoorSetup is how a node would run its front door. It is not used while the node has no route. */
export interface FrontDoorSetup {
  settings: FrontDoorSettings;
  /** Says why no route is served here, and what to do. */
  whyOff(): string | undefined;
  /** Where Services are only names, the proxy takes its ports as hostPorts. */
  hasServiceAddresses(): boolean;
}

/** This names the front door's system part, and each of its objects. */
export const FRONT_DOOR = "front-door";
export const PROXY_CONTAINER = "traefik";

export const ROUTE_KINDS: readonly string[] = ["Ingress", "HTTPRoute", "GRPCRoute", "IngressRoute"];

/** A RouteConflict is a route that asks for the host and path of another app, or of another namespace of its own. */
export interface RouteConflict {
  owner: ObjectRef;
  message: string;
}

/** A CertificateView tells of the certificate that a host is served with. */
export interface CertificateView {
  /** `issuer` means a `ca` or `selfSigned` issuer, and `none` the front door's own certificate, which no client trusts. */
  source: "secret" | "acme" | "issuer" | "none";
  expiresAt?: number;
  /** This says why the host has no good certificate, in the authority's words if it has refused one. */
  problem?: string;
}

/** A RouteView is one host and path of a route, as `status --routes` shows it. */
export interface RouteView {
  owner: ObjectRef;
  app?: string;
  /** The host is `*` in the URL of a route that takes every host. */
  url: string;
  /**
   * A `Failed` route answers 503 or not at all, and one whose pods are `NotListening` answers 502. One that is `NotServed`
   * is kept off the front door on purpose.
   */
  state: "Ready" | "NoReadyPods" | "NotListening" | "Failed" | "NotServed";
  backends: { service: string; ready: number; notReady: number }[];
  /** It is absent for a route that has no HTTPS. */
  certificate?: CertificateView;
  /** These say why the URL has no answer, or only an error. */
  problems: string[];
}

/** Tells whether a pod is one of the front door's. */
export function isProxy({ source }: { source: Source }): boolean {
  return source.kind === "system" && source.origin === FRONT_DOOR;
}
