/**
 * Types are written as text: `string`, `int32`, `int64`, `boolean`, `base64`, `quantity`, `intOrString`, `dropped` (set
 * by a server), `any` (a free-form value), `=A|B` (a choice), `[]T` (a list), `{}T` (a map), or the name of a struct.
 */
export interface StructType {
  fields: Record<string, string>;
  required?: string[];
}
