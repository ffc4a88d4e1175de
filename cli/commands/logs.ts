import { SECOND, systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { type LogOptions, validateLogOptions } from "../../core/model/log-options";
import type { ContainerRef, Snapshot } from "../../core/model/view";
import { defineSubcommand, durationFlag, integerFlag } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { commonFlags, containerFlag, namespaceOf } from "../flags/common";
import { LogOutput } from "../logs/output";
import { chooseReads, type LogRead } from "../logs/reads";
import { abortWhenReaderLeaves, stdoutWriter } from "../logs/stdout";
import { containerLabel, rollingWorkloadEnd, type Selection, targetSelector } from "../logs/targets";
import { openNode } from "../open-node";
import { complain, say } from "../output";
import { parseSelector } from "../selector";

const SELECTOR_TAIL_LINES = 10;

const logFlags = {
  ...containerFlag,
  "all-containers": { type: "boolean", description: "Every container of the pod, init containers too" },
  selector: textArg("SELECTOR", "Every pod with these labels, such as app=web", { alias: "l" }),
  follow: {
    type: "boolean",
    alias: "f",
    description: "Keep printing until the container ends; for deployment/NAME, through rollouts",
  },
  retry: { type: "boolean", description: "With -f: wait for the container, and follow it through restarts and edits" },
  previous: {
    type: "boolean",
    alias: "p",
    description: "The container's previous run, try or pod; for a workload or Service, the latest crash",
  },
  try: textArg("N", "Try N of a Job's pod; 1 is the first"),
  run: textArg("ID", "One run of a container, also of a pod that has gone; status shows the IDs"),
  tail: textArg("N", `Begin with the last N lines; -1 is all (default: all, with -l ${SELECTOR_TAIL_LINES})`),
  since: textArg("DURATION", "Only lines newer than this, such as 5m"),
  "since-time": textArg("TIME", "Only lines from this RFC 3339 time on"),
  "limit-bytes": textArg("N", "Stop after N bytes of each container's log"),
  timestamps: { type: "boolean", description: "Begin each line with its time" },
  prefix: { type: "boolean", description: "Begin each line with its pod and container" },
  ...commonFlags,
} as const satisfies Flags;

type LogFlags = FlagValues<typeof logFlags>;
type Copy = (target: ContainerRef, chunks: AsyncIterable<Uint8Array>) => Promise<void>;

export default defineSubcommand({
  meta: { name: "logs", description: "Print a container's log" },
  usage: "(POD | KIND/NAME | -l SELECTOR) [CONTAINER] [flags]",
  examples: [
    ["Print a pod's log", "podwright logs web"],
    ["See why a container crashed", "podwright logs web -c app --previous"],
    ["See why a Job's first try failed", "podwright logs job/migrate --try 1"],
    ["Follow a Deployment through its rollouts", "podwright logs deployment/web -f"],
    ["Follow a container through restarts and edits", "podwright logs web -f --retry"],
    ["Follow all pods of an app", "podwright logs -l app=web -f --all-containers --prefix"],
  ],
  positionals: ["pod", "container"],
  args: logFlags,
  async run({ flags, positionals, rest = [] }) {
    const selection = selectionOf(flags, [...positionals, ...rest]);
    const options = optionsOf(flags);
    const asked = flags.try === undefined ? undefined : integerFlag("try", flags.try, 1);
    const select = targetSelector(selection, sayOnce());
    const endless = flags.selector !== undefined;

    const finished = new AbortController();
    const output = new LogOutput(stdoutWriter(finished), {
      merged: flags.follow && (endless || selection.allContainers),
    });
    const copy: Copy = (target, chunks) => output.copy(chunks, flags.prefix ? `[${containerLabel(target)}] ` : "");
    // If this check fails, the next write notices that the reader has left.
    if (flags.follow) abortWhenReaderLeaves(finished, systemClock).catch(() => {});
    let exitCode = 0;
    try {
      const follow = async (isOver?: (snapshot: Snapshot) => boolean): Promise<void> => {
        const { followWithRetry } = await import("../logs/retry");
        const plan = { select, endless, isOver, options, copy, onNotice: say, clock: systemClock };
        await followWithRetry({ ...plan, open: () => openNode(flags) }, finished.signal);
      };
      if (flags.retry) await follow();
      else {
        const view = await openNode(flags);
        const snapshot = await view.snapshot();
        const isOneRun = flags.previous || asked !== undefined || flags.run !== undefined;
        const isOver = flags.follow && !isOneRun && !snapshot.engineError && rollingWorkloadEnd(selection, snapshot);
        if (isOver) await follow(isOver);
        else {
          const wish = { selection, select, options, try: asked, run: flags.run };
          const reads = await chooseReads(wish, snapshot, () => view.history());
          const print = async ({ target, options, note }: LogRead): Promise<void> => {
            const chunks = await view.logs(target, options(), finished.signal);
            if (note) say(note);
            await copy(target, chunks);
          };
          exitCode = await printLogs(reads, print, flags.follow, finished.signal);
        }
      }
    } catch (error) {
      if (!finished.signal.aborted) throw error;
    } finally {
      finished.abort();
    }
    // A reader that has had enough, such as head, is no failure.
    const { reason } = finished.signal;
    if (reason instanceof Failure) throw reason;
    return exitCode;
  },
});

function selectionOf(flags: LogFlags, words: string[]): Selection {
  const [pod, container = flags.container, extra] = words;
  const wrong = (message: string): Failure => new Failure("usage", message);
  if (pod !== undefined && flags.selector !== undefined) throw wrong("give a pod's name or -l, not both");
  if (extra !== undefined)
    throw wrong(`unexpected "${extra}": logs takes a pod and a container. For several pods use -l.`);
  if (words.length > 1 && flags.container !== undefined)
    throw wrong("name the container after the pod or with -c, not both");
  if (container !== undefined && flags["all-containers"])
    throw wrong("name a container or give --all-containers, not both");
  const pods = flags.selector === undefined ? pod : parseSelector(flags.selector);
  if (pods === undefined) throw wrong('name a pod, or select some with -l. "podwright status" lists them.');
  return { namespace: namespaceOf(flags), pods, container, allContainers: flags["all-containers"] };
}

function optionsOf(flags: LogFlags): LogOptions {
  const { follow, previous, timestamps, since, "limit-bytes": limit } = flags;
  if (flags.retry && !follow) throw new Failure("usage", "--retry goes with -f");
  if (flags.retry && previous) throw new Failure("usage", "give --retry or --previous, not both");
  if (flags.try !== undefined && (flags.retry || previous))
    throw new Failure("usage", `give --try or ${previous ? "--previous" : "--retry"}, not both`);
  const rival = (["retry", "previous", "try", "selector", "all-containers"] as const).find((name) => flags[name]);
  if (flags.run !== undefined && rival) throw new Failure("usage", `give --run or --${rival}, not both`);
  const defaultTail = flags.selector === undefined ? -1 : SELECTOR_TAIL_LINES;
  const tail = flags.tail === undefined ? defaultTail : integerFlag("tail", flags.tail, -1);
  const options = {
    follow,
    previous,
    timestamps,
    sinceSeconds: since === undefined ? undefined : Math.ceil(durationFlag("since", since, SECOND) / SECOND),
    sinceTime: flags["since-time"],
    tailLines: tail < 0 ? undefined : tail,
    limitBytes: limit === undefined ? undefined : integerFlag("limit-bytes", limit, 1),
  };
  validateLogOptions(options, { sinceSeconds: "--since", sinceTime: "--since-time" });
  return options;
}

/** Prints the logs, and returns the exit code. One that cannot be read does not stop the others. */
async function printLogs(
  targets: LogRead[],
  printOne: (target: LogRead) => Promise<void>,
  together: boolean,
  signal: AbortSignal,
): Promise<number> {
  const said = new Set<string>();
  const print = async (target: LogRead): Promise<void> => {
    try {
      await printOne(target);
    } catch (error) {
      if (signal.aborted || targets.length === 1 || !(error instanceof Failure) || error.kind === "no-engine")
        throw error;
      if (!said.has(error.message)) complain("error", error.message);
      said.add(error.message);
    }
  };
  if (together) await Promise.all(targets.map(print));
  else for (const target of targets) await print(target);
  return said.size > 0 ? 1 : 0;
}

function sayOnce(): (text: string) => void {
  const said = new Set<string>();
  return (text) => {
    if (!said.has(text)) say(text);
    said.add(text);
  };
}
