import { stateFolderPath } from "../../core/host/state-folder";
import { Failure } from "../../core/lib/errors";
import { podsOf } from "../../core/manifests/workload-pods";
import { formatDiagnostic } from "../../core/model/manifest";
import { fullName } from "../../core/model/pod";
import {
  claimDeletion,
  type NodeControl,
  type SyncChange,
  type SyncRequest,
  type SyncResult,
} from "../../core/model/sync";
import { isWorkload } from "../../core/model/workload";
import { declarationsIn } from "../../core/sources/entry";
import { defineSubcommand, integerFlag } from "../args/command";
import type { Flags, FlagValues } from "../args/flag";
import { commonFlags, namespaceOf } from "../flags/common";
import { nodeFlags, nodeSettings, readingOptions, recursiveFlag } from "../flags/node";
import { complain } from "../output";
import { staleNotices } from "../status/stale-notices";
import { viewsOf } from "../sync/assess";
import { conclude } from "../sync/conclude";
import { waitFlags, waitLimitOf } from "../sync/flags";
import { runsForEver } from "../sync/goal";
import { inputFailure, moveWarnings, readInputs } from "../sync/inputs";
import { keptDataNotes } from "../sync/kept-data";
import { ProgressPrinter } from "../sync/progress";
import { describeChange, printPodList, resultLine, subjectOf } from "../sync/report";
import { warnOfUnused, withSession } from "../sync/session";
import { waitForChanges } from "../sync/wait";

const syncFlags = {
  filename: { type: "string", multiple: true, alias: "f", path: "file", description: "A PATH, as kubectl takes it" },
  ...recursiveFlag,
  ...waitFlags,
  "dry-run": { type: "boolean", description: "Only say what would change, and why" },
  delete: { type: "boolean", description: "Remove what the manifests, or words like pod/NAME, name" },
  all: { type: "boolean", description: "With --delete: remove all that this node has made, in every namespace" },
  yes: { type: "boolean", alias: "y", description: "With --all: do not ask first" },
  "grace-period": {
    type: "string",
    valueHint: "SECONDS",
    description: "With --delete or --prune: the time that containers get to stop",
  },
  volumes: { type: "boolean", description: "With --delete: also remove the data of the named claims, or of --all" },
  prune: { type: "boolean", description: "Also remove the pods of earlier syncs that are not named now" },
  ...nodeFlags,
  ...commonFlags,
} as const satisfies Flags;

type SyncFlags = FlagValues<typeof syncFlags>;

export default defineSubcommand({
  meta: { name: "sync", description: "Make the node match some manifests once, and wait for the result" },
  usage: "PATH... [flags]",
  examples: [
    ["Start a folder's pods and wait until they are ready", "podwright sync ./pods"],
    ["See what an edit would do", "podwright sync --dry-run web.yaml"],
    ["Run a job from stdin to its end", "podwright sync --wait completed - < job.yaml"],
    ["Remove a file's pods, giving them 5 seconds", "podwright sync --delete --grace-period 5 web.yaml"],
    ["Remove all of this node but the data of its claims", "podwright sync --delete --all"],
  ],
  positionals: ["paths"],
  args: syncFlags,
  configured: Object.keys(nodeFlags),
  async run({ flags, positionals, rest = [] }, typed) {
    const paths = [...flags.filename, ...positionals, ...rest];
    const options = requestOptions(flags, paths);
    const settings = nodeSettings(flags);
    const beginWaiting = waitLimitOf(flags, "sync");
    const stateDir = stateFolderPath(flags["state-dir"]);
    if (flags.all) {
      if (typed.includes("namespace"))
        throw new Failure("usage", "--all is for the whole node, so it does not go with -n.");
      const { graceSeconds } = options;
      return (await import("../sync/delete-all")).deleteAll({ stateDir, settings, flags, graceSeconds, beginWaiting });
    }
    const reading = readingOptions(flags);
    const inputs = await readInputs(paths, reading, { byName: flags.delete, recursive: flags.recursive });
    const { files, folders, skippedFiles, refusals } = inputs;
    const request = { ...options, files, folders, skippedFiles };
    const plan = async (): Promise<SyncResult> => (await import("../sync/dry-run")).dryRun(stateDir, request, settings);
    // The agent runs a followed folder whatever its kustomization says, so a preview does too.
    if (refusals.length > 0 && !(flags["dry-run"] && (await plan().catch(() => undefined))?.previewsFollowed))
      throw inputFailure(refusals);
    for (const note of flags.delete ? inputs.passedOver : [...inputs.notes, ...inputs.passedOver])
      complain("note", formatDiagnostic(note));
    const tell = (result: SyncResult): void => {
      announce(flags, result);
      const moves = flags.delete ? [] : moveWarnings(inputs, result.changes, reading);
      for (const warning of [...refusals, ...moves]) complain("warning", formatDiagnostic(warning));
    };
    const pods = declarationsIn(files).flatMap(({ object }) =>
      object?.kind === "Pod" ? object : object && isWorkload(object) ? podsOf(object) : [],
    );

    if (flags["dry-run"]) {
      tell(await plan());
      if (flags.output) printPodList(pods);
      return;
    }
    const someEnd = !pods.every(runsForEver);
    if (flags.wait === "completed" && !flags.delete && !someEnd) {
      for (const { metadata } of pods)
        complain("warning", `pod/${metadata.name} has restartPolicy Always, so it will never complete`);
    }

    const limit = beginWaiting();
    const progress = new ProgressPrinter();
    let first: SyncResult | undefined;
    /** The claims whose data is yet to be removed. */
    let doomed: SyncChange[] = [];
    return withSession(stateDir, settings, limit, async (session) => {
      const before = flags.delete && flags.output ? await session.node.snapshot() : undefined;
      const result = await session.node.sync({ ...request, volumes: false });
      if (!first) tell(result);
      if (!first && session.agentRunning) warnOfUnused(typed);
      first ??= result;
      const { changes } = first;
      if (flags.volumes) doomed = changes.filter(hasOwnFolder);
      const expectation = {
        goal: flags.wait,
        someEnd,
        begunAt: limit.begunAt,
        dependenciesChanged: changes.some(({ action, pending }) => action !== "unchanged" && !pending),
        stillWanted: (doubtful: SyncChange[]) => stillWanted(session.node, request, doubtful),
      };
      const results = await waitForChanges(session, changes, expectation, progress);
      const succeeded = await conclude(flags, session, results, limit);
      const namespaces = new Set(changes.map(({ namespace }) => namespace));
      const stale = flags.delete ? [] : await staleNotices(session.node, (pod) => namespaces.has(pod.namespace));
      for (const { label, text } of stale) complain(label, text);
      // Only now are the claims out of use.
      if (succeeded && flags.volumes) {
        const deletion = claimDeletion(doomed);
        doomed = [];
        for (const note of (await session.node.sync(deletion)).notes) complain("note", note);
      }
      const deleted = new Set(results.map(({ change }) => fullName(change)));
      const shown = before?.pods.filter(({ pod }) => deleted.has(fullName(pod.metadata))) ?? results.flatMap(viewsOf);
      if (flags.output) printPodList(shown.map(({ pod }) => pod));
      return succeeded ? 0 : 1;
    }).finally(() => {
      for (const note of keptDataNotes(doomed)) complain("note", note);
    });
  },
});

