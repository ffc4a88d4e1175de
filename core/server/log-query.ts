import { Failure } from "../lib/errors";
import { truncate } from "../lib/text";
import { type LogOptions, NUMERIC_LOG_OPTIONS, parseLogTime } from "../model/log-options";

/** As Kubernetes reads a query: present means true, unless it is `0` or `false`. */
export function queryBoolean(query: URLSearchParams, name: string): boolean {
  const text = query.get(name);
  return text !== null && text !== "0" && text.toLowerCase() !== "false";
}

/** Throws a `usage` Failure for a value of the wrong type. Whether the values make sense is not checked here. */
export function decodeLogQuery(query: URLSearchParams): LogOptions {
  const options: LogOptions = {};
  for (const name of ["follow", "previous", "timestamps"] as const) if (queryBoolean(query, name)) options[name] = true;
  for (const name of NUMERIC_LOG_OPTIONS) if (query.has(name)) options[name] = queryInteger(query, name);
  // The kubelet still takes this older spelling.
  const tail = query.get("tail");
  if (tail && tail !== "all") options.tailLines = queryInteger(query, "tail");
  const sinceTime = query.get("sinceTime");
  if (sinceTime) {
    parseLogTime(sinceTime);
    options.sinceTime = sinceTime;
  }
  return options;
}

function queryInteger(query: URLSearchParams, name: string): number {
  const text = query.get(name) ?? "";
  if (/^[+-]?\d{1,19}$/.test(text)) return Math.min(Number(text), Number.MAX_SAFE_INTEGER);
  throw new Failure("usage", `${name} takes a whole number, not "${truncate(text, 60)}"`);
}
