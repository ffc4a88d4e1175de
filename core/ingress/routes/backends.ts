import { isIP } from "node:net";
import type { ServicePort } from "kubernetes-types/core/v1";
import { quoted } from "../../manifests/diagnostics";
import { objectLabel } from "../../manifests/kinds";
import type { Service } from "../../model/manifest";
import type { ObjectName } from "../../model/pod";
import type { TraefikReference } from "../../model/route-objects";
import { protocolOf } from "../../model/service";
import { type Backend, POOL_SETTINGS } from "../plan";
import { checkKnownFields, type RouteContext } from "./draft";
import { boolean, choice, duration, header, headerValue, integer, isEmpty, listOf, struct, text } from "./fields";
import { need, needReferenced, pemIn } from "./lookup";
import { hostName } from "./match";
import { NO_ANSWER, type Parts } from "./parts";
import { closeRoute } from "./problem";

type Scheme = Backend["scheme"];

/** A Target is a port of a Service, and how a route wants to talk to it. */
export interface Target {
  service: ObjectName;
  /** This is a port's number or name. It may be absent if the Service has only one. */
  port: number | string | undefined;
  scheme?: Scheme;
  /** This is the scheme for a port that has no `appProtocol`. By default, port 443 and `https` mean HTTPS. */
  defaultScheme?: Scheme;
  /** These are fields of Traefik's `loadBalancer`. */
  options?: object;
  transport?: Transport;
}

/** A Transport holds fields of Traefik's `serversTransport`. Its identity stands for them in a key, as they may be secret. */
export interface Transport {
  fields: { forwardingTimeouts?: object; [name: string]: unknown };
  identity?: unknown;
}

const APP_PROTOCOLS = new Map<string, Scheme>([
  ["http", "http"],
  ["kubernetes.io/ws", "http"],
  ["https", "https"],
  ["kubernetes.io/wss", "https"],
  ["kubernetes.io/h2c", "h2c"],
  ["h2c", "h2c"],
  ["http2", "h2c"],
  ["grpc", "h2c"],
]);
const PROXY_ITSELF = /^(.*\.)?localhost\.?$|^(127|0)\.[\d.]+$|^\[(::1?|::ffff:.*)\]$/;

const COOKIE = struct({
  name: header,
  secure: boolean,
  httpOnly: boolean,
  sameSite: choice("none", "lax", "strict"),
  maxAge: integer,
  path: headerValue,
  domain: headerValue,
});

const SERVERS_TRANSPORT = struct({
  serverName: text,
  insecureSkipVerify: boolean,
  rootCAsSecrets: listOf(text),
  rootCAs: listOf(struct({ secret: text }, "secret")),
  certificatesSecrets: listOf(text),
  maxIdleConnsPerHost: integer,
  disableHTTP2: boolean,
  peerCertURI: text,
  forwardingTimeouts: struct({
    dialTimeout: duration,
    responseHeaderTimeout: duration,
    idleConnTimeout: duration,
    readIdleTimeout: duration,
    pingTimeout: duration,
  }),
});

/** stickyCookie returns the field of a `loadBalancer` that keeps a client on one pod. */
export function stickyCookie(cookie: unknown, path: string): { sticky: object } {
  return { sticky: { cookie: { path: "/", ...COOKIE(cookie, path) } } };
}

export function schemeNamed(name: unknown, path: string): Scheme {
  return choice("http", "https", "h2c")(name, path) as Scheme;
}

/** outsideUrl parses an address that the proxy is to dial. The proxy's own loopback has its API, and is refused. */
export function outsideUrl(address: string, path: string): URL {
  const url = /^https?:\/\/\S+$/i.test(address) ? URL.parse(address) : null;
  if (!url) return closeRoute(`${path} must be a URL that begins with http:// or https://`);
  return PROXY_ITSELF.test(url.hostname)
    ? closeRoute(`${path} leads to the proxy itself. Name a Service or another host`)
    : url;
}

