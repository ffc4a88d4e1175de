import type { Declaration, NodeObject } from "../model/manifest";
import { describeObject } from "../sources/entry";

// `helm template` cannot look into a cluster, so a chart makes up a new password each time that it is rendered. The data
// in the app's claims still expects the first one. Output that the user has rendered comes only once, so which of its values
// are generated must be guessed. `generated-values.ts` has the exact way, for a chart that podwright renders.

/** A shorter value counts as generated only if it mixes cases or digits, so `info` may become `warn`. */
const SHORTEST_PLAIN_WORD = 8;

type Swap = readonly [given: string, old: string];

export interface KeptSecrets {
  declarations: Declaration[];
  /** Each line names a Secret and the keys whose stored values were kept. */
  kept: string[];
}

/** keepGenerated puts the stored value in place of each new one of a release's Secrets that may have been generated. */
export function keepGenerated(
  declarations: Declaration[],
  stored: (secret: Declaration) => NodeObject | undefined,
): KeptSecrets {
  const secrets = declarations.flatMap((declaration) => {
    const { object, release, hook, rendered } = declaration;
    const old = object?.kind === "Secret" && (release || hook) && !rendered?.chart ? stored(declaration) : undefined;
    return old?.kind === "Secret" && old.data && object?.kind === "Secret"
      ? { declaration, object, before: old.data }
      : [];
  });
  // A chart may write one generated value into several keys, such as a password and a URL that has it.
  const swaps = secrets
    .flatMap(({ object, before }) =>
      Object.entries(object.data ?? {}).map(
        ([key, value]) => [fromBase64(value), fromBase64(before[key] ?? value)] as const,
      ),
    )
    .filter(([given, old]) => given !== old && mayBeGenerated(given, old))
    .sort(([a], [b]) => b.length - a.length);
  if (swaps.length === 0) return { declarations, kept: [] };

  const kept: string[] = [];
  const replaced = new Map(
    secrets.map(({ declaration, object, before }) => {
      const given = Object.entries(object.data ?? {});
      const data = Object.fromEntries(given.map(([key, value]) => [key, withStoredValues(value, before[key], swaps)]));
      const keys = given.filter(([key, value]) => data[key] !== value).map(([key]) => key);
      if (keys.length > 0) kept.push(`${describeObject(declaration)} keeps its stored value of ${keys.join(", ")}`);
      return [declaration, { ...declaration, object: { ...object, data } }];
    }),
  );
  return { declarations: declarations.map((declaration) => replaced.get(declaration) ?? declaration), kept };
}

/** Helm's generators give a certificate or key, or else a random text that has the same length each time. */
function mayBeGenerated(given: string, old: string): boolean {
  if (given.startsWith("-----BEGIN ")) return old.startsWith("-----BEGIN ");
  const looksRandom = [/[a-z]/, /[A-Z]/, /\d/].filter((kind) => kind.test(given)).length > 1;
  // A chart's next version may generate a longer word.
  if (given.length !== old.length) return old !== "" && looksRandom && /^[\w+/=-]{10,}$/.test(given);
  const isTextFile = /^[\t\n\r -~]*$/.test(given) && given.trim().includes("\n");
  return given.length < SHORTEST_PLAIN_WORD ? looksRandom : !isTextFile;
}

/** A short value may be part of another by chance, so it is replaced there only if that gives the stored one. */
function withStoredValues(value: string, stored: string | undefined, swaps: Swap[]): string {
  if (value === stored) return value;
  const given = fromBase64(value);
  const long = swaps.filter(([generated]) => generated === given || generated.length >= SHORTEST_PLAIN_WORD);
  if (stored !== undefined) {
    const old = fromBase64(stored);
    const isOwnSwap = swaps.some(([generated, was]) => generated === given && was === old);
    if (isOwnSwap || swapped(given, swaps) === old) return stored;
  }
  const text = swapped(given, long);
  return text === given ? value : toBase64(text);
}

/** The text that one swap puts in is not searched by the next. */
function swapped(text: string, [first, ...rest]: Swap[]): string {
  if (!first) return text;
  const parts = text.split(first[0]);
  return parts.map((part) => swapped(part, rest)).join(first[1]);
}

/** Latin-1 has one character for each byte, so a binary value survives. */
export function fromBase64(value: string): string {
  return Buffer.from(value, "base64").toString("latin1");
}

export function toBase64(text: string): string {
  return Buffer.from(text, "latin1").toString("base64");
}