/** A dry run tells whether a later change has taken their place. */
async function stillWanted(node: NodeControl, request: SyncRequest, pods: SyncChange[]): Promise<SyncChange[]> {
  const planned = (await node.sync({ ...request, dryRun: true })).changes;
  const inForce = new Set(planned.filter(({ action }) => action === "unchanged").map(({ uid }) => uid));
  return pods.filter(({ uid }) => inForce.has(uid));
}

function requestOptions(flags: SyncFlags, paths: string[]): Omit<SyncRequest, "files"> {
  const grace = flags["grace-period"];
  if (flags.all && !flags.delete) throw new Failure("usage", "--all goes with --delete");
  if (flags.yes && !flags.all) throw new Failure("usage", "--yes goes with --delete --all, which alone asks first");
  if (flags.all && paths.length > 0)
    throw new Failure("usage", "--all removes all of this node. Leave out either it or the names.");
  if (paths.length === 0 && !flags.all)
    throw new Failure("usage", "name a file, a folder, or - for stdin: podwright sync PATH...");
  if (flags.delete && flags.prune)
    throw new Failure("usage", "--delete removes what is named, and --prune what is not. Choose one.");
  if (flags.volumes && !flags.delete) throw new Failure("usage", "--volumes goes with --delete");
  if (grace !== undefined && !flags.delete && !flags.prune)
    throw new Failure("usage", "--grace-period goes with --delete or --prune");
  return {
    mode: flags.delete ? "delete" : flags.prune ? "prune" : "apply",
    dryRun: flags["dry-run"],
    graceSeconds: grace === undefined ? undefined : integerFlag("grace-period", grace),
    volumes: flags.volumes,
  };
}

function hasOwnFolder({ kind, volumePath }: SyncChange): boolean {
  return kind === "PersistentVolumeClaim" && !volumePath;
}

/** A claim that is only "deleted" would be taken for gone, with its data. */
function fateOfData(flags: SyncFlags, change: SyncChange): string {
  if (change.kind !== "PersistentVolumeClaim" || change.action !== "delete") return "";
  if (!flags.volumes || change.volumePath)
    return flags["dry-run"] ? ", but its data would stay" : ", but its data stays";
  return flags["dry-run"] ? "" : "; its data goes once nothing uses it";
}

function announce(flags: SyncFlags, { changes, notes, warnings = [] }: SyncResult): void {
  for (const change of changes)
    resultLine(flags, describeChange(change, namespaceOf(flags), flags["dry-run"]) + fateOfData(flags, change));
  for (const note of notes) complain("note", note);
  for (const warning of warnings) complain("warning", warning);
  if (changes.length === 0) complain("note", "nothing to do: the manifests have no object that podwright runs.");
  for (const { name, volumePath } of changes.filter((change) => change.volumePath))
    complain("note", `the files of claim ${name} stay in ${volumePath}: podwright never deletes a PersistentVolume's.`);
  const claims = flags.delete ? changes.filter(hasOwnFolder) : [];
  if (claims.length > 0 && !flags.volumes) complain("note", "the data of claims is kept. To remove it, add --volumes.");
  for (const claim of flags.volumes && flags["dry-run"] ? claims : [])
    resultLine(flags, `${subjectOf(claim, namespaceOf(flags))} would lose any data that it has`);
}
