import { type Clock, SECOND, withDeadline } from "../../lib/clock";
import { quietly } from "../../lib/errors";
import { isObject } from "../../lib/json";
import { readLines } from "../../lib/streams";
import type { ContainerID } from "../../model/container-id";
import type { ContainerLogs } from "../../model/runtime";

const TIMEOUT_MS = 3 * SECOND;
const MOST_LINES = 5000;

export interface LogReader {
  runtime: Pick<ContainerLogs, "logs">;
  clock: Clock;
}

/** A LoggedFailure is an order or a renewal that the proxy's log says has failed. */
export interface LoggedFailure {
  at: number;
  resolver: string;
  names: string[];
  isRenewal: boolean;
  reason: string;
}

/** readFailures reads the proxies' logs. It returns undefined if the engine does not give them in time. */
export function readFailures(
  { runtime, clock }: LogReader,
  containers: ContainerID[],
  sinceMs?: number,
): Promise<LoggedFailure[] | undefined> {
  return withDeadline(clock, { what: "reading the proxy's log", timeoutMs: TIMEOUT_MS }, async (signal) => {
    const failures: LoggedFailure[] = [];
    for (const container of containers) {
      const log = await runtime.logs(container, { timestamps: true, sinceMs, tailLines: MOST_LINES, signal });
      for await (const line of readLines(log)) failures.push(...failureIn(line));
    }
    return failures;
  }).catch(() => undefined);
}

/** failureIn reads a line of Traefik's JSON log, with the engine's timestamp before it. */
function failureIn(line: string): LoggedFailure[] {
  if (!line.includes("ACME certificate")) return [];
  const entry: unknown = quietly(() => JSON.parse(line.slice(line.indexOf(" "))));
  if (!isObject(entry)) return [];
  const { message, domains, providerName, error } = entry;
  const [, renewed] = /^Error renewing ACME certificate: \{(.*)\}$/.exec(String(message)) ?? [];
  const isOrder = String(message).startsWith("Unable to obtain ACME certificate") && Array.isArray(domains);
  if (!isOrder && !renewed) return [];
  return [
    {
      at: Date.parse(line.slice(0, line.indexOf(" "))),
      resolver: String(providerName).replace(/\.acme$/, ""),
      names: isOrder ? domains.map(String) : (renewed?.match(/[a-z\d*][\w*.-]*/g) ?? []),
      isRenewal: !isOrder,
      reason: reasonIn(String(error)),
    },
  ];
}

/** reasonIn keeps the authority's own words, such as `unauthorized: Invalid response from...`, if there are any. */
function reasonIn(error: string): string {
  const [, type, detail] = /urn:ietf:params:acme:error:(\w+) :: (.*)/.exec(error) ?? [];
  if (type) return `${type}: ${detail}`;
  const wrappers =
    /^unable to generate a certificate for the domains \[.*?\]: |error: one or more domains had a problem:/g;
  return error.replace(wrappers, "").replace(/\s+/g, " ").trim();
}
