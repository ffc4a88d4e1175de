import type { RouteFilter } from "../../model/route-objects";
import { HEADERS } from "./middleware-fields";
import type { Parts } from "./parts";
import { escapeRegexp } from "./regexp";

/** corsHeaders returns the key of a middleware that answers preflights. An origin may be a wildcard: `https://*.example.com`. */
export function corsHeaders(parts: Parts, cors: NonNullable<RouteFilter["cors"]>): string {
  const { allowOrigins = [] } = cors;
  const wildcards = allowOrigins.filter((origin) => origin !== "*" && origin.includes("*"));
  const settings = {
    accessControlAllowOriginList: allowOrigins.filter((origin) => !wildcards.includes(origin)),
    accessControlAllowOriginListRegex: wildcards.map(
      (origin) => `^${origin.split("*").map(escapeRegexp).join("[A-Za-z0-9.-]+")}$`,
    ),
    accessControlAllowMethods: cors.allowMethods,
    accessControlAllowHeaders: cors.allowHeaders,
    accessControlExposeHeaders: cors.exposeHeaders,
    accessControlAllowCredentials: cors.allowCredentials,
    accessControlMaxAge: cors.maxAge,
    addVaryHeader: true,
  };
  return parts.middleware("headers", HEADERS(settings, "CORS"));
}
