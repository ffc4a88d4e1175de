import { SECOND, sleep, systemClock, timestamp } from "../../core/lib/clock";
import { Failure, messageOf } from "../../core/lib/errors";
import { PROBE_TYPES } from "../../core/model/probe";
import type { ReachRequest } from "../../core/model/reach";
import { defineSubcommand, durationFlag } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { commonFlags, namespaceOf } from "../flags/common";
import { watchEnd } from "../interruption";
import { liveSnapshot, openNode } from "../open-node";
import { complain, painterFor, print } from "../output";
import { findPod } from "../pod-names";
import { formatReach, hasPassed, parseTarget } from "../probe/reach";
import { formatReport, type ProbeChoice, runProbes } from "../probe/report";
import { parseTimeout, parseTrial, trialFlags } from "../probe/trial-flags";
import { diagnose } from "../status/diagnosis";
import { fitTo } from "../status/fit";
import { toJson } from "../status/serialize";

const SHORTEST_INTERVAL_MS = 100;
const REACH_TIMEOUT_SECONDS = 3;

const probeFlags = {
  container: textArg("NAME", "Only this container", { alias: "c" }),
  type: { type: "string", choices: PROBE_TYPES, description: "Only this probe" },
  ...trialFlags,
  to: textArg("TARGET:PORT[/udp]", "Try a look-up and a connection from the pod, and name the policies that decide"),
  timeout: textArg("DURATION", `In place of the probe's timeoutSeconds, or of ${REACH_TIMEOUT_SECONDS}s with --to`),
  watch: { type: "boolean", alias: "w", description: "Repeat until interrupted" },
  interval: textArg("DURATION", "The pause between repeats", { default: "2s" }),
  output: { type: "string", alias: "o", choices: ["json"], description: "Print JSON; with --watch, a line each time" },
  ...commonFlags,
} as const satisfies Flags;

type ProbeFlags = FlagValues<typeof probeFlags>;

export default defineSubcommand({
  meta: { name: "probe", description: "Run a pod's probes now and show why they fail, or try a new one" },
  usage: "POD [flags] [-- COMMAND...]",
  examples: [
    ["Why is it not ready?", "podwright probe web"],
    ["Repeat one probe while you fix the app", "podwright probe web -c app --type readiness --watch"],
    ["Try a probe before writing it into the manifest", "podwright probe web --http 8080/healthz"],
    ["Try a command", "podwright probe db -- pg_isready"],
    ["Why can it not reach the database?", "podwright probe web --to db:5432"],
  ],
  positionals: ["pod", "program"],
  args: probeFlags,
  async run({ flags, positionals: [pod], rest }) {
    if (pod === undefined) throw new Failure("usage", "name the pod to probe: podwright probe POD");
    const trial = parseTrial(flags, rest);
    if (trial && flags.type)
      throw new Failure("usage", "--type chooses among the pod's own probes. Leave it out to try a new one.");
    const timeoutSeconds = flags.timeout === undefined ? undefined : parseTimeout(flags.timeout);
    const choice = { container: flags.container, type: flags.type, trial, timeoutSeconds };
    if (flags.to !== undefined && (trial || flags.type || flags.container !== undefined))
      throw new Failure("usage", "--to tries a connection from the whole pod. Leave out -c, --type and other probes.");
    const timeoutMs = (timeoutSeconds ?? REACH_TIMEOUT_SECONDS) * SECOND;
    const target = flags.to === undefined ? undefined : { ...parseTarget(flags.to), timeoutMs };
    const once = (): Promise<boolean> => (target ? reachOnce(flags, pod, target) : probeOnce(flags, pod, choice));
    const intervalMs = durationFlag("interval", flags.interval, SHORTEST_INTERVAL_MS);

    // Ctrl-C lets the probes under way end, so that no command is left in the container.
    const end = watchEnd();
    let passed = await once();
    while (flags.watch) {
      await sleep(systemClock, intervalMs, end);
      if (end.aborted) break;
      // The pod, the agent and the engine may all go and come back.
      passed = await once().catch((error: unknown) => {
        complain("warning", messageOf(error));
        return false;
      });
    }
    return passed ? 0 : 1;
  },
});

function show({ output, watch }: ProbeFlags, json: object, text: string): void {
  const fitted = fitTo(process.stdout, text);
  if (output === "json") print(toJson(json, watch ? 0 : undefined));
  else if (text) print(watch ? `${painterFor(process.stdout)("dim", timestamp(Date.now()))}\n${fitted}\n` : fitted);
}

async function reachOnce(flags: ProbeFlags, typed: string, request: ReachRequest): Promise<boolean> {
  const node = await openNode(flags);
  const { namespace, name } = findPod(await liveSnapshot(node), namespaceOf(flags), typed).pod.metadata;
  const report = await node.reach({ namespace, name }, request);
  const passed = hasPassed(report);
  const lines = formatReach(name, request, report, painterFor(process.stdout));
  show(flags, { namespace, pod: name, passed, ...report }, lines.join("\n"));
  return passed;
}

async function probeOnce(flags: ProbeFlags, typed: string, choice: ProbeChoice): Promise<boolean> {
  const node = await openNode(flags);
  const snapshot = await liveSnapshot(node);
  const view = findPod(snapshot, namespaceOf(flags), typed);
  const { namespace, name } = view.pod.metadata;
  const probes = await runProbes(node, view, choice);
  const passed = probes.every(({ result }) => result === "success");

  const paint = painterFor(process.stdout);
  const text = probes.map((report) => formatReport(report, paint).join("\n")).join("\n\n");
  show(flags, { namespace, pod: name, passed, probes }, text);

  if (probes.length === 0) {
    const owner = choice.container === undefined ? `pod ${name}` : `container ${choice.container}`;
    const lacking = choice.type ? `${choice.type} probe` : "probes";
    complain("note", `${owner} has no ${lacking}. Try one with --http, --tcp, --grpc or -- COMMAND.`);
  }
  // A container that does not run cannot pass a probe, so say why it does not run.
  if (view.pod.status.containerStatuses?.some(({ state }) => !state?.running)) {
    for (const line of diagnose(view, Date.now())) complain("note", line);
  }
  return passed;
}
