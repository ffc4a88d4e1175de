import { isObject } from "../lib/json";
import { makePod } from "../manifests/pods";
import type { Declaration, NodeObject } from "../model/manifest";
import type { ValuePath } from "../model/rendering";
import { describeObject } from "../sources/entry";
import { fromBase64, type KeptSecrets, toBase64 } from "./generated-secrets";

// A chart that podwright renders itself is rendered twice, and what differs between the two is generated. Each such value
// gets its stored counterpart back, and all else is taken as it is. With the user's edit from `db` to `db2`:
//
//   Key        First rendering       Second rendering      Stored               Result
//   password   Xk3f                  9fQa                  Old1                 Old1
//   url        app:Xk3f@db2          app:9fQa@db2          app:Old1@db          app:Old1@db2

/** Spot is one generated value of one object. */
interface Spot {
  declaration: Declaration;
  path: ValuePath;
  first: unknown;
  second: unknown;
  stored: unknown;
}

/** A Swap has one generated text as the two renderings and the stored object have it. */
type Swap = [first: string, second: string, stored: string];

const WORD = /[A-Za-z0-9]+/g;
/** A shorter word may be in both renderings of a random text by chance. */
const SHORTEST_CHOSEN_WORD = 5;

/** keepGeneratedValues gives each value that a chart has generated its stored value, wherever in an object it is. */
export function keepGeneratedValues(
  declarations: Declaration[],
  storedOf: (declaration: Declaration) => NodeObject | undefined,
): KeptSecrets {
  const spots = declarations.flatMap((declaration) => spotsOf(declaration, storedOf));
  if (spots.length === 0) return { declarations, kept: [] };
  const objects = new Map(spots.map(({ declaration }) => [declaration, declaration.object]));
  const put = ({ declaration, path }: Spot, value: unknown): void => {
    const encoded = isInSecret(declaration, path) ? toBase64(String(value)) : value;
    objects.set(declaration, withValueAt(objects.get(declaration), path, encoded) as NodeObject);
  };

  const { marks = [], values = [] } = Object.groupBy(spots, ({ path }) =>
    path.at(-2) === "annotations" || path.at(-2) === "labels" ? "marks" : "values",
  );
  const swaps: Swap[] = [];
  const kept: string[] = [];
  // A short value goes first, since a longer one may contain it.
  for (const spot of values.toSorted((a, b) => String(a.first).length - String(b.first).length)) {
    const { value, hidesEdit } = restore(spot, swaps);
    put(spot, value);
    if (hidesEdit) kept.push(`${describeObject(spot.declaration)} keeps its stored value of ${spot.path.at(-1)}`);
  }
  // A checksum of generated content differs each time. It is there to replace pods when that content changes.
  const hasNewContent = [...objects].some(
    ([declaration, object]) =>
      (object?.kind === "Secret" || object?.kind === "ConfigMap") &&
      !declaration.hook &&
      !Bun.deepEquals(object.data, (storedOf(declaration) as typeof object | undefined)?.data),
  );
  for (const spot of hasNewContent ? [] : marks) if (spot.stored !== undefined) put(spot, spot.stored);
  return { declarations: declarations.map((one) => withObject(one, objects.get(one))), kept };
}

/** Returns an object without its generated values, so that it is the same for each rendering. */
export function withoutGenerated({ object, rendered }: Declaration): NodeObject | undefined {
  if (!rendered?.generated) return object;
  const paths = [...rendered.generated.map(({ path }) => path), ["metadata", "uid"]];
  return paths.reduce((rest, path) => withValueAt(rest, path, "") as NodeObject, object);
}

function withObject(declaration: Declaration, object: NodeObject | undefined): Declaration {
  if (!object) return declaration;
  if (object.kind !== "Pod") return { ...declaration, object };
  // A Pod's UID is a digest of its content.
  return { ...declaration, object: makePod({ ...object.metadata, uid: undefined }, object.spec) };
}

