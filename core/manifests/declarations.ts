import type { ObjectMeta } from "kubernetes-types/meta/v1";
import type { Declaration, NodeObject } from "../model/manifest";
import type { Metadata } from "../model/pod";
import { checkName, readLabelling } from "./checks/metadata";
import { checkPod, type PodTemplate } from "./checks/pod";
import { DNS_LABEL, DNS_SUBDOMAIN, type TextRule } from "./checks/rules";
import { readClaim, readConfigMap, readSecret } from "./data";
import { type Diagnostics, quoted } from "./diagnostics";
import { readEndpointSlice, readEndpoints } from "./endpoints";
import { Field } from "./field";
import { readHook, releaseOf } from "./helm-hooks";
import { readCronJob, readJob } from "./jobs";
import { isTolerantKind, KINDS, type Kind, namespaceFor, objectLabel, type TolerantKind } from "./kinds";
import { peerLinesOf, readNamespace, readNetworkPolicy } from "./network-policies";
import type { WrittenObject } from "./objects";
import { makersOf } from "./owned-objects";
import { readPersistentVolume } from "./persistent-volumes";
import { PodBudget } from "./pod-budget";
import { makePod, withoutTokens } from "./pods";
import { readService } from "./services";
import { readStructure, type Validation } from "./structure";
import { checkSupport } from "./support";
import { readReplicated } from "./workloads";

