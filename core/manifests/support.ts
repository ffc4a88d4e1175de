import type { Field } from "./field";
import { fieldType, itemType, STRUCTS } from "./schema";
import { SUPPORT } from "./support-table";

export interface UnsupportedField {
  field: Field;
  /** Otherwise it is only noted. */
  refused: boolean;
  message: string;
}

export const NEWER_FIELD = "is newer than podwright";

/** These fields of a newer API change what runs, and are refused. The value, if any, is what podwright does anyway. */
const NEWER_REFUSED = new Map<string, string | undefined>([
  ["GRPCAction.mode", "Plaintext"],
  ["HTTPGetAction.protocol", "HTTP1"],
  ["EmptyDirVolumeSource.mode", undefined],
  ["VolumeMount.bindMountOptions", undefined],
]);
/** A newer API names the owners of a volume's files with these keys, in several types. */
const NEWER_OWNER_KEYS = ["user", "defaultUser"];

/** Judges a field that the schema lacks. Only a newer API server's pod has one. */
function* newerField(field: Field, type: string, key: string): Generator<UnsupportedField> {
  const name = `${type}.${key}`;
  if (field.value === null || field.value === NEWER_REFUSED.get(name)) return;
  yield { field, refused: NEWER_REFUSED.has(name) || NEWER_OWNER_KEYS.includes(key), message: NEWER_FIELD };
}

/** Each field of a sound value that podwright does not act on. */
export function* unsupportedFields(parent: Field, type: string): Generator<UnsupportedField> {
  const { value } = parent;
  const struct = STRUCTS.get(itemType(type));
  if (!struct || !(value instanceof Object)) return;
  if (Array.isArray(value)) {
    for (const index of value.keys()) yield* unsupportedFields(parent.child(index), itemType(type));
    return;
  }
  const { noted = {}, refused = {} } = SUPPORT[type] ?? {};
  for (const key of Object.keys(value)) {
    const field = parent.child(key);
    const rule = noted[key] ?? refused[key];
    const inner = fieldType(struct, key);
    if (inner === undefined) yield* newerField(field, type, key);
    else if (!rule) yield* unsupportedFields(field, inner);
    else if (field.present && !rule.quiet(field.value))
      yield { field, refused: !(key in noted), message: rule.message };
  }
}

export function checkSupport(root: Field, type: string): void {
  for (const { field, refused, message } of unsupportedFields(root, type)) {
    if (refused) field.refuse(message);
    else field.note(message);
  }
}
