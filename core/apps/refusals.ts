import { checkPolicy } from "../admission/admit";
import { Failure } from "../lib/errors";
import { formatDiagnostic, isSystem, type ObjectRef } from "../model/manifest";
import type { SyncRequest } from "../model/sync";
import { type Catalog, desiredPodsOf } from "../sources/catalog";
import { declarationsIn, describeObject, keyOf, placeOf } from "../sources/entry";
import { isExclusive } from "../sources/precedence";
import { refusedEdit } from "./immutable";
import type { PlanContext, SyncPlan } from "./plan";

/** Skipping a file that was a manifest would hide a slip, and with --prune remove its pods. */
export function refuseLostManifests(catalog: Catalog, { skippedFiles = [] }: SyncRequest): void {
  for (const { source, declarations } of catalog.contents) {
    const [first] = declarations;
    if (!first || !skippedFiles.includes(source.origin)) continue;
    const wayOut = `Fix it, or remove what it had: ${deleteCommand(first)}`;
    throw new Failure("usage", `${source.origin}: was a manifest, and is none now. ${wayOut}`);
  }
}

export function refuseToRemoveSystemObjects({ entries }: Catalog, named: ObjectRef[]): void {
  for (const ref of named) {
    const entry = entries.get(keyOf(ref));
    if (!entry || !isSystem(entry)) continue;
    const why = `is part of podwright's own ${entry.source.origin}, which goes with the last object that needs it`;
    throw new Failure("failed", `${describeObject(ref)} ${why}. Delete those objects instead.`);
  }
}

function deleteCommand({ kind, namespace, name }: ObjectRef): string {
  return `podwright sync --delete -n ${namespace || "default"} ${kind.toLowerCase()}/${name}`;
}

/** Refuses unsupported fields, an object that is given twice, a pod's name that is taken, and what the policy forbids. */
export function refuseWhatCannotRun({ catalog, policy }: PlanContext, { files }: SyncRequest, plan: SyncPlan): void {
  const problems = new Set(declarationsIn(files).flatMap(({ refusal }) => (refusal ? formatDiagnostic(refusal) : [])));
  const firsts = new Map<string, string>();
  for (const { origin, declarations } of files) {
    for (const one of declarations.filter(({ object }) => object && isExclusive(object))) {
      const [time, place] = [
        `${keyOf(one)} ${one.hook?.events}`,
        placeOf({ source: { kind: "sync", origin }, declaration: one }),
      ];
      const first = firsts.get(time);
      if (first) problems.add(`${place}: ${describeObject(one)} is also defined in ${first}. Remove or rename one.`);
      else firsts.set(time, place);
    }
  }
  for (const { after: entry } of plan.changes) {
    const [pod] = entry ? desiredPodsOf(entry) : [];
    const refusal = pod && checkPolicy(pod, policy);
    if (entry && refusal) problems.add(pod.unsupported ?? `${placeOf(entry)}: ${refusal.message}`);
  }
  const known = new Set(catalog.podNameClashes.map(({ message }) => message));
  for (const clash of plan.after.podNameClashes) if (!known.has(clash.message)) problems.add(formatDiagnostic(clash));
  if (problems.size > 0) throw new Failure("usage", [...problems].join("\n"));
}

export function refuseImmutableEdits({ changes }: SyncPlan): void {
  const problems = changes.flatMap(({ declaration, before, after }) => {
    const why = before && after && refusedEdit(before.declaration, declaration);
    if (!why) return [];
    const wayOut = `Undo the edit, or give it a new name and add --prune, or delete it first (claims keep their data): ${deleteCommand(declaration)}`;
    return `${placeOf(after)}: ${describeObject(declaration)}: ${why}. ${wayOut}`;
  });
  if (problems.length > 0) throw new Failure("usage", problems.join("\n"));
}