interface DeclareOptions {
  namespace: string;
  onlyNamespace?: boolean;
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
const NAME_RULES: Partial<Record<Kind, TextRule>> = {
  Namespace: DNS_LABEL,
  Service: DNS_LABEL,
  StatefulSet: DNS_LABEL,
};

/** Checks a file's objects, and returns them in the file's order. */
export function declare(written: WrittenObject[], diagnostics: Diagnostics, options: DeclareOptions): Declaration[] {
  const context: DeclareContext = { ...options, diagnostics, budget: new PodBudget() };
  const declarations = written.flatMap((object) => declareOne(object, context) ?? []);
  reportRepeats(declarations, diagnostics);
  return declarations;
}

function declareOne({ kind, node }: WrittenObject, context: DeclareContext): Declaration | undefined {
  const { diagnostics, validate } = context;
  const errorsBefore = diagnostics.errors.length;
  const place = Field.root(node, diagnostics, kind === "Secret");
  const unknownFields: string[] = [];
  const isTolerant = isTolerantKind(kind);
  const structure = readStructure(node, place, { kind, validate: isTolerant ? "warn" : validate, unknownFields });
  const root = place.holding(structure) as Root;
  if (diagnostics.errors.length > errorsBefore) return undefined;

  const written = withGeneratedName(root.get("metadata"), kind, context);
  checkName(written, NAME_RULES[kind] ?? DNS_SUBDOMAIN);
  const name = {
    name: written.value?.name ?? "",
    namespace: namespaceFor(kind, written.value?.namespace || context.namespace),
  };
  if (context.onlyNamespace && name.namespace && name.namespace !== context.namespace) {
    const wayOut = "Leave out -n, or remove the namespace from the manifest";
    written.get("namespace").error(`is ${quoted(name.namespace)}, but -n says ${quoted(context.namespace)}. ${wayOut}`);
  }
  if (!isTolerant) checkSupport(root, kind);
  const metadata = { ...name, ...readLabelling(written) };
  const object = isTolerant
    ? tolerantObject(kind, root, metadata, unknownFields)
    : objectOf(kind, root, written, metadata, context);
  const helm = { release: releaseOf(written.value), hook: readHook(written) };
  const refusal = diagnostics.takeRefusal();
  if (diagnostics.errors.length > errorsBefore) return undefined;
  const madeBy = makersOf({ kind, node });
  const peers = kind === "NetworkPolicy" && { peerLines: peerLinesOf(as(root)) };
  const declaration = { kind, ...name, line: node.line, object, ...helm, ...peers, ...(madeBy && { madeBy }) };
  if (!refusal) return declaration;
  if (kind !== "PersistentVolumeClaim") return { ...declaration, refusal };
  // A refusal holds back only pods, and those that use this claim would start on an empty volume.
  diagnostics.note({ ...refusal, message: `the claim is not made, so its pods will wait: ${refusal.message}` });
  return { ...declaration, refusal, object: undefined };
}

/** The schema has checked the value, so it has the type that its kind's reader expects. */
function as<T>(field: Field): Field<T> {
  return field as Field<T>;
}

/** tolerantObject keeps the spec as it is written. The front door judges it when it plans the routes. */
function tolerantObject(kind: TolerantKind, root: Root, metadata: Metadata, unknownFields: string[]): NodeObject {
  const object = { apiVersion: KINDS[kind].apiVersion, kind, metadata, spec: root.value?.spec ?? {} };
  return { ...object, ...(unknownFields.length > 0 && { unknownFields }) } as NodeObject;
}

function objectOf(
  kind: Exclude<Kind, TolerantKind>,
  root: Root,
  written: Field<ObjectMeta>,
  metadata: Metadata,
  { budget }: DeclareContext,
): NodeObject | undefined {
  switch (kind) {
    case "Pod": {
      const pod = as<PodTemplate>(root);
      budget.spend(1, pod.value, root);
      checkPod(pod);
      return makePod(metadata, withoutTokens(pod.get("spec")));
    }
    case "ConfigMap":
      return readConfigMap(as(root), metadata);
    case "Secret":
      return readSecret(as(root), metadata);
    case "PersistentVolumeClaim":
      return readClaim(as(root), metadata);
    case "PersistentVolume":
      return readPersistentVolume(as(root), metadata);
    case "Namespace":
      return readNamespace(metadata);
    case "NetworkPolicy":
      return readNetworkPolicy(as(root), metadata);
    case "Service":
      return readService(as(root), metadata);
    case "Endpoints":
      return readEndpoints(as(root), metadata);
    case "EndpointSlice":
      return readEndpointSlice(as(root), metadata);
  }
  const spec = root.child("spec");
  if (!spec.present) {
    spec.error("is required. Add it, with the pods' template");
    return undefined;
  }
  const generateName = root.value?.metadata?.name ? undefined : written.value?.generateName;
  const context = { metadata: { ...metadata, generateName }, budget, nameField: written.get("name") };
  if (kind === "Job") return readJob(as(spec), context);
  return kind === "CronJob" ? readCronJob(as(spec), context) : readReplicated(kind, as(spec), context);
}

function withGeneratedName(metadata: Field<ObjectMeta>, kind: Kind, { nameSuffix }: DeclareContext): Field<ObjectMeta> {
  const { name, generateName } = metadata.value ?? {};
  if (name || !generateName || !nameSuffix || (kind !== "Pod" && kind !== "Job")) return metadata;
  return metadata.holding({ ...metadata.value, name: generateName.slice(0, LONGEST_NAME_PREFIX) + nameSuffix() });
}

function reportRepeats(declarations: Declaration[], diagnostics: Diagnostics): void {
  const firsts = new Map<string, Declaration>();
  // Manifests that are joined into one file often each begin with their Namespace.
  for (const declaration of declarations.filter(({ kind }) => kind !== "Namespace")) {
    const label = objectLabel(declaration.kind, declaration);
    // Helm applies hooks at other times than the release, so each event may have an object of this name.
    const times = (declaration.hook?.events ?? [""]).map((event) => `${label} ${event}`);
    const first = times.map((time) => firsts.get(time)).find(Boolean);
    if (first) {
      const message = `${label} is already defined by the ${first.kind} on line ${first.line}. Rename or remove one`;
      diagnostics.error({ line: declaration.line, field: "metadata.name", message });
    } else for (const time of times) firsts.set(time, declaration);
  }
}