/** transportNamed reads a ServersTransport object. */
export function transportNamed({ objects }: RouteContext, reference: TraefikReference, namespace: string): Transport {
  const object = needReferenced(objects, "ServersTransport", reference, namespace);
  checkKnownFields(object);
  const label = objectLabel(object.kind, object.metadata);
  const {
    rootCAsSecrets = [],
    rootCAs = [],
    certificatesSecrets = [],
    ...fields
  } = SERVERS_TRANSPORT(object.spec, `the ${label}: spec`);
  const pem = (name: string, ...keys: string[]): string =>
    pemIn(objects, { namespace: object.metadata.namespace, name }, ...keys);
  const authorities = [...rootCAsSecrets, ...rootCAs.map(({ secret = "" }) => secret)].map((name) =>
    pem(name, "tls.ca", "ca.crt"),
  );
  const certificates = certificatesSecrets.map((name) => ({
    certFile: pem(name, "tls.crt"),
    keyFile: pem(name, "tls.key"),
  }));
  return {
    fields: {
      ...fields,
      ...(authorities.length > 0 && { rootCAs: authorities }),
      ...(certificates.length > 0 && { certificates }),
    },
    identity: label,
  };
}

function portOf(service: Service, wanted: Target["port"]): ServicePort {
  const ports = (service.spec?.ports ?? []).filter((port) => protocolOf(port) === "TCP");
  const isWanted = ({ name, port }: ServicePort): boolean => name === wanted || String(port) === String(wanted);
  const found =
    wanted === undefined && ports.length === 1 ? ports[0] : wanted === undefined ? undefined : ports.find(isWanted);
  if (found) return found;
  if (service.spec?.type === "ExternalName" && /^[1-9]\d*$/.test(String(wanted))) return { port: Number(wanted) };
  const label = objectLabel("Service", service.metadata);
  const wayOut = ports.length > 0 ? `Use ${ports.map(({ port }) => port).join(" or ")}` : "Give it one";
  if (wanted === undefined) return closeRoute(`it names no port of the ${label}. ${wayOut}`);
  return closeRoute(`the ${label} has no TCP port ${typeof wanted === "number" ? wanted : quoted(wanted)}. ${wayOut}`);
}

function schemeOf({ scheme, defaultScheme }: Target, { appProtocol = "", name, port }: ServicePort): Scheme {
  const byName = port === 443 || name?.startsWith("https") ? "https" : "http";
  return scheme ?? APP_PROTOCOLS.get(appProtocol.toLowerCase()) ?? defaultScheme ?? byName;
}

function pooled({ fields, identity }: Transport, parts: Parts): { serversTransport?: string } {
  if (isEmpty(fields)) return {};
  const forwardingTimeouts = { ...fields.forwardingTimeouts, ...POOL_SETTINGS.forwardingTimeouts };
  return { serversTransport: parts.transport({ ...POOL_SETTINGS, ...fields, forwardingTimeouts }, identity) };
}

/** serviceFor returns the key of a Traefik service that leads to a Service's pods, or to its `externalName`. */
export function serviceFor({ objects }: RouteContext, parts: Parts, target: Target): string {
  const service = need(objects, "Service", target.service);
  const servicePort = portOf(service, target.port);
  const { port } = servicePort;
  const scheme = schemeOf(target, servicePort);
  const { transport = { fields: {} } } = target;
  const { type, externalName = "" } = service.spec ?? {};
  if (type === "ExternalName") {
    const host = isIP(externalName) === 6 ? `[${externalName}]` : hostName(externalName);
    outsideUrl(`http://${host}:${port}`, `the ${objectLabel("Service", target.service)}`);
    const servers = [{ url: `${scheme}://${host}:${port}` }];
    const loadBalancer = { servers, ...target.options, ...pooled(transport, parts) };
    return parts.service(["external", target.service.namespace, target.service.name], { loadBalancer });
  }
  // No certificate names a pod's address. So only a ServersTransport, which can give another name, has it verified.
  const unverified = scheme === "https" && transport.identity === undefined && { insecureSkipVerify: true };
  const options = {
    ...target.options,
    ...pooled({ ...transport, fields: { ...transport.fields, ...unverified } }, parts),
  };
  return parts.backend({ service: target.service, port, scheme, options });
}

/** weighted returns the key of a service that divides requests among others. */
export function weighted(parts: Parts, shares: { name: string; weight: number }[], sticky?: object): string {
  const services = shares.filter(({ weight }) => weight > 0);
  if (services.length <= 1) return services[0]?.name ?? NO_ANSWER;
  return parts.service(["weighted"], { weighted: { services, ...sticky } });
}

/** withMiddlewares returns the key of a service that passes requests through middlewares on their way to another. */
export function withMiddlewares(parts: Parts, name: string, middlewares: string[]): string {
  if (middlewares.length === 0) return name;
  return parts.service(["filtered"], { weighted: { services: [{ name, weight: 1 }] }, middlewares });
}
