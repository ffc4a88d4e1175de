import { isUtf8 } from "node:buffer";
import type { EnvFromSource } from "kubernetes-types/core/v1";
import type { Container, EnvVar, EnvVarSource } from "../model/pod";
import { type PodContext, SetupError } from "../model/pod-setup";
import { type DownwardFacts, fieldValue, resourceValue } from "./downward-api";
import { fileValue } from "./env-file";
import { type DataKind, notFound, type ObjectData, objectData } from "./object-data";
import { serviceVariables } from "./service-variables";
import { configError } from "./setup-errors";

export type Environment = ReadonlyMap<string, string>;

type Scope = Pick<PodContext, "pod" | "objects" | "readVolumeFile">;

// This is more than Linux passes to a program. Without a limit, variables that double each other would fill the memory.
const MAX_EXPANDED_LENGTH = 2 * 1024 * 1024;

/** Replaces `$(NAME)` where NAME is known and leaves it otherwise. `$$` is one `$`. */
export function expand(text: string, variables: Environment): string {
  let length = text.length;
  // A `$(` that is never closed is plain text. Cutting it off first keeps the search linear.
  const end = text.lastIndexOf(")") + 1;
  const expanded = text.slice(0, end).replace(/\$\$|\$\(([^)]*)\)/g, (match, name: string | undefined) => {
    const value = name === undefined ? "$" : (variables.get(name) ?? match);
    length += value.length - match.length;
    if (length > MAX_EXPANDED_LENGTH)
      throw configError("a value grows past 2 MiB as its $(VAR) references are expanded");
    return value;
  });
  return expanded + text.slice(end).replaceAll("$$", () => "$");
}

/**
 * Sets the Services' variables, then `envFrom`, then `env`, each in order. A later value wins, and may refer to earlier
 * ones.
 */
export function environmentOf(context: Scope & DownwardFacts, container: Container): Environment {
  const variables = new Map(serviceVariables(context.objects.linkedServices?.() ?? []));
  const set = (name: string, value: string | Buffer | undefined): void => {
    if (value !== undefined) variables.set(name, requireTextValue(name, value));
  };
  for (const source of container.envFrom ?? []) {
    for (const [key, read] of importedData(context, source) ?? []) set(`${source.prefix ?? ""}${key}`, read());
  }
  for (const variable of container.env ?? [])
    set(variable.name, variableValue(context, container, variable, variables));
  return variables;
}

/** Throws what `environmentOf` would for an object or a key that is required and absent. */
export function checkEnvironmentReferences(scope: Scope, container: Container): void {
  for (const source of container.envFrom ?? []) importedData(scope, source);
  for (const { value, valueFrom } of container.env ?? []) if (!value && valueFrom) keyValue(scope, valueFrom);
}

function variableValue(
  context: Scope & DownwardFacts,
  container: Container,
  { name, value, valueFrom }: EnvVar,
  earlier: Environment,
): string | Buffer | undefined {
  if (value || !valueFrom) return expand(value ?? "", earlier);
  const { fieldRef, resourceFieldRef, configMapKeyRef, secretKeyRef, fileKeyRef } = valueFrom;
  if (fileKeyRef) return fileValue(context, fileKeyRef);
  if (configMapKeyRef || secretKeyRef) return keyValue(context, valueFrom);
  const selected = fieldRef
    ? fieldValue(context, fieldRef.fieldPath)
    : resourceFieldRef && resourceValue(context, resourceFieldRef, container.name);
  if (selected !== undefined) return selected;
  throw configError(`the variable ${name} has a valueFrom that is not supported: ${JSON.stringify(valueFrom)}`);
}

function importedData(scope: Scope, { configMapRef, secretRef }: EnvFromSource): ObjectData | undefined {
  const reference = configMapRef ?? secretRef;
  return reference && requiredData(scope, configMapRef ? "ConfigMap" : "Secret", reference);
}

function keyValue(scope: Scope, { configMapKeyRef, secretKeyRef }: EnvVarSource): Buffer | undefined {
  const reference = configMapKeyRef ?? secretKeyRef;
  if (!reference) return undefined;
  const kind = configMapKeyRef ? "ConfigMap" : "Secret";
  const read = requiredData(scope, kind, reference)?.get(reference.key);
  if (read || reference.optional) return read?.();
  throw configError(`couldn't find key ${reference.key} in ${kind} ${scope.pod.metadata.namespace}/${reference.name}`);
}

function requiredData(
  { pod, objects }: Scope,
  kind: DataKind,
  { name = "", optional }: { name?: string; optional?: boolean },
): ObjectData | undefined {
  const data = objectData(objects, kind, { namespace: pod.metadata.namespace, name }, "environment");
  if (!data && !optional) throw configError(notFound(kind, name));
  return data;
}

/** Binary data is refused here, because the engine's own error would quote the value. The kubelet fails on it too. */
function requireTextValue(name: string, value: string | Buffer): string {
  const text = value.toString();
  if (!text.includes("\0") && (typeof value === "string" || isUtf8(value))) return text;
  const message = `the value of the variable ${name} is not text. Mount binary data as a volume instead.`;
  throw new SetupError("CreateContainerError", message);
}
