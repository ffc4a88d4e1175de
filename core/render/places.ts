import { type Node, textAt } from "../manifests/yaml/tree";
import { documentsIn, itemsOf, nameOf } from "./documents";
import type { InputFile } from "./sops";
import type { Place } from "./workspace";

/** An Output is YAML that a tool has printed, or that a file holds. */
export interface Output {
  bytes: Uint8Array;
  /** The objects that parse. If the text does not, there are none. */
  documents: Node[];
  /** Returns the place in the user's files that a line of the output came from. */
  placeOf(line: number | undefined): Place;
}

interface Source {
  path: string;
  node: Node;
  /** This has the same shape as `node`, and the lines of the file on disk. */
  written: Node;
}

/** One step from a node to its child. An item of a list is known by its name, since a patch lists only some. */
interface Step {
  key: string | number;
  node: Node;
}

/**
 * outputFrom describes what a tool has made of some files. A line of the output is traced by its object and its field:
 * `spec.replicas` of the Deployment `prod-web` is in the file that has a Deployment `web` with that field and value.
 * List an object's own file before its patches. What no file has is put down to `origin`.
 */
export function outputFrom(bytes: Uint8Array, files: InputFile[], origin: string): Output {
  const documents = documentsIn(bytes) ?? [];
  const sources = files.flatMap(({ path, bytes, encrypted }) => {
    const [nodes = [], written] = [documentsIn(bytes), encrypted && documentsIn(encrypted)];
    return nodes.map((node, index): Source => ({ path, node, written: written?.[index] ?? node }));
  });
  const byKind = Map.groupBy(sources, ({ node }) => textAt(node, "kind"));

  function placeOf(line = 0): Place {
    const document = documents.findLast((one) => one.line <= line);
    if (!document) return { origin };
    const similar = (byKind.get(textAt(document, "kind")) ?? []).filter(({ node }) =>
      nameOf(document).includes(nameOf(node)),
    );
    const longest = Math.max(...similar.map(({ node }) => nameOf(node).length));
    const steps = line === document.line ? [] : stepsTo(document, line);
    const matches = similar.filter(({ node }) => nameOf(node).length === longest).map((one) => follow(one, steps));
    return matches.toSorted((a, b) => b.score - a.score)[0]?.place ?? { origin };
  }
  return { bytes, documents, placeOf };
}

export function outputOf(file: InputFile): Output {
  const { path: origin, bytes } = file;
  if (file.encrypted) return outputFrom(bytes, [file], origin);
  return { bytes, documents: documentsIn(bytes) ?? [], placeOf: (line) => ({ origin, line }) };
}

function stepsTo(node: Node, line: number): Step[] {
  const children =
    node.kind === "map"
      ? [...node.entries].map(([key, entry]) => ({ key, ...entry }))
      : itemsOf(node).map((item, key) => ({ key, node: item, line: item.line }));
  const step = children.findLast((child) => child.line <= line);
  return step ? [step, ...stepsTo(step.node, line)] : [];
}

/** Goes along the steps for as far as the source has them. It scores one for each, and a half for the same value. */
function follow(source: Source, steps: Step[]): { place: Place; score: number } {
  let { node, written } = source;
  let [line, score] = [written.line, 0];
  for (const step of steps) {
    const name = textAt(step.node, "name");
    const key =
      typeof step.key === "number" && name ? itemsOf(node).findIndex((one) => textAt(one, "name") === name) : step.key;
    const [next, nextWritten] = [childOf(node, key), childOf(written, key)];
    if (!next || !nextWritten) break;
    [node, written, line] = [next.node, nextWritten.node, nextWritten.line];
    score += node.kind === "scalar" && step.node.kind === "scalar" && node.text === step.node.text ? 1.5 : 1;
  }
  return { place: { origin: source.path, line }, score };
}

function childOf(node: Node, key: string | number): { node: Node; line: number } | undefined {
  if (typeof key === "string") return node.kind === "map" ? node.entries.get(key) : undefined;
  const item = itemsOf(node)[key];
  return item && { node: item, line: item.line };
}