function spotsOf(declaration: Declaration, storedOf: (declaration: Declaration) => NodeObject | undefined): Spot[] {
  const { object, rendered } = declaration;
  const before = rendered?.generated && storedOf(declaration);
  return (rendered?.generated ?? []).map(({ path, other }) => {
    const [first, second, stored] = [valueAt(object, path, object), other, valueAt(before, path, object)].map(
      (value) => (typeof value === "string" && isInSecret(declaration, path) ? fromBase64(value) : value),
    );
    return { declaration, path, first, second, stored };
  });
}

function isInSecret({ kind }: Declaration, [top]: ValuePath): boolean {
  return kind === "Secret" && top === "data";
}

/** Returns what a spot should hold, and adds to `swaps` what it has learned. */
function restore({ first, second, stored }: Spot, swaps: Swap[]): { value: unknown; hidesEdit?: boolean } {
  if (typeof first !== "string" || typeof second !== "string") return { value: stored ?? first };
  const longestFirst = swaps.toSorted(([a], [b]) => b.length - a.length);
  const [own, other] = longestFirst.reduce(
    ([a, b], [one, two, old]) =>
      a.includes(one) && b.includes(two) ? [a.split(one).join(old), b.split(two).join(old)] : [a, b],
    [first, second],
  );
  if (own === other || typeof stored !== "string" || stored === "") return { value: own };

  const ofWords = wordSwaps(own, other, stored);
  if (ofWords) {
    swaps.push(...ofWords);
    return { value: own.replace(WORD, (word) => ofWords.find(([generated]) => generated === word)?.[2] ?? word) };
  }
  swaps.push([first, second, stored]);
  const chosen = wordsOf(own).filter((word) => word.length >= SHORTEST_CHOSEN_WORD && wordsOf(other).includes(word));
  const isPem = own.startsWith("-----BEGIN ");
  return { value: stored, hidesEdit: !isPem && chosen.some((word) => !stored.includes(word)) };
}

/**
 * In a text that is only partly generated, such as a URL, the generated words are those in which the renderings differ. Their
 * stored counterparts are the words of the same lengths that only the stored text has. Returns nothing if that is in doubt.
 */
function wordSwaps(first: string, second: string, stored: string): Swap[] | undefined {
  if (first.replace(WORD, "a") !== second.replace(WORD, "a")) return undefined;
  const [words, others] = [wordsOf(first), wordsOf(second)];
  const generated = [...new Map(words.flatMap((word, at) => (word === others[at] ? [] : [[word, others[at] ?? ""]])))];
  if (!words.some((word, at) => word === others[at])) return undefined;
  const old = [...new Set(wordsOf(stored))].filter(
    (word) => !words.includes(word) && generated.some(([{ length }]) => length === word.length),
  );
  const swaps = generated.map(([word, other], at): Swap => [word, other, old[at] ?? ""]);
  return old.length === swaps.length && swaps.every(([word, , was]) => was.length === word.length) ? swaps : undefined;
}

function wordsOf(text: string): string[] {
  return text.match(WORD) ?? [];
}

/** The path is one of `model`. In another object, an item of a list is found by its name, since it may have moved. */
function valueAt(root: unknown, [key, ...rest]: ValuePath, model: unknown): unknown {
  if (key === undefined || root === undefined) return root;
  const childOf = (parent: unknown): unknown => (parent instanceof Object ? Reflect.get(parent, key) : undefined);
  const like = childOf(model);
  const name = Array.isArray(root) && isObject(like) ? like.name : undefined;
  const child =
    name && Array.isArray(root) && root !== model ? root.find((item) => item?.name === name) : childOf(root);
  return valueAt(child, rest, like);
}

function withValueAt(root: unknown, [key, ...rest]: ValuePath, value: unknown): unknown {
  if (key === undefined) return value;
  if (Array.isArray(root)) return root.map((item, index) => (index === key ? withValueAt(item, rest, value) : item));
  return isObject(root) ? { ...root, [key]: withValueAt(root[key], rest, value) } : root;
}
