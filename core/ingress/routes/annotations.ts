import { quoted } from "../../manifests/diagnostics";
import type { Metadata } from "../../model/pod";
import type { RouteContext } from "./draft";
import type { Field } from "./fields";
import { closeRoute } from "./problem";

export const NGINX = "nginx.ingress.kubernetes.io/";
export const TRAEFIK = "traefik.ingress.kubernetes.io/";

/** Annotations are those of one object that have one controller's prefix. Their names are read in any case. */
export class Annotations {
  readonly #values = new Map<string, string>();

  constructor(
    { annotations = {} }: Metadata,
    private readonly prefix: string,
  ) {
    for (const [key, value] of Object.entries(annotations)) {
      if (key.toLowerCase().startsWith(prefix) && value.trim())
        this.#values.set(key.slice(prefix.length).toLowerCase(), value.trim());
    }
  }

  get isEmpty(): boolean {
    return this.#values.size === 0;
  }

  get(name: string): string | undefined {
    return this.#values.get(name);
  }

  isTrue(name: string): boolean {
    return /^(true|t|1)$/i.test(this.get(name) ?? "");
  }

  read<T>(name: string, field: Field<T>): T | undefined {
    const value = this.get(name);
    return value === undefined ? undefined : field(value, this.label(name));
  }

  label(name: string): string {
    return `the annotation ${this.prefix}${name}`;
  }
}

function names(prefix: string, list: string): string[] {
  return list.split(/\s+/).map((name) => prefix + name);
}

/** UNDERSTOOD are the annotations that are applied, and those that tune what Traefik does not do, such as buffers. */
const UNDERSTOOD = new Set([
  ...names(
    NGINX,
    `allowlist-source-range whitelist-source-range denylist-source-range auth-type auth-secret auth-secret-type auth-realm
    auth-url auth-signin auth-response-headers auth-method auth-cache-key auth-cache-duration auth-keepalive
    limit-rps limit-rpm limit-burst-multiplier limit-connections enable-cors cors-allow-origin cors-allow-methods
    cors-allow-headers cors-expose-headers cors-allow-credentials cors-max-age permanent-redirect temporal-redirect
    app-root ssl-redirect force-ssl-redirect rewrite-target use-regex upstream-vhost x-forwarded-prefix custom-headers
    server-alias backend-protocol proxy-body-size affinity affinity-mode session-cookie-name session-cookie-secure
    session-cookie-samesite session-cookie-max-age session-cookie-expires session-cookie-path session-cookie-domain
    proxy-connect-timeout proxy-read-timeout proxy-send-timeout proxy-buffering proxy-request-buffering proxy-buffer-size
    proxy-buffers-number proxy-busy-buffers-size proxy-max-temp-file-size client-body-buffer-size proxy-http-version
    service-upstream enable-access-log websocket-services`,
  ),
  ...names(
    TRAEFIK,
    `router.entrypoints router.middlewares router.priority router.pathmatcher router.tls router.tls.certresolver
    router.tls.options service.serversscheme service.serverstransport service.passhostheader service.middlewares
    service.nativelb service.nodeportlb`,
  ),
]);
const UNDERSTOOD_FAMILIES =
  /^traefik\.[^/]*\/(router\.tls\.domains\.\d+\.(main|sans)$|router\.observability\.|service\.sticky\.cookie)/;
const OF_A_CONTROLLER = /^[^/]*(ingress|nginx|haproxy|traefik|konghq|contour|apisix|pomerium|zalando)[^/]*\//;
const MAY_BE_A_GUARD =
  /\/.*(auth|snippet|allow|white-?list|black-?list|deny|block|source-range|cidr|middle?ware|plugin|polic|filter|modsecurity|owasp|waf|jwt|oidc|passthrough|proxy-ssl|client-cert|tls\.option)/;

function unknownAnnotations({ annotations = {} }: Metadata): string[] {
  return Object.entries(annotations).flatMap(([written, value]) => {
    const key = written.toLowerCase();
    const isKnown = !OF_A_CONTROLLER.test(key) || UNDERSTOOD.has(key) || UNDERSTOOD_FAMILIES.test(key);
    return isKnown || /^(false|off|)$/i.test(value.trim()) ? [] : written;
  });
}

/** checkAnnotations closes a route for an unknown annotation of an ingress controller that may be a guard, and notes others. */
export function checkAnnotations(context: RouteContext, metadata: Metadata): void {
  for (const key of unknownAnnotations(metadata)) {
    if (MAY_BE_A_GUARD.test(key.toLowerCase())) {
      closeRoute(
        `the annotation ${quoted(key)} is not supported, and may be a guard. Remove it, or use a Middleware in its place`,
      );
    }
    context.note(`the annotation ${quoted(key)} is not supported, and has no effect`);
  }
}
