import { printable } from "../../lib/text";
import { quoted } from "../../manifests/diagnostics";
import { objectLabel } from "../../manifests/kinds";
import type { NodeObject } from "../../model/manifest";
import type { ObjectName } from "../../model/pod";
import type { TraefikReference } from "../../model/route-objects";
import { objectKey } from "../../sources/entry";
import type { RouteObjects } from "../plan";
import { closeRoute } from "./problem";

type Kind = NodeObject["kind"];
type OfKind<K> = Extract<NodeObject, { kind: K }>;

export function find<K extends Kind>(objects: RouteObjects, kind: K, name: ObjectName): OfKind<K> | undefined {
  return objects.entries.get(objectKey(kind, name))?.object as OfKind<K> | undefined;
}

/** need returns an object, or closes the route that refers to it. */
export function need<K extends Kind>(objects: RouteObjects, kind: K, name: ObjectName): OfKind<K> {
  const label = (): string => printable(objectLabel(kind, name));
  return find(objects, kind, name) ?? closeRoute(`the ${label()} does not exist. Sync it, or correct the name`);
}

/** needReferenced finds one of Traefik's objects by its name, or by Traefik's `NAMESPACE-NAME@kubernetescrd`. */
export function needReferenced<K extends Kind>(
  objects: RouteObjects,
  kind: K,
  reference: TraefikReference,
  namespace: string,
): OfKind<K> {
  const [name = "", provider] = reference.name.split("@");
  if (provider === undefined) return need(objects, kind, { namespace: reference.namespace || namespace, name });
  const label = `the ${kind} ${quoted(reference.name)}`;
  if (provider !== "kubernetescrd") {
    closeRoute(`${label} belongs to another of Traefik's providers. Write it as a ${kind} object, and refer to that`);
  }
  const dashed = (text: string): string => text.replace(/[^a-zA-Z0-9]+/g, "-");
  const candidates: NodeObject[] = objects.all(kind);
  const [found, other] = candidates.filter(
    ({ metadata }) => dashed(`${metadata.namespace}-${metadata.name}`) === dashed(name),
  );
  if (other) closeRoute(`${label} could mean two objects in different namespaces. Rename one`);
  return (found as OfKind<K>) ?? closeRoute(`${label} does not exist. Sync it, or correct the name`);
}

/** secretTexts returns the values of a Secret by their keys. */
export function secretTexts(objects: RouteObjects, name: ObjectName): Map<string, string> {
  const { data = {} } = need(objects, "Secret", name);
  return new Map(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]));
}

/** pemIn returns the first of these keys of a Secret. Traefik would take any text but PEM for the name of a file. */
export function pemIn(objects: RouteObjects, name: ObjectName, ...keys: string[]): string {
  const texts = secretTexts(objects, name);
  const pem = keys.map((key) => texts.get(key)).find((text) => text?.includes("-----BEGIN "));
  return pem ?? closeRoute(`the ${objectLabel("Secret", name)} has no PEM text under ${keys.join(" or ")}. Add it`);
}
