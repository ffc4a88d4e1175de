import { isAppName } from "../../core/apps/project";
import { stateFolderPath } from "../../core/host/state-folder";
import { Failure, flagError } from "../../core/lib/errors";
import { podsOf } from "../../core/manifests/workload-pods";
import { formatDiagnostic } from "../../core/model/manifest";
import type { SyncChange, SyncRequest, SyncResult } from "../../core/model/sync";
import { isWorkload } from "../../core/model/workload";
import { declarationsIn } from "../../core/sources/entry";
import { defineSubcommand, integerFlag } from "../args/command";
import type { Invocation } from "../args/declaration";
import type { Flags, FlagValues } from "../args/flag";
import { EXIT_CODES } from "../exit-codes";
import { chartFlags, chartOptions } from "../flags/chart";
import { commonFlags } from "../flags/common";
import { nodeFlags, nodeSettings, readingOptions, recursiveFlag } from "../flags/node";
import { complain } from "../output";
import { announce } from "../sync/announce";
import { applyAndWait } from "../sync/apply";
import type { ClientInputs } from "../sync/client-inputs";
import { waitFlags, waitLimitOf } from "../sync/flags";
import { runsForEver } from "../sync/goal";
import { type Inputs, inputFailure, moveWarnings, readInputs } from "../sync/inputs";
import { listObstacles } from "../sync/obstacles";
import { printPodList } from "../sync/report";

const syncFlags = {
  filename: { type: "string", multiple: true, alias: "f", path: "file", description: "A PATH, as kubectl takes it" },
  ...recursiveFlag,
  ...chartFlags,
  app: {
    type: "string",
    valueHint: "NAME",
    description: "The app that the objects belong to (default: their Helm release, else their project's folder)",
  },
  ...waitFlags,
  "dry-run": { type: "boolean", description: "Only say what would change, and why" },
  delete: { type: "boolean", description: "Remove what the manifests, words like pod/NAME, or --app name" },
  all: { type: "boolean", description: "With --delete: remove all that this node has made, in every namespace" },
  yes: { type: "boolean", alias: "y", description: "With --all: do not ask first" },
  "grace-period": {
    type: "string",
    valueHint: "SECONDS",
    description: "With --delete or --prune: the time that containers get to stop",
  },
  volumes: { type: "boolean", description: "With --delete: also remove the data of the named claims, or of --all" },
  prune: { type: "boolean", description: "Also remove what the app has in these namespaces and is not named now" },
  "take-over": { type: "boolean", description: "Move objects that belong to another app to this one" },
  "new-secrets": { type: "boolean", description: "Take a chart's new Secret values, even those that may be generated" },
  hooks: {
    type: "string",
    choices: ["install", "upgrade"],
    description: "Which Helm hooks run (default: install for a new release, else upgrade)",
  },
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
    ["Deploy a chart, and remove what it no longer has", "podwright sync --prune --values prod.yaml ./chart"],
    ["Remove an app but the data of its claims", "podwright sync --delete --app shop"],
    ["Remove all of this node but the data of its claims", "podwright sync --delete --all"],
  ],
  positionals: ["paths"],
  args: syncFlags,
  configured: Object.keys(nodeFlags),
  outlastsConnection: true,
  async withHost(invocation, server, typed) {
    const { flags } = invocation;
    requestOptions(flags, pathsOf(invocation));
    if (flags.all) return server.run();
    const inputs = await inputsOf(invocation, typed);
    const { forServer } = await import("../sync/client-inputs");
    const onChanges = (changes: SyncChange[]): void => warnOfMoves(flags, typed, inputs, changes);
    return server.run(forServer(inputs, await server.origins()), onChanges);
  },
  async run(invocation, typed, client) {
    const { flags } = invocation;
    const paths = pathsOf(invocation);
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
    const reading = readingOf(flags, typed);
    const inputs: ClientInputs = client ? (client.given as ClientInputs) : await inputsOf(invocation, typed);
    const { files, folders, skippedFiles, clientFiles, failures } = inputs;
    // `--delete --app` is for all of the app's namespaces, unless -n is typed.
    const namespace = reading.onlyNamespace || !flags.delete ? reading.namespace : undefined;
    const impliedNamespace = reading.onlyNamespace ? undefined : reading.namespace;
    const request = { ...options, files, folders, skippedFiles, clientFiles, namespace, impliedNamespace };
    for (const note of flags.delete ? inputs.passedOver : [...inputs.notes, ...inputs.passedOver])
      complain("note", formatDiagnostic(note));
    const tell = (result: SyncResult, isResent = false): void => {
      announce(flags, request, result, isResent);
      if (client) client.notify(result.changes);
      else warnOfMoves(flags, typed, inputs, result.changes);
    };
    const pods = declarationsIn(files).flatMap(({ object }) =>
      object?.kind === "Pod" ? object : object && isWorkload(object) ? podsOf(object) : [],
    );

    if (flags["dry-run"]) {
      const { dryRun } = await import("../sync/dry-run");
      // What could not be rendered is not known to be gone.
      const mode = failures.length > 0 && flags.prune ? "apply" : request.mode;
      const result = await dryRun(stateDir, { ...request, mode }, settings).catch((error) => {
        for (const failure of failures) complain("error", formatDiagnostic(failure));
        throw error;
      });
      if (failures.length === 0 || result.changes.length > 0) tell(result);
      if (flags.output) printPodList(pods);
      listObstacles(failures, result.obstacles ?? []);
      return failures.length > 0 ? EXIT_CODES.usage : 0;
    }
    const someEnd = !pods.every(runsForEver);
    if (flags.wait === "completed" && !flags.delete && !someEnd) {
      for (const { metadata } of pods)
        complain("warning", `pod/${metadata.name} is restarted whenever it succeeds, so it will never complete`);
    }

    return applyAndWait(request, { stateDir, settings, flags, typed, limit: beginWaiting(), someEnd, announce: tell });
  },
});

