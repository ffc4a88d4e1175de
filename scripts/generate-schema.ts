// Boils Kubernetes' OpenAPI document down to what core/manifests/schema.ts reads.
//   kubectl get --raw /openapi/v2 > swagger.json
//   bun scripts/generate-schema.ts swagger.json
import { join } from "node:path";
import { complain, print } from "../cli/output";
import { messageOf } from "../core/lib/errors";
import { isKind, KINDS } from "../core/manifests/kinds";
import type { StructType } from "../core/manifests/struct-type";

interface Definition {
  $ref?: string;
  type?: string;
  format?: string;
  enum?: string[];
  items?: Definition;
  additionalProperties?: Definition;
  properties?: Record<string, Definition>;
  required?: string[];
  "x-kubernetes-group-version-kind"?: { group: string; version: string; kind: string }[];
}

interface OpenApi {
  info: { version: string };
  definitions: Record<string, Definition>;
}

const OUTPUT = join(import.meta.dir, "../core/manifests/schema.generated.json");
const SPECIAL_TYPES: Record<string, string> = { Quantity: "quantity", IntOrString: "intOrString" };
/** Two API groups have a type of this name. */
const RENAMED: Record<string, string> = { "io.k8s.api.discovery.v1.EndpointPort": "EndpointSlicePort" };
/** The OpenAPI document calls these required, but the API server gives them a default. */
const DEFAULTED = ["PodFailurePolicyOnPodConditionsPattern.status", "EndpointSlice.endpoints"];
const METADATA_SET_BY_SERVER = [
  "creationTimestamp",
  "deletionGracePeriodSeconds",
  "deletionTimestamp",
  "generation",
  "managedFields",
  "ownerReferences",
  "resourceVersion",
  "selfLink",
  "uid",
];

function isSetByServer(owner: string, definition: Definition, field: string): boolean {
  if (owner === "ObjectMeta") return METADATA_SET_BY_SERVER.includes(field);
  return field === "status" && definition["x-kubernetes-group-version-kind"] !== undefined;
}

function condense({ definitions }: OpenApi): { kinds: string[]; types: Map<string, StructType> } {
  const types = new Map<string, StructType>();
  const fullNames = new Map<string, string>();

  function named(fullName: string): string {
    const name = RENAMED[fullName] ?? fullName.slice(fullName.lastIndexOf(".") + 1);
    const definition = definitions[fullName];
    if (!definition) throw new Error(`${fullName} is not defined`);
    if (!definition.properties) return SPECIAL_TYPES[name] ?? typeOf(definition);
    if (fullNames.get(name) === fullName) return name;
    if (fullNames.has(name)) throw new Error(`two types are called ${name}`);
    fullNames.set(name, fullName);
    const fields = Object.entries(definition.properties).map(([field, property]) => [
      field,
      isSetByServer(name, definition, field) ? "dropped" : typeOf(property),
    ]);
    // Kubernetes 1.24 to 1.27 had this field, so tools such as kompose still print it.
    if (name === "NetworkPolicy") fields.push(["status", "dropped"]);
    const required = definition.required?.filter((field) => !DEFAULTED.includes(`${name}.${field}`));
    types.set(name, { fields: Object.fromEntries(fields), required });
    return name;
  }

  function typeOf(definition: Definition): string {
    if (definition.$ref) return named(definition.$ref.replace("#/definitions/", ""));
    if (definition.items) return `[]${typeOf(definition.items)}`;
    if (definition.additionalProperties) return `{}${typeOf(definition.additionalProperties)}`;
    if (definition.enum) return `=${definition.enum.join("|")}`;
    if (definition.type === "integer") return definition.format ?? "int64";
    if (definition.type === "string") return definition.format === "byte" ? "base64" : "string";
    if (definition.type === "boolean") return "boolean";
    throw new Error(`no rule reads the type ${definition.type}`);
  }

  const kinds = new Set<string>();
  for (const [fullName, definition] of Object.entries(definitions)) {
    for (const { group, version, kind } of definition["x-kubernetes-group-version-kind"] ?? []) {
      if (!kind.endsWith("List")) kinds.add(kind);
      if (isKind(kind) && KINDS[kind].apiVersion === (group ? `${group}/${version}` : version)) named(fullName);
    }
  }
  return { kinds: [...kinds].sort(), types };
}

async function generate(path: string): Promise<void> {
  const document: OpenApi = await Bun.file(path).json();
  if (!document.definitions) throw new Error("it has no definitions: use the document at /openapi/v2");
  const { kinds, types } = condense(document);
  const credit = `Derived from the OpenAPI document of Kubernetes ${document.info.version}, copyright The Kubernetes Authors, Apache-2.0. Made by scripts/generate-schema.ts: do not edit.`;
  // A line for each type keeps the diff of an upgrade readable.
  const lines = [...types.keys()].sort().map((name) => `"${name}":${JSON.stringify(types.get(name))}`);
  await Bun.write(
    OUTPUT,
    `{\n"credit":${JSON.stringify(credit)},\n"kinds":${JSON.stringify(kinds)},\n"types":{\n${lines.join(",\n")}\n}\n}\n`,
  );
  print(`wrote ${types.size} types to ${OUTPUT}`);
}

const [path] = process.argv.slice(2);
try {
  if (!path) throw new Error("give the path of the document that `kubectl get --raw /openapi/v2` prints");
  await generate(path);
} catch (error) {
  complain("error", path ? `${path}: ${messageOf(error)}` : messageOf(error));
  process.exitCode = 2;
}
