import { closest } from "./diagnostics";
import type { Field } from "./field";
import { fieldType, STRUCTS } from "./schema";
import type { StructType } from "./struct-type";
import { type Suggestion, suggestFor } from "./suggestions";
import { describe, readScalar } from "./values";
import { isNull, type MapNode, type Node } from "./yaml/tree";

/** `warn` turns unknown and repeated keys into notes. `chart` does that only for repeated keys, as Helm takes those. */
export type Validation = "strict" | "chart" | "warn";

interface StructureContext {
  kind: string;
  validate: Validation;
  /** If this is given, the path of each unknown field is added to it. */
  unknownFields?: string[];
}

/** The plain value of an object, checked against its kind's schema. It is sound only if no error was reported. */
export function readStructure(node: Node, root: Field, context: StructureContext): unknown {
  return read(node, context.kind, root, context);
}

function read(node: Node, type: string, field: Field, context: StructureContext): unknown {
  if (type === "any") return readFreeForm(node);
  const struct = STRUCTS.get(type);
  if (struct || type.startsWith("{}")) {
    if (node.kind !== "map") {
      const advice = node.kind === "list" ? 'Remove the "- " or the brackets' : adviceForMap(struct);
      return field.error(`must be a map, not ${describe(node)}. ${advice}`);
    }
    reportReplacedKeys(node, field, context.validate);
    return struct ? readStruct(node, type, struct, field, context) : readMap(node, type.slice(2), field, context);
  }
  if (!type.startsWith("[]")) return readScalar(node, type, field);
  if (node.kind !== "list") {
    return field.error(`must be a list, not ${describe(node)}. Begin each item with "- ", or write [one, two]`);
  }
  return node.items.map((item, index) => {
    if (!isNull(item)) return read(item, type.slice(2), field.child(index), context);
    return type === "[]string" ? "" : field.child(index).error("is an empty item. Fill it in or remove it");
  });
}

/** readFreeForm returns a value as it is written. Keys with no value are left out, as an API server leaves them out. */
function readFreeForm(node: Node): unknown {
  if (node.kind === "scalar") return node.value;
  if (node.kind === "list") return node.items.map(readFreeForm);
  const entries = [...node.entries].filter(([, entry]) => !isNull(entry.node));
  return Object.fromEntries(entries.map(([key, entry]) => [key, readFreeForm(entry.node)]));
}

function adviceForMap(struct: StructType | undefined): string {
  const [example = "key"] = struct?.required ?? (struct?.fields.name ? ["name"] : []);
  return `Write "${example}: value", with a space after the colon`;
}

function readMap(node: MapNode, type: string, field: Field, context: StructureContext): object {
  const entries = [...node.entries].flatMap(([key, { node: value, respelt }]) => {
    if (respelt) field.child(key).note("is how kubectl reads this key. To keep it as typed, put it in quotes");
    if (!isNull(value)) return [[key, read(value, type, field.child(key), context)]];
    // A label or a data key with nothing after it exists, and is empty.
    return type === "quantity" ? [] : [[key, ""]];
  });
  return Object.fromEntries(entries);
}

function readStruct(node: MapNode, name: string, struct: StructType, field: Field, context: StructureContext): object {
  const result: Record<string, unknown> = {};
  const accountedFor = new Set<string>();
  for (const [key, { node: value }] of node.entries) {
    const type = fieldType(struct, key);
    if (type === undefined) {
      const suggestion = suggestFor(key, struct, context.kind, field.path);
      if (suggestion?.kind === "misspelt" && context.validate !== "warn") accountedFor.add(suggestion.name);
      context.unknownFields?.push(field.child(key).path);
      reportUnknownKey(field.child(key), `is not a field of ${name}`, suggestion, context.validate);
    } else if (type !== "dropped" && !isNull(value)) {
      const member =
        name === "EnvVar" && key === "value"
          ? readEnvValue(value, field.child(key))
          : read(value, type, field.child(key), context);
      if (member !== undefined) result[key] = member;
      // An empty choice counts as absent; any other value that came to nothing has had its error.
      if (member !== undefined || value.kind !== "scalar" || value.value !== "") accountedFor.add(key);
    }
  }
  for (const key of struct.required ?? []) {
    if (!accountedFor.has(key)) field.child(key).error("is required. Add it");
  }
  return result;
}

function readEnvValue(node: Node, field: Field): unknown {
  if (node.kind !== "scalar" || typeof node.value === "string") return readScalar(node, "string", field);
  field.note(`is ${describe(node)}, and is taken as typed. A cluster needs quotes around it`);
  return node.text;
}

function reportUnknownKey(field: Field, fault: string, suggestion: Suggestion | undefined, validate: Validation): void {
  let advice = validate === "warn" ? "" : ". Remove it, or pass --validate=warn if it is newer than podwright";
  if (suggestion?.kind === "misspelt") advice = `. Did you mean "${suggestion.name}"?`;
  if (suggestion?.kind === "misplaced") {
    advice = `. It belongs ${suggestion.under ? `under ${suggestion.under}` : "at the top level"}`;
  }
  if (validate === "warn") field.note(`${fault}, and is left out${advice}`);
  else field.error(`${fault}${advice}`);
}

/** For a map that has no schema of its own, such as a List. */
export function checkKeys(node: MapNode, keys: string[], field: Field, { kind, validate }: StructureContext): void {
  reportReplacedKeys(node, field, validate);
  for (const key of node.entries.keys().filter((key) => !keys.includes(key))) {
    const name = closest(key, keys);
    const suggestion = name === undefined ? undefined : ({ kind: "misspelt", name } as const);
    reportUnknownKey(field.child(key), `is not a field of ${kind}`, suggestion, validate);
  }
}

function reportReplacedKeys({ replaced }: MapNode, parent: Field, validate: Validation): void {
  for (const { key, firstLine, line, by } of replaced) {
    const field = parent.child(key);
    if (by === "merge") {
      field.note(`is replaced by the << on line ${line}, as kubectl reads it. Put the << first`, firstLine);
    } else if (parent.path === "" && key === "kind") {
      // Letting this pass would drop a whole object.
      field.error(`is also on line ${firstLine}. Put a line of --- between objects`, line);
    } else if (validate !== "strict") {
      field.note(`is also on line ${firstLine}; the last one counts`, line);
    } else {
      const advice = key === "name" ? ', or begin a new item with "- "' : "";
      field.error(`is repeated: it is also on line ${firstLine}. Remove one${advice}`, line);
    }
  }
}
