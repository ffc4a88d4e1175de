import { isObject } from "../lib/json";
import type { Declaration } from "../model/manifest";
import type { GeneratedValue, ValuePath } from "../model/rendering";

/** markGenerated marks the values that a chart has made up: those that differ in a second rendering of the same inputs. */
export function markGenerated(first: Declaration[], second: Declaration[]): Declaration[] {
  // An object with a generated name is new each time, so what refers to it must be too.
  const names = first.flatMap(({ name }, index) => (name === second[index]?.name ? [] : name));
  return first.map((declaration, index) => {
    const { object, rendered } = declaration;
    const twin = second[index];
    if (!rendered || twin?.kind !== declaration.kind || twin.name !== declaration.name) return declaration;
    const generated = [...differences(object, twin.object, [])]
      .filter(({ path, own }) => path.join(".") !== "metadata.uid" && !names.some((name) => String(own).includes(name)))
      .map(({ path, other }): GeneratedValue => ({ path, other }));
    return generated.length > 0 ? { ...declaration, rendered: { ...rendered, generated } } : declaration;
  });
}

function* differences(own: unknown, other: unknown, path: ValuePath): Generator<GeneratedValue & { own: unknown }> {
  if (Array.isArray(own) && Array.isArray(other)) {
    for (const [index, item] of own.entries()) yield* differences(item, other[index], [...path, index]);
  } else if (isObject(own) && isObject(other)) {
    for (const [key, value] of Object.entries(own)) yield* differences(value, other[key], [...path, key]);
  } else if (own !== other && typeof own === typeof other && typeof own !== "object") yield { path, own, other };
}
