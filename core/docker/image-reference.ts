import { Failure } from "../lib/errors";
import { printable, truncate } from "../lib/text";

const LONGEST_REFERENCE = 600;
const IMAGE_ID = /^sha256:[0-9a-f]{64}$/;
const REGISTRY = /^(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(?::\d+)?$/;
const COMPONENT = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/;
const PARTS = /^([^@]+?)(:\w[\w.-]{0,127})?(@[a-z0-9+._-]+:[0-9a-fA-F]{32,})?$/;

/**
 * The reference as the engine should get it, or undefined if it is none. A valid one is safe in a URL's path, where
 * escaping would not help: the engine decodes a path before it picks the route.
 *
 * The tag is always spelt out. Without one, a pull fetches every tag, and `db` matches any image whose ID begins so.
 */
export function normalizeReference(reference: string): string | undefined {
  if (IMAGE_ID.test(reference)) return reference;
  const [, name, tag, digest] = (reference.length <= LONGEST_REFERENCE && PARTS.exec(reference)) || [];
  const components = name?.split("/") ?? [];
  const valid = components.every(
    (component, index) =>
      COMPONENT.test(component) || (index === 0 && components.length > 1 && REGISTRY.test(component)),
  );
  if (!name || !valid) return undefined;
  return name + (digest ?? tag ?? ":latest");
}

export function engineReference(reference: string): string {
  const normal = normalizeReference(reference);
  if (normal) return normal;
  throw new Failure(
    "failed",
    `invalid reference format: "${printable(truncate(reference, 200))}" is not [REGISTRY/]NAME[:TAG][@DIGEST] with a lower-case name`,
  );
}
