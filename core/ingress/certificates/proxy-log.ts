import { quietly } from "../../lib/errors";
import { isObject } from "../../lib/json";

/** A LoggedFailure is an order or a renewal that the proxy's log says has failed. */
export interface LoggedFailure {
  at: number;
  resolver: string;
  names: string[];
  isRenewal: boolean;
  reason: string;
}

/** failureIn reads a line of Traefik's JSON log, with the engine's timestamp before it. */
export function failureIn(line: string): LoggedFailure | undefined {
  if (!line.includes("ACME certificate")) return undefined;
  const entry: unknown = quietly(() => JSON.parse(line.slice(line.indexOf(" "))));
  if (!isObject(entry)) return undefined;
  const { message, domains, providerName, error } = entry;
  const [, renewed] = /^Error renewing ACME certificate: \{(.*)\}$/.exec(String(message)) ?? [];
  const isOrder = String(message).startsWith("Unable to obtain ACME certificate") && Array.isArray(domains);
  if (!isOrder && !renewed) return undefined;
  return {
    at: Date.parse(line.slice(0, line.indexOf(" "))),
    resolver: String(providerName).replace(/\.acme$/, ""),
    names: isOrder ? domains.map(String) : (renewed?.match(/[a-z\d*][\w*.-]*/g) ?? []),
    isRenewal: !isOrder,
    reason: reasonIn(String(error)),
  };
}

/** reasonIn keeps the authority's own words, such as `unauthorized: Invalid response from...`, if there are any. */
function reasonIn(error: string): string {
  const [, type, detail] = /urn:ietf:params:acme:error:(\w+) :: (.*)/.exec(error) ?? [];
  if (type) return `${type}: ${detail}`;
  const wrappers =
    /^unable to generate a certificate for the domains \[.*?\]: |error: one or more domains had a problem:/g;
  return error.replace(wrappers, "").replace(/\s+/g, " ").trim();
}
