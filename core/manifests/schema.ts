import { CUSTOM_STRUCTS } from "./custom-schema";
import generated from "./schema.generated.json";
import type { StructType } from "./struct-type";

export const STRUCTS: ReadonlyMap<string, StructType> = new Map(
  Object.entries<StructType>({ ...generated.types, ...CUSTOM_STRUCTS }),
);

/** Every kind that an API server has built in. */
export const BUILT_IN_KINDS: readonly string[] = generated.kinds;

export function fieldType({ fields }: StructType, name: string): string | undefined {
  return Object.hasOwn(fields, name) ? fields[name] : undefined;
}

/** `T` for `[]T` or `T`. */
export function itemType(type: string): string {
  return type.startsWith("[]") ? type.slice(2) : type;
}

export function isFieldName(name: string): boolean {
  return STRUCTS.values().some((struct) => fieldType(struct, name) !== undefined);
}
