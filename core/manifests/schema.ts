import generated from "./schema.generated.json";

/**
 * Types are written as text: `string`, `int32`, `int64`, `boolean`, `base64`, `quantity`, `intOrString`, `dropped` (set
 * by a server), `=A|B` (a choice), `[]T` (a list), `{}T` (a map), or the name of a struct.
 */
export interface StructType {
  fields: Record<string, string>;
  required?: string[];
}

export const STRUCTS: ReadonlyMap<string, StructType> = new Map(Object.entries<StructType>(generated.types));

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
