import type { Field } from "./field";
import { itemType, STRUCTS } from "./schema";
import { SUPPORT } from "./support-table";

/** Notes or refuses each field of a sound value that podwright does not act on. */
export function checkSupport(field: Field, type: string): void {
  const { value } = field;
  const struct = STRUCTS.get(itemType(type));
  if (!struct || !(value instanceof Object)) return;
  if (Array.isArray(value)) {
    for (const index of value.keys()) checkSupport(field.child(index), itemType(type));
    return;
  }
  const { noted = {}, refused = {} } = SUPPORT[type] ?? {};
  for (const key of Object.keys(value)) {
    const member = field.child(key);
    const rule = noted[key] ?? refused[key];
    if (!rule) checkSupport(member, struct.fields[key] ?? "");
    else if (rule.quiet(member.value)) continue;
    else if (key in noted) member.note(rule.message);
    else member.refuse(rule.message);
  }
}
