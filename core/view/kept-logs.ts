import type { ContainerID } from "../model/container-id";
import type { HistoryReader } from "../model/history";
import type { LogRequest } from "../model/runtime";
import type { ContainerRef } from "../model/view";

export type KeptLogRequest = Pick<LogRequest, "timestamps" | "sinceMs" | "tailLines"> & { complete?: boolean };

/** Reads what is kept of a removed container's log, as the engine would have. It returns nothing if there is none. */
export function readKeptLog(
  history: HistoryReader | undefined,
  id: ContainerID,
  target: ContainerRef,
  { timestamps, sinceMs = 0, tailLines = Number.POSITIVE_INFINITY, complete }: KeptLogRequest,
): AsyncIterable<Uint8Array> | undefined {
  const log = history?.log(id);
  if (log?.namespace !== target.namespace || log.name !== target.name || log.container !== target.container)
    return undefined;
  const lines = log.lines
    .slice(Math.max(0, log.lines.length - tailLines))
    .filter((line) => Date.parse(line.slice(0, line.indexOf(" "))) >= sinceMs);
  if (complete && log.cut && lines.length === log.lines.length) return undefined;
  const text = lines.map((line) => (timestamps ? line : line.slice(line.indexOf(" ") + 1))).join("");
  return (async function* () {
    if (text) yield Buffer.from(text, "latin1");
  })();
}
