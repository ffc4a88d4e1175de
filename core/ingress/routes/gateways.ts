import { matchesLabels } from "../../admission/node-selector";
import { isObject } from "../../lib/json";
import { printable, shellWord } from "../../lib/text";
import { quoted } from "../../manifests/diagnostics";
import { objectLabel } from "../../manifests/kinds";
import type { ObjectRef } from "../../model/manifest";
import { NAMESPACE_NAME_LABEL } from "../../model/network-policy";
import { fullName, type Metadata } from "../../model/pod";
import type {
  Gateway,
  GatewayListener,
  GrpcRoute,
  HttpRoute,
  RouteParent,
  SecurityPolicy,
} from "../../model/route-objects";
import type { RouteObjects } from "../plan";
import { entryPointNamed, notPublic, soundsPrivate } from "./classes";
import { BOTH_ENTRY_POINTS, checkKnownFields, type EntryPoint, type RouteContext } from "./draft";
import { find } from "./lookup";
import { coversHost } from "./match";
import { closeRoute } from "./problem";

type GatewayRoute = HttpRoute | GrpcRoute;

/** An Attachment puts one host of a route on one entry point. */
export interface Attachment {
  host: string | undefined;
  entryPoint: EntryPoint;
  /** These are absent if the Gateway is not among the objects. */
  gateway?: Gateway;
  listener?: GatewayListener;
}

/** Refusal says why a route does not attach to one of its parents. */
type Refusal = string;

/** Gateways behind a load balancer often listen on these ports in place of 80 and 443. */
const PORTS: Record<EntryPoint, number[]> = { web: [80, 8000, 8080], websecure: [443, 8443] };
const PROTOCOLS = new Map<string, EntryPoint>([
  ["HTTP", "web"],
  ["HTTPS", "websecure"],
]);

/** isGranted tells whether an object may refer to another. Across namespaces, that takes a ReferenceGrant. */
export function isGranted(objects: RouteObjects, from: ObjectRef, to: ObjectRef): boolean {
  if (from.namespace === to.namespace) return true;
  return objects
    .all("ReferenceGrant")
    .some(
      ({ metadata, spec, unknownFields }) =>
        metadata.namespace === to.namespace &&
        !unknownFields &&
        spec?.from?.some(({ kind, namespace }) => kind === from.kind && namespace === from.namespace) &&
        spec.to.some(({ kind, name }) => kind === to.kind && (!name || name === to.name)),
    );
}

function hostsOn({ spec }: GatewayRoute, listenerHost?: string): (string | undefined)[] {
  const outer = listenerHost?.toLowerCase() || undefined;
  if (!spec?.hostnames?.length) return [outer];
  return spec.hostnames.flatMap((written) => {
    const host = written.toLowerCase();
    if (coversHost(outer, host)) return [host];
    return coversHost(host, outer) ? [outer] : [];
  });
}

function entryPointAt(port: number, { settings }: RouteContext): EntryPoint | undefined {
  if (port === settings.httpPort) return "web";
  return port === settings.httpsPort ? "websecure" : BOTH_ENTRY_POINTS.find((one) => PORTS[one].includes(port));
}

function allowsNamespace(
  { allowedRoutes }: GatewayListener,
  gateway: Gateway,
  { objects, owner }: RouteContext,
): boolean {
  const { from = "Same", selector = {} } = allowedRoutes?.namespaces ?? {};
  if (from !== "Selector") return from === "All" || (from === "Same" && owner.namespace === gateway.metadata.namespace);
  const declared = find(objects, "Namespace", { namespace: "", name: owner.namespace });
  return matchesLabels(selector, {
    ...declared?.metadata.labels,
    [NAMESPACE_NAME_LABEL]: owner.namespace,
  });
}

function attachToListener(
  route: GatewayRoute,
  gateway: Gateway,
  listener: GatewayListener,
  context: RouteContext,
): Attachment[] | Refusal {
  const { name, port, protocol, hostname, allowedRoutes: { kinds = [] } = {} } = listener;
  const label = `the listener ${quoted(name)} of the ${objectLabel("Gateway", gateway.metadata)}`;
  const entryPoint = PROTOCOLS.get(protocol);
  if (!entryPoint || (kinds.length > 0 && !kinds.some(({ kind }) => kind === route.kind))) {
    return `${label} takes no ${route.kind}. Name another listener`;
  }
  const isOrdinary = entryPointAt(port, context) !== undefined && !soundsPrivate(name, context.settings);
  if (!isOrdinary && !context.settings.classes.includes(name)) return notPublic(`listener on port ${port}`, name);
  if (!allowsNamespace(listener, gateway, context)) {
    return `${label} takes no routes from the namespace ${route.metadata.namespace}. Change its allowedRoutes`;
  }
  const hosts = hostsOn(route, hostname);
  if (hosts.length === 0) return `${label} is for ${quoted(hostname ?? "")}, which is none of the route's hostnames`;
  return hosts.map((host) => ({ host, entryPoint, gateway, listener }));
}

function attachToFrontDoor(
  route: GatewayRoute,
  { sectionName = "", port }: Partial<RouteParent>,
  context: RouteContext,
): Attachment[] | Refusal {
  if (soundsPrivate(sectionName, context.settings)) return notPublic("listener", sectionName);
  const atPort = port === undefined ? undefined : entryPointAt(port, context);
  if (port !== undefined && !atPort)
    return `it is for port ${port} of its Gateway, which the front door does not have. Remove the port`;
  const named = atPort ?? entryPointNamed(sectionName);
  return hostsOn(route).flatMap((host) =>
    (named ? [named] : BOTH_ENTRY_POINTS).map((entryPoint) => ({ host, entryPoint })),
  );
}

