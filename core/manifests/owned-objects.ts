import type { Declaration, Diagnostic, ObjectRef } from "../model/manifest";
import { type Diagnostics, quoted } from "./diagnostics";
import { isKind, KINDS, objectLabel, POD_KINDS } from "./kinds";
import type { WrittenObject } from "./objects";
import { type MapNode, nodeAt, textAt } from "./yaml/tree";

// An export such as `kubectl get all -o yaml` has workloads, and also the Pods, ReplicaSets and Jobs that they made.
// Those are left out, since the workloads make their own. Claims, ConfigMaps and Secrets would not be made again.
const MADE_KINDS = ["Pod", "ReplicaSet", "Job"];

type Maker = NonNullable<Declaration["madeBy"]>[number];

/** Returns the workload that made an object. An operator or a Node does not count, since nothing here stands in for it. */
function controllerOf(node: MapNode): Maker | undefined {
  const references = nodeAt(node, "metadata", "ownerReferences");
  const owner = references?.kind === "list" && references.items.find((one) => textAt(one, "controller") === "true");
  if (!owner) return undefined;
  const [apiVersion, kind = "", name] = ["apiVersion", "kind", "name"].map((key) => textAt(owner, key));
  const isWorkload = isKind(kind) && kind !== "Pod" && POD_KINDS.includes(kind);
  return isWorkload && apiVersion === KINDS[kind].apiVersion && name ? { kind, name } : undefined;
}

/** An export may lack the ReplicaSet or Job between a pod and its workload. The name of that tells which workload it is. */
function workloadAbove({ kind, name }: Maker, pod: MapNode): Maker[] {
  const [, stem, suffix = ""] = /^(.+)-([^-]+)$/.exec(name) ?? [];
  if (stem && kind === "ReplicaSet" && suffix === textAt(pod, "metadata", "labels", "pod-template-hash"))
    return [{ kind: "Deployment", name: stem }];
  // A CronJob's run is named after its time, in minutes since 1970.
  return stem && kind === "Job" && /^\d{8}$/.test(suffix) ? [{ kind: "CronJob", name: stem }] : [];
}

/** Returns an object's `madeBy`. */
export function makersOf({ kind, node }: WrittenObject): Maker[] | undefined {
  const controller = MADE_KINDS.includes(kind) && controllerOf(node);
  return controller && controller.kind !== kind ? [controller, ...workloadAbove(controller, node)] : undefined;
}

/** Returns a function that gives the note for an object whose maker is among these objects. */
function skipNotes(objects: ObjectRef[]): (object: ObjectRef & Pick<Declaration, "madeBy">) => string | undefined {
  const present = new Set(objects.map((one) => objectLabel(one.kind, one)));
  return ({ kind, namespace, name, madeBy }) => {
    const maker = madeBy?.find((one) => present.has(objectLabel(one.kind, { namespace, name: one.name })));
    return (
      maker &&
      `${kind} ${quoted(name)} is skipped: it is left to the ${maker.kind} ${quoted(maker.name)}, which made it`
    );
  };
}

/** Leaves out what a workload of the same file has made. It is not checked, and counts toward no limit. */
export function withoutOwnedObjects(
  written: WrittenObject[],
  diagnostics: Diagnostics,
  defaultNamespace: string,
): WrittenObject[] {
  const refOf = ({ kind, node }: WrittenObject): ObjectRef => ({
    kind,
    namespace: textAt(node, "metadata", "namespace") || defaultNamespace,
    name: textAt(node, "metadata", "name") ?? "",
  });
  const noteFor = skipNotes(written.map(refOf));
  return written.filter((object) => {
    const [ref, madeBy, { line }] = [refOf(object), makersOf(object), object.node];
    const message = noteFor({ ...ref, madeBy });
    if (message) diagnostics.skip({ line, message });
    else if (madeBy?.[0]) {
      const maker = `the ${madeBy[0].kind} ${quoted(madeBy[0].name)} that made it`;
      diagnostics.note({
        line,
        message: `${ref.kind} ${quoted(ref.name)} runs on its own, unless another file has ${maker}`,
      });
    }
    return !message;
  });
}

/** Leaves out what a workload of any of these files has made, as in an export with a file for each kind. */
export function withoutOwnedDeclarations<File extends { declarations: Declaration[] }>(
  files: File[],
  onSkip: (file: File, note: Omit<Diagnostic, "origin">) => void = () => {},
): File[] {
  const all = files.flatMap(({ declarations }) => declarations);
  if (!all.some(({ madeBy }) => madeBy)) return files;
  const noteFor = skipNotes(all);
  return files.map((file) => {
    const declarations = file.declarations.filter((declaration) => {
      const message = noteFor(declaration);
      if (message) onSkip(file, { line: declaration.line, message });
      return !message;
    });
    return { ...file, declarations };
  });
}
