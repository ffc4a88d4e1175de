import type { ObjectLookup } from "../model/manifest";
import type { Pod } from "../model/pod";
import { referencesOf } from "./references";
import { waitingReasonFrom } from "./setup-errors";
import { mountedVolumes } from "./volumes";

/** Hides one pod's Secret values in a text. Apply it before the text is cut short, stored or logged. */
export type Mask = (text: string) => string;

export const HIDDEN = "[hidden]";

/**
 * Shorter values are not hidden. Hiding every "1" or "yes" would garble a message, and give the value away by doing so.
 */
const SHORTEST_VALUE = 4;
/** A part of a value is hidden from this length on: one line of it, or what is left where a text was cut. */
const SHORTEST_PART = 8;

type Range = [start: number, end: number];

/** Returns, in base64, the values of every Secret that the pod names. Unavailable ones are left out. */
export function secretValuesOf(pod: Pod, objects: Pick<ObjectLookup, "secret">): string[] {
  const values: string[] = [];
  const names = referencesOf(pod).flatMap(({ kind, name }) => (kind === "Secret" ? name : []));
  for (const name of new Set(names)) {
    waitingReasonFrom(() => {
      const { data = {} } = objects.secret({ namespace: pod.metadata.namespace, name }) ?? {};
      for (const value of Object.values(data)) if (value) values.push(value);
    });
  }
  return values;
}

/** Returns the pod's service account tokens, in base64. */
export function tokensOf(pod: Pod, objects: Pick<ObjectLookup, "token">): string[] {
  const values: string[] = [];
  const sources = mountedVolumes(pod).flatMap((volume) => (volume.kind === "projected" ? volume.sources : []));
  for (const { serviceAccountToken } of sources) {
    waitingReasonFrom(() => {
      const token = serviceAccountToken && objects.token?.(serviceAccountToken);
      if (token) values.push(Buffer.from(token).toString("base64"));
    });
  }
  return values;
}

/** Replaces each value, given in base64, in a text that a container or the engine wrote. */
export function maskSecrets(text: string, values: string[]): string {
  if (text.length < SHORTEST_VALUE) return text;
  const ranges = [...new Set(values)]
    .flatMap(spellingsOf)
    .flatMap((spelling) => rangesOf(text, spelling))
    .sort(([a], [b]) => a - b);
  let masked = "";
  let done = 0;
  for (const [start, end] of ranges) {
    if (start > done || done === 0) masked += text.slice(done, start) + HIDDEN;
    done = Math.max(done, end);
  }
  return masked + text.slice(done);
}

/** Returns the forms in which a value may appear: whole, line by line, JSON-quoted, URL-encoded and in base64. */
function spellingsOf(base64: string): string[] {
  const value = Buffer.from(base64, "base64").toString().trim();
  if (value.length < SHORTEST_VALUE) return [];
  const lines = value.split(/[\0\r\n]/).map((line) => line.trim());
  const plain = [value, ...lines.filter((line) => line.length >= SHORTEST_PART)];
  const quoted = plain.map((one) => JSON.stringify(one).slice(1, -1));
  return [...new Set([...plain, ...quoted, encodeURIComponent(value), base64])];
}

/** Finds a value in a text. Output is cut to a size limit, so the text may begin or end in the middle of the value. */
function rangesOf(text: string, value: string): Range[] {
  const ranges: Range[] = [];
  const head = value.slice(0, SHORTEST_PART);
  for (let at = text.indexOf(head); at >= 0; at = text.indexOf(head, at + 1)) {
    if (value.startsWith(text.slice(at, at + value.length))) ranges.push([at, at + value.length]);
  }
  if (text.length < SHORTEST_PART) return ranges;
  const opening = text.slice(0, SHORTEST_PART);
  for (let at = value.indexOf(opening, value.length - text.length); at >= 0; at = value.indexOf(opening, at + 1)) {
    if (text.startsWith(value.slice(at))) return [...ranges, [0, value.length - at]];
  }
  return ranges;
}
