import type { Field } from "./field";
import { itemType, STRUCTS } from "./schema";
import { SUPPORT } from "./support-table";

export interface UnsupportedField {
  field: Field;
  /** Otherwise it is only noted. */
  refused: boolean;
  message: string;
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
    if (!rule) yield* unsupportedFields(field, struct.fields[key] ?? "");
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
