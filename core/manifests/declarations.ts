import type { ObjectMeta } from "kubernetes-types/meta/v1";
import type { Declaration, NodeObject } from "../model/manifest";
import { fullName, type Metadata } from "../model/pod";
import { checkName, readLabelling } from "./checks/metadata";
import { checkPod, type PodTemplate } from "./checks/pod";
import { DNS_LABEL, DNS_SUBDOMAIN, SERVICE_NAME, type TextRule } from "./checks/rules";
import { readClaim, readConfigMap, readSecret } from "./data";
import type { Diagnostics } from "./diagnostics";
import { Field } from "./field";
import { readHook } from "./helm-hooks";
import { expandJob, readCronJob } from "./jobs";
import { type Kind, namespaceFor, objectLabel } from "./kinds";
import type { WrittenObject } from "./objects";
import { readPersistentVolume } from "./persistent-volumes";
import { PodBudget } from "./pod-budget";
import { makePod, withoutTokens } from "./pods";
import { readService } from "./services";
import { readStructure, type Validation } from "./structure";
import { checkSupport } from "./support";
import { expandReplicas, expandStatefulSet } from "./workloads";

interface DeclareOptions {
  namespace: string;
  validate: Validation;
  /** Ends the name of a Pod or Job that has `generateName`. Only a manifest that is read once can have one. */
  nameSuffix?(): string;
}

interface DeclareContext extends DeclareOptions {
  diagnostics: Diagnostics;
  budget: PodBudget;
}

type Root = Field<{ metadata?: ObjectMeta; spec?: unknown }>;

/** As an API server cuts `generateName`. */
const LONGEST_NAME_PREFIX = 58;
const NAME_RULES: Partial<Record<Kind, TextRule>> = { Service: SERVICE_NAME, StatefulSet: DNS_LABEL };

/** What a file's objects stand for, in the file's order. */
export function declare(written: WrittenObject[], diagnostics: Diagnostics, options: DeclareOptions): Declaration[] {
  const context: DeclareContext = { ...options, diagnostics, budget: new PodBudget() };
  const declarations = withoutClaimsWrittenOut(written.flatMap((object) => declareOne(object, context) ?? []));
  reportClashes(declarations, diagnostics);
  return declarations;
}

function declareOne({ kind, node }: WrittenObject, context: DeclareContext): Declaration | undefined {
  const { diagnostics, validate } = context;
  const errorsBefore = diagnostics.errors.length;
  const place = Field.root(node, diagnostics, kind === "Secret");
  const root = place.holding(readStructure(node, place, { kind, validate })) as Root;
  if (diagnostics.errors.length > errorsBefore) return undefined;

  const written = withGeneratedName(root.get("metadata"), kind, context);
  checkName(written, NAME_RULES[kind] ?? DNS_SUBDOMAIN);
  const name = {
    name: written.value?.name ?? "",
    namespace: namespaceFor(kind, written.value?.namespace || context.namespace),
  };
  checkSupport(root, kind);
  const objects = objectsOf(kind, root, written, { ...name, ...readLabelling(written) }, context);
  const refusal = diagnostics.takeRefusal();
  if (diagnostics.errors.length > errorsBefore) return undefined;
  const declaration = { kind, ...name, line: node.line, objects };
  if (!refusal) return declaration;
  if (kind !== "PersistentVolumeClaim") return { ...declaration, refusal };
  // A refusal holds back only pods, and those that use this claim would start on an empty volume.
  diagnostics.note({ ...refusal, message: `the claim is not made, so its pods will wait: ${refusal.message}` });
  return { ...declaration, refusal, objects: [] };
}

/** The schema has vouched for the value, so it has the type that its kind's reader expects. */
function as<T>(field: Field): Field<T> {
  return field as Field<T>;
}

function objectsOf(
  kind: Kind,
  root: Root,
  written: Field<ObjectMeta>,
  metadata: Metadata,
  { budget }: DeclareContext,
): NodeObject[] {
  switch (kind) {
    case "Pod": {
      const pod = as<PodTemplate>(root);
      budget.spend(1, pod.value, root);
      checkPod(pod);
      return [makePod(metadata, withoutTokens(pod.get("spec")))];
    }
    case "ConfigMap":
      return [readConfigMap(as(root), metadata)];
    case "Secret":
      return [readSecret(as(root), metadata)];
    case "PersistentVolumeClaim":
      return [readClaim(as(root), metadata)];
    case "PersistentVolume":
      return [readPersistentVolume(as(root), metadata)];
    case "Service":
      return [readService(as(root), metadata)];
  }
  const spec = root.child("spec");
  if (!spec.present) {
    spec.error("is required. Add it, with the pods' template");
    return [];
  }
  const generateName = root.value?.metadata?.name ? undefined : written.value?.generateName;
  const { name, namespace, labels } = metadata;
  const workload = { metadata: { name, namespace, labels, generateName }, budget, nameField: written.get("name") };
  if (kind === "Job") return expandJob(as(spec), { ...workload, kind }, readHook(written));
  if (kind === "CronJob") return readCronJob(as(spec), { ...workload, kind });
  if (kind === "StatefulSet") return expandStatefulSet(as(spec), { ...workload, kind });
  return expandReplicas(as(spec), { ...workload, kind });
}

function withGeneratedName(metadata: Field<ObjectMeta>, kind: Kind, { nameSuffix }: DeclareContext): Field<ObjectMeta> {
  const { name, generateName } = metadata.value ?? {};
  if (name || !generateName || !nameSuffix || (kind !== "Pod" && kind !== "Job")) return metadata;
  return metadata.holding({ ...metadata.value, name: generateName.slice(0, LONGEST_NAME_PREFIX) + nameSuffix() });
}

/** A StatefulSet uses a claim that exists already, as on a cluster. */
function withoutClaimsWrittenOut(declarations: Declaration[]): Declaration[] {
  const written = new Set(declarations.filter(({ kind }) => kind === "PersistentVolumeClaim").map(fullName));
  const isNeeded = ({ kind, metadata }: NodeObject): boolean =>
    kind !== "PersistentVolumeClaim" || !written.has(fullName(metadata));
  return declarations.map((declaration) =>
    declaration.kind === "StatefulSet"
      ? { ...declaration, objects: declaration.objects.filter(isNeeded) }
      : declaration,
  );
}

function reportClashes(declarations: Declaration[], diagnostics: Diagnostics): void {
  const owners = new Map<string, Declaration>();
  for (const declaration of declarations) {
    const made = declaration.objects.map(({ kind, metadata }) => objectLabel(kind, metadata));
    const keys = [objectLabel(declaration.kind, declaration), ...made];
    const taken = keys.find((key) => owners.has(key));
    const owner = taken === undefined ? undefined : owners.get(taken);
    if (owner) {
      const message = `${taken} is already defined by the ${owner.kind} on line ${owner.line}. Rename or remove one`;
      diagnostics.error({ line: declaration.line, field: "metadata.name", message });
    }
    for (const key of keys) owners.set(key, declaration);
  }
}