function pathsOf({ flags, positionals, rest = [] }: Invocation<typeof syncFlags>): string[] {
  return [...flags.filename, ...positionals, ...rest];
}

function readingOf(flags: SyncFlags, typed: string[]): Parameters<typeof readInputs>[1] {
  return { ...readingOptions(flags), onlyNamespace: typed.includes("namespace") };
}

/** inputsOf and warnOfMoves read the user's files, so with `--host` they run on the client. */
async function inputsOf(invocation: Invocation<typeof syncFlags>, typed: string[]): Promise<Inputs> {
  const { flags } = invocation;
  const paths = pathsOf(invocation);
  const reading = readingOf(flags, typed);
  const chart = chartOptions(flags, paths);
  const inputs = await readInputs(paths, reading, { byName: flags.delete, recursive: flags.recursive, chart });
  if (inputs.failures.length > 0 && !flags["dry-run"]) throw inputFailure(inputs.failures);
  return inputs;
}

function warnOfMoves(flags: SyncFlags, typed: string[], inputs: Inputs, changes: SyncChange[]): void {
  const moves = flags.delete ? [] : moveWarnings(inputs, changes, readingOf(flags, typed));
  for (const warning of moves) complain("warning", formatDiagnostic(warning));
}

function requestOptions(flags: SyncFlags, paths: string[]): Omit<SyncRequest, "files"> {
  const grace = flags["grace-period"];
  if (flags.all && !flags.delete) throw new Failure("usage", "--all goes with --delete");
  if (flags.yes && !flags.all) throw new Failure("usage", "--yes goes with --delete --all, which alone asks first");
  if (flags.all && paths.length > 0)
    throw new Failure("usage", "--all removes all of this node. Leave out either it or the names.");
  if (paths.length === 0 && !flags.all && !(flags.delete && flags.app))
    throw new Failure("usage", "name a file, a folder, or - for stdin: podwright sync PATH...");
  if (flags.all && flags.app)
    throw new Failure("usage", "--all removes all of this node, and --app one app. Choose one.");
  if (flags.app !== undefined && !isAppName(flags.app))
    throw flagError(
      "--app",
      `takes up to 63 lower-case letters, digits, "-" and ".", not ${JSON.stringify(flags.app)}`,
    );
  const forApplying = (["take-over", "new-secrets", "hooks"] as const).find((name) => flags[name]);
  if (flags.delete && forApplying) throw new Failure("usage", `--${forApplying} does not go with --delete`);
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
    app: flags.app,
    takeOver: flags["take-over"],
    newSecrets: flags["new-secrets"],
    hooks: flags.hooks,
  };
}
