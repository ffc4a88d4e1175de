import { existsSync } from "node:fs";
import { type FolderLookup, writeToOneFolder } from "../admission/one-writer";
import type { SyncPlan } from "../apps/plan";
import { wasRead } from "../apps/prune";
import { Failure } from "../lib/errors";
import { neverCompletes, type Pod } from "../model/pod";
import { STDIN, type SyncRequest, withoutClient } from "../model/sync";
import { workloadLabel } from "../model/workload";
import { type Entry, keyOf } from "../sources/entry";

/**
 * refuseSecondWriter throws if a sync would start a workload beside the one that it replaces, on one folder. That happens
 * after a rename without `--prune`: both are then declared, which otherwise means that they are to share the folder.
 */
export function refuseSecondWriter(request: SyncRequest, { after, changes }: SyncPlan, folders: FolderLookup): void {
  const named = new Set(changes.map(({ declaration }) => keyOf(declaration)));
  const others = [...after.entries.values()].filter((entry) => entry.source.kind === "sync" && !named.has(entry.key));
  const share = (a: Entry | undefined, b: Entry): boolean => {
    const [ofA, ofB] = [a && lastingPodOf(a), lastingPodOf(b)];
    return ofA !== undefined && ofB !== undefined && writeToOneFolder(ofA, ofB, folders);
  };
  for (const { action, before, after: entry } of changes) {
    if (!entry || action === "unchanged" || !lastingPodOf(entry)) continue;
    const old = others.find(
      (other) => seemsReplaced(request, other, entry) && share(entry, other) && !share(before, other),
    );
    if (!old) continue;
    const [is, was] = [workloadLabel(entry.object), workloadLabel(old.object)];
    const remove = `podwright sync --delete -n ${old.declaration.namespace} ${was}`;
    const waysOut = `If it replaces that, add --prune, or first run: ${remove}. If both are to run, name both in one sync`;
    throw new Failure(
      "failed",
      `${is} would write to the same folder as ${was}, which this sync leaves running. ${waysOut}.`,
    );
  }
}

function lastingPodOf({ pods: [pod] }: Entry): Pod | undefined {
  return pod && neverCompletes(pod) ? pod : undefined;
}

/** Only a sync with `--host` can tell whether a client's file is gone. */
function isGone({ clientFiles }: SyncRequest, origin: string): boolean {
  if (withoutClient(origin)) return clientFiles?.[origin]?.exists === false;
  return origin !== STDIN && !existsSync(origin);
}

/** The old workload is of the same app. It is gone from its file, or the new one has its name, its labels or its containers. */
function seemsReplaced(request: SyncRequest, old: Entry, entry: Entry): boolean {
  const { origin } = old.source;
  const [was, is] = [old.template, entry.template];
  const programsOf = (pod: Pod | undefined) =>
    pod?.spec.containers.map(({ image, command, args }) => [image, command, args]);
  if ((old.declaration.app ?? entry.declaration.app) !== entry.declaration.app) return false;
  if (wasRead(request, origin) || isGone(request, origin)) return true;
  if (old.declaration.namespace !== entry.declaration.namespace) return false;
  const sameLabels = was?.metadata.labels !== undefined && Bun.deepEquals(was.metadata.labels, is?.metadata.labels);
  return (
    old.declaration.name === entry.declaration.name || sameLabels || Bun.deepEquals(programsOf(was), programsOf(is))
  );
}
