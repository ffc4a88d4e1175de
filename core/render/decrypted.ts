import { digest } from "../lib/digest";
import { isObject } from "../lib/json";
import { type Node, nodeAt, textAt } from "../manifests/yaml/tree";
import { DECRYPTED_ANNOTATION } from "../model/rendering";
import { itemsOf, nameOf } from "./documents";

/** A shorter value counts only if it is the whole text, since it may be part of another by chance. */
const SHORTEST_PART = 8;
const SHORTEST_VALUE = 4;
const POD_SPECS = [["spec"], ["spec", "template", "spec"], ["spec", "jobTemplate", "spec", "template", "spec"]];

/**
 * protectDecrypted keeps decrypted values from being stored in the clear, where a chart or a variable has put them outside
 * a Secret. A ConfigMap is marked, and is then stored like a Secret. A container's variable or argument moves into a new
 * Secret, which is returned. That is named after its content, as by kustomize, so a new value still replaces the pods.
 */
export function protectDecrypted(document: Node, decrypted: Set<string>): Node[] {
  const values = [...decrypted].map((value) => value.trim()).filter(({ length }) => length >= SHORTEST_VALUE);
  const isDecrypted = (node: Node | undefined): boolean => {
    const text = (node && textAt(node)?.trim()) ?? "";
    return values.some((value) => (value.length < SHORTEST_PART ? text === value : text.includes(value)));
  };
  const kind = textAt(document, "kind");
  if (kind === "ConfigMap") {
    const data = ["data", "binaryData"].flatMap((key) => childrenOf(nodeAt(document, key)));
    if (data.some(isDecrypted)) put(document, ["metadata", "annotations", DECRYPTED_ANNOTATION], "true");
    return [];
  }

  const moved: Record<string, string> = {};
  const references: Node[] = [];
  const moveValue = (variable: Node, text: string): void => {
    const key = `value-${references.length}`;
    moved[key] = text;
    references.push(variable);
    put(variable, ["valueFrom", "secretKeyRef", "key"], key);
  };
  const specs = POD_SPECS.map((path) => nodeAt(document, ...path));
  const containers = specs.flatMap((spec) =>
    ["initContainers", "containers"].flatMap((key) => itemsOf(nodeAt(spec, key))),
  );
  for (const container of containers) {
    // A Secret's value is not searched for $(NAME), so one that has such a reference keeps it outside the Secret.
    const variables = itemsOf(nodeAt(container, "env"));
    const texts = [
      ...variables.map((variable) => nodeAt(variable, "value")),
      ...["command", "args"].flatMap((key) => itemsOf(nodeAt(container, key))),
    ].filter(isDecrypted);
    const added: Node[] = [];
    for (const node of texts) {
      if (node?.kind !== "scalar") continue;
      const owner = variables.find((variable) => nodeAt(variable, "value") === node);
      if (owner?.kind === "map" && !/\$[($]/.test(node.text)) {
        owner.entries.delete("value");
        moveValue(owner, node.text);
        continue;
      }
      const text = node.text.replace(/(\$\([^)]*\))|(?:(?!\$\()(?:\$\$|.))+/gs, (part, reference) => {
        if (reference || !isDecrypted(nodeOf(part, node.line))) return part;
        const name = `PODWRIGHT_DECRYPTED_${references.length}`;
        const variable = nodeOf({ name }, node.line);
        added.push(variable);
        moveValue(variable, part.replaceAll("$$", "$"));
        return `$(${name})`;
      });
      Object.assign(node, { text, value: text });
    }
    if (added.length > 0)
      setChild(container, "env", { kind: "list", line: container.line, items: [...added, ...variables] });
  }
  if (references.length === 0) return [];

  const name = `${nameOf(document)}-decrypted-${digest(JSON.stringify([kind, moved])).slice(0, 10)}`;
  for (const variable of references) put(variable, ["valueFrom", "secretKeyRef", "name"], name);
  const namespace = textAt(document, "metadata", "namespace");
  const hook = ["helm.sh/hook", "helm.sh/hook-weight"].map((key) => [
    key,
    textAt(document, "metadata", "annotations", key),
  ]);
  const metadata = { name, namespace, annotations: Object.fromEntries(hook) };
  return [nodeOf({ apiVersion: "v1", kind: "Secret", metadata, stringData: moved }, document.line)];
}

function childrenOf(node: Node | undefined): Node[] {
  return node?.kind === "map" ? [...node.entries.values()].map((entry) => entry.node) : [];
}

function put(root: Node, [key = "", ...rest]: string[], text: string): void {
  const existing = nodeAt(root, key);
  const child =
    rest.length === 0 ? nodeOf(text, root.line) : existing?.kind === "map" ? existing : nodeOf({}, root.line);
  setChild(root, key, child);
  if (rest.length > 0) put(child, rest, text);
}

function setChild(parent: Node, key: string, node: Node): void {
  if (parent.kind === "map") parent.entries.set(key, { line: node.line, node, respelt: false });
}

function nodeOf(value: unknown, line: number): Node {
  if (!isObject(value)) return { kind: "scalar", line, value: String(value), text: String(value), quoted: true };
  const map: Node = { kind: "map", line, entries: new Map(), replaced: [] };
  for (const [key, item] of Object.entries(value)) if (item !== undefined) setChild(map, key, nodeOf(item, line));
  return map;
}
