import { digest } from "../lib/digest";
import { type Backend, type DynamicConfig, POOL_SETTINGS, type RoutePlan } from "./plan";
import { withBodyRouters } from "./request-bodies";

/** Traefik watches this folder of its pod's volume. */
export const ROUTES_FOLDER = "routes";
export const READY_PATH = "/ready";
/** A request for Traefik's API must have the file's `version` in this header. */
export const VERSION_HEADER = "X-Podwright-Version";

const POOL = "podwright-pool";

export interface ProxyFile {
  text: string;
  /** This digest of the file cannot be guessed, and Traefik's API takes it only while this file is live. */
  version: string;
}

/** proxyFile puts the plan, its backends' servers (as `IP:PORT`) and the certificates together in Traefik's file. */
export function proxyFile(plan: RoutePlan, serversOf: (backend: Backend) => string[], more: DynamicConfig): ProxyFile {
  const services = Object.entries(plan.backends).map(([name, backend]) => {
    const servers = serversOf(backend).map((address) => ({ url: `${backend.scheme}://${address}` }));
    return [name, { loadBalancer: { serversTransport: POOL, ...backend.options, servers } }];
  });
  const own = {
    http: {
      routers: { "podwright-ready": internalRouter(`Path(\`${READY_PATH}\`)`, "ping@internal") },
      services: Object.fromEntries(services),
      serversTransports: { [POOL]: POOL_SETTINGS },
    },
  };
  const config = merged([withBodyRouters(plan.config), more, own]);
  const version = digest(JSON.stringify(config));
  const rule = `ClientIP(\`127.0.0.1\`) && Header(\`${VERSION_HEADER}\`, \`${version}\`)`;
  const api = { http: { routers: { "podwright-api": internalRouter(rule, "api@internal") } } };
  return { text: asTemplateSafeYaml(merged([config, api])), version };
}

function internalRouter(rule: string, service: string): object {
  return { entryPoints: ["internal"], rule, service };
}

/** Joins the maps and lists of several parts. It leaves out empty ones, for which Traefik would refuse the file. */
function merged(parts: DynamicConfig[]): DynamicConfig {
  const section = (name: keyof DynamicConfig): [string, object][] => {
    const members = parts.flatMap((part) => Object.entries<object | undefined>(part[name] ?? {}));
    const filled = members.filter(([, value = {}]) => Object.keys(value).length > 0);
    const joined = [...Map.groupBy(filled, ([key]) => key)].map(([key, same]) => {
      const values = same.map(([, value]) => value);
      return [key, values.every(Array.isArray) ? values.flat() : Object.assign({}, ...values)];
    });
    return joined.length > 0 ? [[name, Object.fromEntries(joined)]] : [];
  };
  return Object.fromEntries([...section("http"), ...section("tls")]);
}

/**
 * Writes JSON that Traefik reads as the same values. It runs the file as a Go template, so `{{` is escaped. It then
 * reads it as YAML, which refuses some raw characters and all escaped surrogates.
 */
export function asTemplateSafeYaml(value: object): string {
  const escaped = (character: string): string => `\\U${character.codePointAt(0)?.toString(16).padStart(8, "0")}`;
  return JSON.stringify(value)
    .replace(/\\(?:ud[89a-f]..|.)/g, (sequence) => (sequence.length > 2 ? "\\ufffd" : sequence))
    .replace(/\{(?=\{)|[^ -~]/gu, escaped);
}
