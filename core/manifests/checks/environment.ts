import type { ObjectFieldSelector, ResourceFieldSelector } from "kubernetes-types/core/v1";
import type { Container, EnvVarSource, FileKeySelector } from "../../model/pod";
import { parseQuantity } from "../../model/quantity";
import { didYouMean, quoted } from "../diagnostics";
import type { Field } from "../field";
import {
  checkOneOf,
  checkText,
  DATA_KEY,
  DNS_SUBDOMAIN,
  ENV_NAME,
  hasBackstep,
  QUALIFIED_NAME,
  requireText,
} from "./rules";

const IDENTITY_PATHS = ["metadata.name", "metadata.namespace", "metadata.uid"];
const FIELD_PATHS = {
  env: [
    ...IDENTITY_PATHS,
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
  ],
  volume: [...IDENTITY_PATHS, "metadata.labels", "metadata.annotations"],
};
const SUBSCRIPT = /^metadata\.(labels|annotations)\['(.*)'\]$/;
const RESOURCES = ["limits", "requests"].flatMap((side) =>
  ["cpu", "memory", "ephemeral-storage"].map((name) => `${side}.${name}`),
);
const CPU_DIVISORS = ["1m", "1"];
const BYTE_DIVISORS = ["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

export function checkEnvironment(container: Field<Container>, containerNames: string[], emptyDirNames: string[]): void {
  for (const variable of container.get("env").items()) {
    requireText(variable.get("name"), ENV_NAME);
    const source = variable.get("valueFrom");
    if (!source.present) continue;
    if (variable.value?.value) source.error("cannot stand beside value. Keep one");
    checkSource(source, containerNames);
    checkFileKeyRef(source.get("fileKeyRef"), emptyDirNames);
  }
  for (const source of container.get("envFrom").items()) {
    checkText(source.get("prefix"), ENV_NAME);
    checkOneOf(source, ["configMapRef", "secretRef"]);
    for (const reference of [source.get("configMapRef"), source.get("secretRef")]) {
      if (reference.present) requireText(reference.get("name"), DNS_SUBDOMAIN);
    }
  }
}

function checkSource(source: Field<EnvVarSource>, containerNames: string[]): void {
  checkOneOf(source, ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"]);
  checkFieldRef(source.get("fieldRef"), "env");
  checkResourceFieldRef(source.get("resourceFieldRef"), containerNames);
  for (const reference of [source.get("configMapKeyRef"), source.get("secretKeyRef")]) {
    if (!reference.present) continue;
    requireText(reference.get("name"), DNS_SUBDOMAIN);
    requireText(reference.get("key"), DATA_KEY);
  }
}

function checkFileKeyRef(reference: Field<FileKeySelector>, emptyDirNames: string[]): void {
  if (!reference.value) return;
  const { volumeName } = reference.value;
  requireText(reference.get("key"), ENV_NAME);
  requireText(reference.get("path"), { test: (path) => !hasBackstep(path), wanted: 'a path with no ".." in it' });
  if (emptyDirNames.includes(volumeName)) return;
  const advice = didYouMean(volumeName, emptyDirNames, "Name one, or add it under volumes");
  reference.get("volumeName").error(`${quoted(volumeName)} is no emptyDir volume of this pod. ${advice}`);
}

export function checkFieldRef(reference: Field<ObjectFieldSelector>, use: keyof typeof FIELD_PATHS): void {
  if (!reference.value) return;
  const { apiVersion, fieldPath } = reference.value;
  if (apiVersion && apiVersion !== "v1") reference.get("apiVersion").error('must be "v1". Remove it');
  const field = reference.get("fieldPath");
  const [, map, key = ""] = SUBSCRIPT.exec(fieldPath) ?? [];
  if (map) requireText(field.holding(map === "annotations" ? key.toLowerCase() : key), QUALIFIED_NAME);
  else if (!FIELD_PATHS[use].includes(fieldPath)) {
    const all = `Use one of ${FIELD_PATHS[use].join(", ")}, metadata.labels['KEY'], metadata.annotations['KEY']`;
    field.error(`${quoted(fieldPath)} cannot be read here. ${all}`);
  }
}

export function checkResourceFieldRef(reference: Field<ResourceFieldSelector>, containerNames: string[]): void {
  if (!reference.value) return;
  const { containerName, resource, divisor = "0" } = reference.value;
  if (containerName && !containerNames.includes(containerName)) {
    const advice = didYouMean(containerName, containerNames, "Name one of this pod's containers");
    // This is only a note, because an API server accepts it too. The pod then waits.
    reference
      .get("containerName")
      .note(`no container is named ${quoted(containerName)}, so this cannot be read. ${advice}`);
  }
  if (!RESOURCES.includes(resource) && !/^(limits|requests)\.hugepages-./.test(resource)) {
    reference.get("resource").error(`cannot be ${quoted(resource)}. Use one of ${RESOURCES.join(", ")}`);
  }
  // An exported manifest has "0" for an absent divisor.
  const divisors = resource.endsWith(".cpu") ? CPU_DIVISORS : BYTE_DIVISORS;
  if (!["0", ...divisors].some((allowed) => parseQuantity(allowed) === parseQuantity(divisor))) {
    reference.get("divisor").error(`cannot be ${quoted(divisor)}. Use one of ${divisors.join(", ")}`);
  }
}
