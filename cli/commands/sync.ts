import { stateFolderPath } from "../../core/host/state-folder";
import { systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { formatDiagnostic } from "../../core/model/manifest";
import { fullName, isFinished, type Pod, restartPolicyOf } from "../../core/model/pod";
import type { SyncRequest, SyncResult } from "../../core/model/sync";
import { defineSubcommand, durationFlag, type FlagValues, integerFlag } from "../args/command";
import type { Flags } from "../args/flag";
import { commonFlags, namespaceOf } from "../flags/common";
import { nodeFlags, nodeSettings, readingOptions } from "../flags/node";
import { interruption } from "../interruption";
import { complain, print, say } from "../output";
import { withoutAgent } from "../status/diagnosis";
import { toJson } from "../status/serialize";
import { GOALS } from "../sync/goal";
import { readInputs } from "../sync/inputs";
import { ProgressPrinter } from "../sync/progress";
import { describeChange, describeSuccess, explainFailure, subjectOf } from "../sync/report";
import { type SyncSession, withSession } from "../sync/session";
import { type ChangeResult, waitForPods } from "../sync/wait";

const syncFlags = {
  filename: { type: "list", short: "f", hint: "FILE", description: "A PATH, as kubectl takes it" },
  wait: {
    type: "string",
    choices: GOALS,
    default: "ready",
    description: "What to wait for; a pod that has succeeded counts",
  },
  timeout: { type: "string", hint: "DURATION", default: "5m", description: "How long to wait; 0 is for ever" },
  "dry-run": { type: "boolean", description: "Only say what would change, and why" },
  delete: { type: "boolean", description: "Remove what the manifests, or words like pod/NAME, name" },
  "grace-period": {
    type: "string",
    hint: "SECONDS",
    description: "With --delete or --prune: the time that containers get to stop",
  },
  volumes: { type: "boolean", description: "With --delete: also remove the data of the named claims" },
  prune: { type: "boolean", description: "Also remove the pods of earlier syncs that are not named now" },
  output: { type: "string", short: "o", choices: ["json"], description: "Print the pods as a PodList" },
  ...nodeFlags,
  ...commonFlags,
} as const satisfies Flags;

type SyncFlags = FlagValues<typeof syncFlags>;

export default defineSubcommand({
  name: "sync",
  description: "Make the node match some manifests once, and wait for the result",
  usage: "PATH... [flags]",
  examples: [
    ["Start a folder's pods and wait until they are ready", "podwright sync ./pods"],
    ["See what an edit would do", "podwright sync --dry-run web.yaml"],
    ["Run a job from stdin to its end", "podwright sync --wait completed - < job.yaml"],
    ["Remove a file's pods, giving them 5 seconds", "podwright sync --delete --grace-period 5 web.yaml"],
  ],
  flags: syncFlags,
  configured: Object.keys(nodeFlags),
  async run({ flags, positionals, rest = [] }, typed) {
    const paths = [...flags.filename, ...positionals, ...rest];
    const options = requestOptions(flags, paths);
    const settings = nodeSettings(flags);
    const timeoutMs = durationFlag("timeout", flags.timeout);
    const stateDir = stateFolderPath(flags["state-dir"]);
    const { files, notes } = await readInputs(paths, readingOptions(flags), flags.delete);
    if (!flags.delete) for (const note of notes) complain("note", formatDiagnostic(note));
    const request = { ...options, files };
    const pods = files.flatMap(({ declarations }) =>
      declarations.flatMap(({ objects }) => objects.filter((one) => one.kind === "Pod")),
    );

    if (flags["dry-run"]) {
      const { dryRun } = await import("../sync/dry-run");
      announce(flags, await dryRun(stateDir, request, settings));
      if (flags.output) printPodList(pods);
      return;
    }
    for (const pod of flags.wait === "completed" && !flags.delete ? pods.filter(runsForEver) : []) {
      complain("warning", `pod/${pod.metadata.name} has restartPolicy Always, so it will never complete`);
    }

    const timeout = new AbortController();
    if (timeoutMs > 0) systemClock.after(timeoutMs, () => timeout.abort());
    const signal = AbortSignal.any([timeout.signal, interruption()]);
    const cutShort = (): string =>
      timeout.signal.aborted ? `after ${flags.timeout}` : "when the sync was interrupted";
    const progress = new ProgressPrinter(flags.wait);
    let first: SyncResult | undefined;
    const exitCode = await withSession(stateDir, settings, signal, async (session) => {
      const before = flags.delete && flags.output ? await session.node.snapshot() : undefined;
      const result = await session.node.sync({ ...request, volumes: false });
      if (!first) announce(flags, result);
      if (!first && session.resident) warnOfUnused(typed);
      first ??= result;
      const awaited = first.changes.filter(({ kind, action }) => kind === "Pod" && action !== "absent");
      const dependenciesChanged = first.changes.some(({ action }) => action !== "unchanged");
      const results = await waitForPods(session, awaited, { request, goal: flags.wait, dependenciesChanged }, progress);
      // An agent has taken over, and the sync begins again with it.
      if (session.signal.aborted && !signal.aborted) return undefined;
      const succeeded = await conclude(flags, session, results, cutShort());
      // Only now are the claims out of use.
      if (succeeded && flags.volumes)
        for (const note of (await session.node.sync(claimDeletion(first))).notes) complain("note", note);
      const deleted = new Set(awaited.map(fullName));
      const shown =
        before?.pods.filter(({ pod }) => deleted.has(fullName(pod.metadata))) ??
        results.flatMap(({ view }) => view ?? []);
      if (flags.output) printPodList(shown.map(({ pod }) => pod));
      return succeeded ? 0 : 1;
    });
    if (exitCode === undefined) throw new Failure("failed", `${stateDir} was still busy ${cutShort()}. Try again.`);
    return exitCode;
  },
});

function requestOptions(flags: SyncFlags, paths: string[]): Omit<SyncRequest, "files"> {
  const grace = flags["grace-period"];
  if (paths.length === 0) throw new Failure("usage", "name a file, a folder, or - for stdin: podwright sync PATH...");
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

/** It names the claims alone: their workload is gone, and a pod that another sync has brought back must stay. */
function claimDeletion({ changes }: SyncResult): SyncRequest {
  const declarations = changes
    .filter(({ kind }) => kind === "PersistentVolumeClaim")
    .map(({ kind, namespace, name }) => ({ kind, namespace, name, line: 1, objects: [] }));
  return { files: [{ origin: "--volumes", declarations }], mode: "delete", dryRun: false, volumes: true };
}

function runsForEver(pod: Pod): boolean {
  return restartPolicyOf(pod) === "Always" && pod.spec.activeDeadlineSeconds === undefined;
}

/** With -o json, stdout is for the PodList alone. */
function resultLine(flags: SyncFlags, text: string): void {
  (flags.output ? say : print)(text);
}

function announce(flags: SyncFlags, { changes, notes }: SyncResult): void {
  for (const change of changes) resultLine(flags, describeChange(change, namespaceOf(flags), flags["dry-run"]));
  for (const note of notes) complain("note", note);
  if (changes.length === 0) complain("note", "nothing to do: the manifests have no object that podwright runs.");
  const claims = flags.delete ? changes.filter(({ kind }) => kind === "PersistentVolumeClaim") : [];
  if (claims.length > 0 && !flags.volumes) complain("note", "the data of claims is kept. To remove it, add --volumes.");
  for (const claim of flags.volumes && flags["dry-run"] ? claims : [])
    resultLine(flags, `${subjectOf(claim, namespaceOf(flags))} would lose any data that it has`);
}

/** Variables and --config are left out: the agent most likely has the same ones. */
function warnOfUnused(typed: string[]): void {
  const unused = typed.filter((name) => name in nodeFlags && name !== "validate").map((name) => `--${name}`);
  if (unused.length > 0)
    complain("warning", `the running agent's settings hold. Give ${unused.join(", ")} to \`podwright run\` instead.`);
}

async function conclude(
  flags: SyncFlags,
  { node, resident }: SyncSession,
  results: ChangeResult[],
  cutShort: string,
): Promise<boolean> {
  const namespace = namespaceOf(flags);
  const missed = results.filter(({ goalState }) => goalState !== "reached" && goalState !== "unproven");
  for (const result of results)
    if (!missed.includes(result)) resultLine(flags, describeSuccess(result, namespace, flags.wait));
  const successors =
    missed.length > 0 ? (await node.snapshot()).pods.map(({ successor }) => successor?.pod.metadata.uid) : [];
  for (const result of missed) {
    const { change, goalState } = result;
    if (goalState === "superseded") {
      complain("error", `${subjectOf(change, namespace)} was replaced or deleted by a later change`);
      continue;
    }
    const trouble =
      goalState === "failed" ? "failed" : `was not ${change.action === "delete" ? "gone" : flags.wait} ${cutShort}`;
    const replacing = change.uid !== undefined && successors.includes(change.uid);
    const view = resident ? result.view : result.view && withoutAgent(result.view);
    await explainFailure(node, { ...result, view }, `${subjectOf(change, namespace)} ${trouble}`, replacing);
  }
  if (!resident && results.some(({ view }) => view && !isFinished(view.pod.status))) {
    complain(
      "note",
      "no agent is running, so nothing will restart or probe these pods. `podwright run` adopts them as they are.",
    );
  }
  return missed.length === 0;
}

function printPodList(items: Pod[]): void {
  print(toJson({ apiVersion: "v1", kind: "PodList", metadata: {}, items }));
}
