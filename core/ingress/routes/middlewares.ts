import { isObject } from "../../lib/json";
import { didYouMean, quoted } from "../../manifests/diagnostics";
import { objectLabel } from "../../manifests/kinds";
import type { Middleware, TraefikReference } from "../../model/route-objects";
import { outsideUrl } from "./backends";
import { type AuthType, usersIn } from "./credentials";
import { checkKnownFields, type RouteContext } from "./draft";
import { isEmpty, listOf, struct } from "./fields";
import { needReferenced, pemIn } from "./lookup";
import {
  ERRORS,
  FORWARD_AUTH,
  PASSED_THROUGH,
  PASSWORD_AUTH,
  REDIRECT_SCHEME,
  REFERENCE,
  WHEN_EMPTY,
} from "./middleware-fields";
import type { Parts } from "./parts";
import { closeRoute, RouteProblem } from "./problem";
import { publicPort } from "./redirects";
import { traefikService } from "./traefik-backends";

interface Translation {
  context: RouteContext;
  parts: Parts;
  /** This is the namespace of the Middleware, where its Secrets are. */
  namespace: string;
}

const MAX_MIDDLEWARES = 100;
const CHAIN = struct({ middlewares: listOf(REFERENCE) }, "middlewares");

function passwordAuth(type: AuthType) {
  return (written: unknown, { context, namespace }: Translation): object => {
    const { secret = "", ...others } = PASSWORD_AUTH(written, type);
    return { ...others, users: usersIn(context.objects, { namespace, name: secret }, type) };
  };
}

function forwardAuth(written: unknown, { context, namespace }: Translation): object {
  const { tls: { caSecret, certSecret, insecureSkipVerify } = {}, ...others } = FORWARD_AUTH(written, "forwardAuth");
  outsideUrl(others.address ?? "", "forwardAuth.address");
  const pem = (name: string, ...keys: string[]): string => pemIn(context.objects, { namespace, name }, ...keys);
  const tls = {
    ...(insecureSkipVerify && { insecureSkipVerify }),
    ...(caSecret && { ca: pem(caSecret, "tls.ca", "ca.crt") }),
    ...(certSecret && { cert: pem(certSecret, "tls.crt"), key: pem(certSecret, "tls.key") }),
  };
  return isEmpty(tls) ? others : { ...others, tls };
}

function errors(written: unknown, { context, parts, namespace }: Translation): object {
  const { service, ...others } = ERRORS(written, "errors");
  return { ...others, service: traefikService(context, parts, { name: "", ...service }, namespace) };
}

function redirectScheme(written: unknown, { context }: Translation): object {
  const { scheme = "", port, permanent = false } = REDIRECT_SCHEME(written, "redirectScheme");
  return { scheme, permanent, port: String(publicPort(context.settings, scheme, port)) };
}

/** TRANSLATED are the types of Middleware that refer to other objects, or to the front door's ports. */
const TRANSLATED: Record<string, (written: unknown, translation: Translation) => object> = {
  basicAuth: passwordAuth("basicAuth"),
  digestAuth: passwordAuth("digestAuth"),
  forwardAuth,
  errors,
  redirectScheme,
};

const TYPES = [...Object.keys(PASSED_THROUGH), ...Object.keys(TRANSLATED), "chain"];

function typeOf({ spec }: Middleware): [type: string, written: unknown] {
  const [first, second] = isObject(spec) ? Object.entries(spec) : [];
  if (!first || second)
    return closeRoute("its spec must have exactly one type, such as basicAuth. To join several, use a chain");
  const type = first[0] === "ipWhiteList" ? "ipAllowList" : first[0];
  if (type === "plugin") closeRoute("the front door has no plugins. Take it off the route, or use another type");
  if (!TYPES.includes(type))
    closeRoute(`${quoted(type)} is not a type of Middleware. ${didYouMean(type, TYPES, "Remove it")}`);
  return [type, first[1]];
}

/** translate adds the key of a Middleware to `keys`, or those of its members if it is a chain. */
function translate(middleware: Middleware, translation: Translation, keys: string[], chains: Middleware[]): void {
  checkKnownFields(middleware);
  const [type, written] = typeOf(middleware);
  if (type === "chain") {
    if (chains.includes(middleware)) closeRoute("the chain contains itself. Take it out of its own members");
    const members = (CHAIN(written, type).middlewares ?? []).map((member) => ({ name: "", ...member }));
    addMiddlewares(members, translation, keys, [...chains, middleware]);
    return;
  }
  if (keys.length === MAX_MIDDLEWARES) closeRoute(`the route has more than ${MAX_MIDDLEWARES} Middlewares. Use fewer`);
  const settings = TRANSLATED[type]?.(written, translation) ?? PASSED_THROUGH[type]?.(written, type) ?? {};
  const { namespace, name } = middleware.metadata;
  keys.push(
    translation.parts.middleware(type, { ...(isEmpty(settings) && WHEN_EMPTY[type]), ...settings }, [namespace, name]),
  );
}

function addMiddlewares(
  references: TraefikReference[],
  translation: Translation,
  keys: string[],
  chains: Middleware[],
): void {
  for (const reference of references) {
    const middleware = needReferenced(translation.context.objects, "Middleware", reference, translation.namespace);
    try {
      translate(middleware, { ...translation, namespace: middleware.metadata.namespace }, keys, chains);
    } catch (error) {
      if (!(error instanceof RouteProblem)) throw error;
      closeRoute(`in the ${objectLabel("Middleware", middleware.metadata)}, ${error.message}`);
    }
  }
}

/** middlewaresFor translates the Middlewares that a route names, and returns their keys in order. */
export function middlewaresFor(context: RouteContext, parts: Parts, references: TraefikReference[] = []): string[] {
  const keys: string[] = [];
  addMiddlewares(references, { context, parts, namespace: context.owner.namespace }, keys, []);
  return keys;
}
