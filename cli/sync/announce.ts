import type { SyncChange, SyncRequest, SyncResult } from "../../core/model/sync";
import { namespaceOf } from "../flags/common";
import { complain, say } from "../output";
import type { WaitFlags } from "./flags";
import { describeChange, resultLine, subjectOf } from "./report";

export function hasOwnFolder({ kind, volumePath }: SyncChange): boolean {
  return kind === "PersistentVolumeClaim" && !volumePath;
}

/** announce prints what the node has accepted, or what a dry run would change. */
export function announce(flags: WaitFlags, request: SyncRequest, result: SyncResult, isResent = false): void {
  const { dryRun, volumes, mode, app, files } = request;
  const { changes, notes, warnings = [], obstacles, revisions = {} } = result;
  const namespace = namespaceOf(flags);
  const isAppDeletion = mode === "delete" && files.length === 0;
  // An app's deletion also lists the claims that it removed earlier, for their data.
  for (const change of changes.filter(({ action }) => !isAppDeletion || action !== "absent")) {
    if (isResent && change.action === "absent") resultLine(flags, `${subjectOf(change, namespace)} is gone`);
    else resultLine(flags, describeChange(change, namespace, dryRun) + fateOfData(request, change));
  }
  // Scripts read stdout as one line for each object, so the revision goes to stderr.
  for (const [name, number] of mode === "delete" ? [] : Object.entries(revisions))
    say(`app ${name} ${dryRun ? "would be" : "is"} at revision ${number}`);
  // A dry run ends with a list of its obstacles.
  for (const note of notes) if (!obstacles?.includes(note)) complain("note", note);
  for (const warning of warnings) if (!obstacles?.includes(warning)) complain("warning", warning);
  if (isResent && isAppDeletion)
    complain("note", `the agent went away meanwhile, and may have deleted more of ${app} than is listed.`);
  else if (changes.length === 0 && !result.steps && result.rolledBackTo === undefined)
    complain(
      "note",
      `nothing to do: ${isAppDeletion ? `the app ${app} has no objects` : "the manifests have no object that podwright runs"}.`,
    );

  for (const { name, volumePath } of changes.filter((change) => change.volumePath))
    complain("note", `the files of claim ${name} stay in ${volumePath}: podwright never deletes a PersistentVolume's.`);
  const claims = changes.filter(hasOwnFolder).filter(({ action }) => mode === "delete" || action === "delete");
  if (claims.length > 0 && mode === "delete" && !volumes)
    complain("note", "the data of claims is kept. To remove it, add --volumes.");
  if (claims.some(({ losesData }) => !losesData) && mode !== "delete")
    complain("note", "the data of claims is kept. `podwright status --claims` says how to remove it.");
  for (const claim of dryRun ? claims.filter(({ losesData }) => volumes || losesData) : [])
    resultLine(flags, `${subjectOf(claim, namespace)} would lose any data that it has`);
}

/** A claim that is only "deleted" would be taken for gone, with its data. */
function fateOfData({ volumes, dryRun }: SyncRequest, change: SyncChange): string {
  if (change.kind !== "PersistentVolumeClaim" || change.action !== "delete") return "";
  if (!(volumes || change.losesData) || change.volumePath)
    return dryRun ? ", but its data would stay" : ", but its data stays";
  return dryRun ? "" : "; its data goes once nothing uses it";
}
