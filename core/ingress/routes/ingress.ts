import type { HTTPIngressPath, IngressBackend } from "kubernetes-types/networking/v1";
import type { Ingress } from "../../model/route-objects";
import { Annotations, checkAnnotations, NGINX, TRAEFIK } from "./annotations";
import { schemeNamed, serviceFor, stickyCookie, type Target, transportNamed, withMiddlewares } from "./backends";
import { entryPointsFor, whyClassIsPrivate } from "./classes";
import { checkKnownFields, type Draft, type Handler, matching, type RouteContext } from "./draft";
import { commaSeparated } from "./fields";
import { need } from "./lookup";
import { coversHost, hostMatch, type Match, type PathMatch, pathMatch, pathRegexpMatch } from "./match";
import { middlewaresFor } from "./middlewares";
import { nginxHandling, nginxTarget, rewriteTarget } from "./nginx-annotations";
import { NO_ANSWER, type Parts } from "./parts";
import { closeRoute } from "./problem";
import { checkTlsOptions } from "./tls-options";

interface AnnotatedIngress {
  context: RouteContext;
  ingress: Ingress;
  nginx: Annotations;
  traefik: Annotations;
  className: string | undefined;
}

/** Traefik's own priority for an Ingress is the length of its rule, which has this much beside the host and the path. */
const RULE_LENGTH = "Host(``) && PathPrefix(``)".length;
const COOKIE_FIELDS = ["name", "secure", "httpOnly", "sameSite", "maxAge", "path", "domain"];
const NO_CANARIES = "it is a canary, which would take all requests here. Use an HTTPRoute with weights";

function references(list: string | undefined): { name: string }[] {
  return commaSeparated(list).map((name) => ({ name }));
}

function isNginxRegexp({ nginx }: AnnotatedIngress, { path = "/", pathType }: HTTPIngressPath): boolean {
  if (pathType === "Exact" || path === "/" || path === "") return false;
  return nginx.isTrue("use-regex") || rewriteTarget(nginx, path) !== undefined;
}

function pathOf(annotated: AnnotatedIngress, written: HTTPIngressPath): PathMatch {
  const path = written.path || "/";
  if (isNginxRegexp(annotated, written)) {
    const pattern = path.replace(/^\^/, "");
    return pathRegexpMatch(`(?i)^${pattern}`, path);
  }
  if (written.pathType === "Exact") return pathMatch("exact", path);
  if (written.pathType === "Prefix") return pathMatch("prefix", path);
  const matcher = annotated.traefik.get("router.pathmatcher") ?? "PathPrefix";
  if (matcher === "PathRegexp") return pathRegexpMatch(path);
  if (matcher === "Path") return pathMatch("exact", path);
  if (matcher !== "PathPrefix")
    closeRoute(`${annotated.traefik.label("router.pathmatcher")} must be Path, PathPrefix or PathRegexp`);
  // The controllers of cloud providers write a prefix as `/api/*`.
  return path.endsWith("/*") ? pathMatch("prefix", path.slice(0, -1)) : pathMatch("text-prefix", path);
}

/** traefikTarget reads the annotations that Traefik takes from a Service. */
function traefikTarget(context: RouteContext, service: Annotations): Partial<Target> {
  const [scheme, transport] = [
    service.read("service.serversscheme", schemeNamed),
    service.get("service.serverstransport"),
  ];
  const cookie = COOKIE_FIELDS.flatMap((field) => {
    const value = service.get(`service.sticky.cookie.${field.toLowerCase()}`);
    return value === undefined ? [] : [[field, value]];
  });
  const isSticky = service.isTrue("service.sticky.cookie") || cookie.length > 0;
  return {
    scheme,
    transport: transport ? transportNamed(context, { name: transport }, context.owner.namespace) : undefined,
    options: {
      ...(isSticky && stickyCookie(Object.fromEntries(cookie), service.label("service.sticky.cookie"))),
      ...(service.get("service.passhostheader") === "false" && { passHostHeader: false }),
    },
  };
}

function serviceOf({ context, nginx, className }: AnnotatedIngress, parts: Parts, { service }: IngressBackend): string {
  if (!service) return closeRoute("its backend is not a Service. Write backend.service, with a name and a port");
  const name = { namespace: context.owner.namespace, name: service.name };
  const annotations = new Annotations(need(context.objects, "Service", name).metadata, TRAEFIK);
  const [ofNginx, ofTraefik] = [nginxTarget(nginx), traefikTarget(context, annotations)];
  const key = serviceFor(context, parts, {
    service: name,
    port: service.port?.number ?? service.port?.name,
    scheme: ofNginx.scheme ?? ofTraefik.scheme,
    defaultScheme: className === "nginx" ? "http" : undefined,
    transport: ofTraefik.transport ?? ofNginx.transport,
    options: { ...ofTraefik.options, ...ofNginx.options },
  });
  return withMiddlewares(
    parts,
    key,
    middlewaresFor(context, parts, references(annotations.get("service.middlewares"))),
  );
}

