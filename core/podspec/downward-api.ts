import type { ResourceFieldSelector } from "kubernetes-types/core/v1";
import type { NodeFacts } from "../model/node";
import { containersWithEphemeral, type Pod } from "../model/pod";
import { parseQuantity } from "../model/quantity";
import { effectiveLimitOf, requestOf } from "./qos";
import { millis } from "./resources";

export interface DownwardFacts {
  pod: Pod;
  node: NodeFacts;
  podIP: string;
}

/** Returns what a `fieldRef` selects, or undefined for a path that Kubernetes does not offer. */
export function fieldValue({ pod: { metadata, spec }, node, podIP }: DownwardFacts, path: string): string | undefined {
  const [, map, key] = /^metadata\.(labels|annotations)(?:\['(.+)'\])?$/.exec(path) ?? [];
  if (map) {
    const entries = new Map(Object.entries((map === "labels" ? metadata.labels : metadata.annotations) ?? {}));
    if (key !== undefined) return entries.get(key) ?? "";
    return [...entries.keys()]
      .sort()
      .map((name) => `${name}=${quoted(entries.get(name) ?? "")}`)
      .join("\n");
  }
  switch (path) {
    case "metadata.name":
      return metadata.name;
    case "metadata.namespace":
      return metadata.namespace;
    case "metadata.uid":
      return metadata.uid;
    case "spec.nodeName":
      return node.name;
    case "spec.serviceAccountName":
      return spec.serviceAccountName || spec.serviceAccount || "default";
    case "status.hostIP":
    case "status.hostIPs":
      return node.ip;
    case "status.podIP":
    case "status.podIPs":
      return podIP;
    default:
      return undefined;
  }
}

/** Returns what a `resourceFieldRef` selects, rounded up. A limit that is not set is the pod's, or else the node's size. */
export function resourceValue(
  { pod, node }: DownwardFacts,
  selector: ResourceFieldSelector,
  ownContainer?: string,
): string | undefined {
  const container = containersWithEphemeral(pod).find(({ name }) => name === (selector.containerName || ownContainer));
  const [, bound, resource] =
    /^(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)$/.exec(selector.resource) ?? [];
  if (!container || !resource) return undefined;
  const capacity: Record<string, number> = {
    cpu: node.cpuMillis / 1000,
    memory: node.memoryBytes,
    "ephemeral-storage": node.storageBytes,
  };
  const amount =
    bound === "requests"
      ? requestOf(container, resource)
      : effectiveLimitOf(pod, container, resource) || (capacity[resource] ?? 0);
  const whole = resource === "cpu" ? millis : Math.ceil;
  return String(Math.ceil(whole(amount) / whole(parseQuantity(selector.divisor ?? 1) || 1)));
}

const ESCAPES: Record<string, string> = {
  '"': '\\"',
  "\\": "\\\\",
  "\x07": "\\a",
  "\b": "\\b",
  "\f": "\\f",
  "\n": "\\n",
  "\r": "\\r",
  "\t": "\\t",
  "\v": "\\v",
};

/** Quotes text as a Go string literal, which is what programs that read these files parse. */
function quoted(text: string): string {
  const escaped = text.replace(/["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0;
    const [letter, digits] = code < 0x80 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return ESCAPES[character] ?? `\\${letter}${code.toString(16).padStart(digits, "0")}`;
  });
  return `"${escaped}"`;
}