function attachToParent(route: GatewayRoute, parent: RouteParent, context: RouteContext): (Attachment[] | Refusal)[] {
  const { kind = "Gateway", name, sectionName, port } = parent;
  if (kind !== "Gateway")
    return [`its parent is a ${printable(kind)}, and only a Gateway leads in. Name one in parentRefs`];
  const gatewayName = { namespace: parent.namespace || route.metadata.namespace, name };
  const gateway = find(context.objects, "Gateway", gatewayName);
  const names = [name, parent.namespace ?? "", gateway?.spec?.gatewayClassName ?? ""];
  if (!context.settings.classes.includes(name) && names.some((one) => soundsPrivate(one, context.settings))) {
    return [notPublic("Gateway", name)];
  }
  const label = printable(objectLabel("Gateway", gatewayName));
  const { knownGateways = [], classes } = context.settings;
  if (!gateway && knownGateways.includes(fullName(gatewayName)) && !classes.includes(name))
    return [`the ${label} was removed. Sync it again, or to do without it add --ingress-class ${shellWord(name)}`];
  if (!gateway) {
    const attached = attachToFrontDoor(route, parent, context);
    if (Array.isArray(attached))
      context.note(`the ${label} is not among the files, so the route attaches to the front door`);
    return [attached];
  }
  const listeners = (gateway.spec?.listeners ?? []).filter(
    (listener) => listener.name === (sectionName || listener.name) && listener.port === (port ?? listener.port),
  );
  if (listeners.length === 0) return [`the ${label} has no such listener. Correct sectionName or port in parentRefs`];
  return listeners.map((listener) => attachToListener(route, gateway, listener, context));
}

/** attach returns where a route is served. If it is nowhere, the attachments only name its hosts, and `notServed` says why. */
export function attach(route: GatewayRoute, context: RouteContext): { attachments: Attachment[]; notServed?: string } {
  const parents = route.spec?.parentRefs ?? [];
  if (parents.length === 0) context.note("it names no Gateway, so it attaches to the front door");
  const outcomes =
    parents.length > 0
      ? parents.flatMap((parent) => attachToParent(route, parent, context))
      : [attachToFrontDoor(route, {}, context)];
  const attachments = outcomes.filter((outcome) => Array.isArray(outcome)).flat();
  if (attachments.length > 0) return { attachments };
  const notServed = outcomes.find((outcome) => typeof outcome === "string");
  return { attachments: hostsOn(route).map((host) => ({ host, entryPoint: "web" })), notServed };
}

/** requestCertificate asks for the certificate of a host, in the name of its Gateway if that is among the objects. */
export function requestCertificate(
  route: GatewayRoute,
  { host, gateway, listener }: Attachment,
  context: RouteContext,
): void {
  const name = listener?.hostname || host;
  const hosts = name ? [name] : [];
  if (!gateway) {
    context.requestTls({ hosts, annotations: route.metadata.annotations ?? {} });
    return;
  }
  const { namespace, annotations = {} } = gateway.metadata;
  const owner = { kind: "Gateway", namespace, name: gateway.metadata.name };
  const secrets = (listener?.tls?.certificateRefs ?? []).flatMap((reference) => {
    const secret = { namespace: reference.namespace || namespace, name: reference.name };
    if (isGranted(context.objects, owner, { kind: "Secret", ...secret })) return secret;
    context.note(
      `its Gateway may not use the ${printable(objectLabel("Secret", secret))}. Add a ReferenceGrant in that namespace`,
    );
    return [];
  });
  for (const secret of secrets.length > 0 ? secrets : [undefined])
    context.requestTls({ owner, hosts, secret, annotations });
}

/** checkGuardsOutside closes a route that its Gateway, or a SecurityPolicy of Envoy Gateway, would guard. */
export function checkGuardsOutside(route: GatewayRoute, attachments: Attachment[], { objects }: RouteContext): void {
  for (const { gateway, listener, entryPoint } of attachments) {
    if (!gateway) continue;
    checkKnownFields(gateway);
    const { tls } = gateway.spec ?? {};
    if (entryPoint === "websecure" && (listener?.tls?.frontendValidation || (isObject(tls) && tls.frontend))) {
      closeRoute("its Gateway asks for clients' certificates, which the front door does not check. Use another guard");
    }
  }
  const parents = (route.spec?.parentRefs ?? []).map(({ name, namespace }) => {
    const gateway = { namespace: namespace || route.metadata.namespace, name };
    return { kind: "Gateway", metadata: find(objects, "Gateway", gateway)?.metadata ?? gateway };
  });
  for (const policy of objects.all("SecurityPolicy")) {
    if (![route, ...parents].some((target) => isTargetOf(policy, target))) continue;
    const label = objectLabel(policy.kind, policy.metadata);
    closeRoute(`the ${label} guards it, and the front door cannot apply that. Use a Middleware in its place`);
  }
}

function isTargetOf({ metadata, spec }: SecurityPolicy, target: { kind: string; metadata: Metadata }): boolean {
  if (!isObject(spec) || metadata.namespace !== target.metadata.namespace) return false;
  return [spec.targetRef, spec.targetRefs, spec.targetSelectors].flat().some((one) => {
    if (!isObject(one) || one.kind !== target.kind) return false;
    const wanted = isObject(one.matchLabels) ? Object.entries(one.matchLabels) : [];
    return one.name
      ? one.name === target.metadata.name
      : wanted.every(([key, value]) => target.metadata.labels?.[key] === value);
  });
}
