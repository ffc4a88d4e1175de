import type { FrontDoorSettings } from "../../model/route";
import type { Parts } from "./parts";

/** ORIGIN matches the start of a request's URL. Its groups are the scheme, the host, and the port with its colon. */
export const ORIGIN = String.raw`^(https?)://(\[[^\]]+\]|[^/:?]+)(:\d+)?`;

export function wellKnownPort(scheme: string): number {
  return scheme === "https" ? 443 : 80;
}

/** publicPort returns the port of a redirect to the front door itself, where 80 and 443 stand for its own ports. */
export function publicPort(settings: FrontDoorSettings, scheme: string, port = wellKnownPort(scheme)): number {
  if (port !== wellKnownPort(scheme)) return port;
  return scheme === "https" ? settings.httpsPort : settings.httpPort;
}

export function redirectToHttps({ httpsPort }: FrontDoorSettings, parts: Parts): string {
  return parts.middleware("redirectScheme", { scheme: "https", port: String(httpsPort), permanent: true });
}

/** redirect answers GET with 301 or 302. Traefik answers other methods with 308 or 307, which keep the method. */
export function redirect(parts: Parts, regex: string, replacement: string, permanent: boolean): string {
  return parts.middleware("redirectRegex", { regex, replacement, permanent });
}

/** group names a group of a regular expression in its replacement. */
export function group(number: number | string): string {
  return `\${${number}}`;
}