function handlerOf(
  annotated: AnnotatedIngress,
  parts: Parts,
  backend: IngressBackend,
  match: Match,
  hasTls: boolean,
): Handler {
  const { context, ingress, nginx, traefik } = annotated;
  checkKnownFields(ingress);
  checkAnnotations(context, ingress.metadata);
  checkTlsOptions(context, references(traefik.get("router.tls.options"))[0]);
  const handling = nginx.isEmpty ? { middlewares: [] } : nginxHandling({ context, parts, nginx, match, hasTls });
  const middlewares = middlewaresFor(context, parts, references(traefik.get("router.middlewares")));
  // An Ingress that only redirects must name a Service, and often names one that does not exist.
  const onlyRedirects = nginx.get("permanent-redirect") ?? nginx.get("temporal-redirect");
  return {
    ...handling,
    middlewares: [...middlewares, ...handling.middlewares],
    service: onlyRedirects ? NO_ANSWER : serviceOf(annotated, parts, backend),
  };
}

function waysIn({
  context,
  ingress,
  nginx,
  traefik,
  className,
}: AnnotatedIngress): Pick<Draft, "entryPoints" | "notServed"> {
  const named = entryPointsFor(commaSeparated(traefik.get("router.entrypoints")), context.settings);
  const isHttpsOnly =
    traefik.isTrue("router.tls") || ingress.metadata.annotations?.["kubernetes.io/ingress.allow-http"] === "false";
  return {
    entryPoints: isHttpsOnly ? ["websecure"] : named.entryPoints,
    notServed:
      whyClassIsPrivate(className, context.settings) ??
      named.notServed ??
      (nginx.isTrue("canary") ? NO_CANARIES : undefined),
  };
}

/** requestCertificates asks for those of `spec.tls` and of Traefik's annotations, and returns the hosts that have one. */
function requestCertificates(
  { context, ingress, traefik }: AnnotatedIngress,
  hosts: string[],
  isHttpsOnly: boolean,
): (string | undefined)[] {
  const {
    spec: { tls = [] } = {},
    metadata: { annotations = {}, namespace },
  } = ingress;
  const certResolver = traefik.get("router.tls.certresolver");
  const domains = Object.entries(annotations).flatMap(([key, value]) =>
    key.startsWith(`${TRAEFIK}router.tls.domains.`) ? commaSeparated(value) : [],
  );
  const entries = tls.length === 0 && (isHttpsOnly || certResolver) ? [{ hosts: domains, secretName: undefined }] : tls;
  return entries.flatMap(({ hosts: listed = [], secretName }) => {
    const secret = secretName ? { namespace, name: secretName } : undefined;
    context.requestTls({ hosts: listed.length > 0 ? listed : hosts, secret, annotations, certResolver });
    return listed.length > 0 ? listed.map((host) => host.toLowerCase()) : [undefined];
  });
}

/** ingressDrafts returns a draft for each host and path of an Ingress, and for its default backend. */
export function ingressDrafts(ingress: Ingress, context: RouteContext): Draft[] {
  const { metadata, spec: { rules = [], defaultBackend, ingressClassName } = {} } = ingress;
  const [nginx, traefik] = [new Annotations(metadata, NGINX), new Annotations(metadata, TRAEFIK)];
  const className = ingressClassName || metadata.annotations?.["kubernetes.io/ingress.class"];
  const annotated = { context, ingress, nginx, traefik, className };
  const ways = waysIn(annotated);
  const hosts = [...new Set(rules.flatMap(({ host }) => host || []))];
  const isHttpsOnly = !ways.entryPoints.includes("web");
  const tlsHosts = ways.notServed ? [] : requestCertificates(annotated, hosts, isHttpsOnly);
  const priority = Number(traefik.get("router.priority")) || undefined;

  const draftOf = (host: string | undefined, written: HTTPIngressPath): Draft => {
    const path = written.path || "/";
    const matched = matching({ host, path }, { host: () => hostMatch(host), path: () => pathOf(annotated, written) });
    const hasTls = isHttpsOnly || tlsHosts.some((covered) => coversHost(covered, matched.match.host.name));
    return {
      build: (parts) => handlerOf(annotated, parts, written.backend, matched.match, hasTls),
      ...ways,
      ...matched,
      secure: hasTls && ways.entryPoints.includes("websecure"),
      priority: priority ?? RULE_LENGTH + (host?.length ?? 0) + path.length,
      // nginx tries the longest of a host's regular expressions first.
      insistsOnPriority: priority !== undefined || (!!host && isNginxRegexp(annotated, written) && "unless guarded"),
    };
  };

  const aliases = commaSeparated(nginx.get("server-alias"));
  const drafts = rules.flatMap(({ host, http }) => {
    const names = host && host === hosts[0] ? [host, ...aliases] : [host];
    return names.flatMap((name) => (http?.paths ?? []).map((path) => draftOf(name, path)));
  });
  if (!defaultBackend) return drafts;
  const fallbacks = [...hosts, undefined].map((host) => ({
    ...draftOf(host, { pathType: "Prefix", backend: defaultBackend }),
    // Only an Ingress with no rules claims every host. Several with rules may each have a default backend.
    isFallback: rules.length > 0,
    precedence: [-1],
    insistsOnPriority: false,
  }));
  return [...drafts, ...fallbacks];
}
