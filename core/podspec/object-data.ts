import type { ObjectLookup } from "../model/manifest";
import type { ObjectName } from "../model/pod";

export type DataKind = "ConfigMap" | "Secret";

/** A value is decoded only when it is used. */
export type ObjectData = Map<string, () => Buffer>;

/** Returns the keys of a ConfigMap or a Secret, if it exists. A ConfigMap's `binaryData` is only for files. */
export function objectData(
  objects: ObjectLookup,
  kind: DataKind,
  name: ObjectName,
  use: "files" | "environment",
): ObjectData | undefined {
  if (kind === "Secret") {
    const secret = objects.secret(name);
    return secret && new Map(entries(secret.data, "base64"));
  }
  const configMap = objects.configMap(name);
  if (!configMap) return undefined;
  const binary = use === "files" ? entries(configMap.binaryData, "base64") : [];
  return new Map([...entries(configMap.data, "utf8"), ...binary]);
}

export function notFound(kind: string, name: string): string {
  return `${kind.toLowerCase()} "${name}" not found`;
}

function entries(data: Record<string, string> | undefined, encoding: BufferEncoding): [string, () => Buffer][] {
  return Object.entries(data ?? {}).map(([key, value]) => [key, () => Buffer.from(value ?? "", encoding)]);
}
