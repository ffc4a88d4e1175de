import { timestamp } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { printable, truncate } from "../../core/lib/text";
import { allContainers, type Container, type Probe } from "../../core/model/pod";
import { PROBE_TYPES, type ProbeOutcome, type ProbeType } from "../../core/model/probe";
import type { NodeView, PodView, ProbeOnceResult } from "../../core/model/view";
import { probeOf, probeSettings } from "../../core/podspec/probe-settings";
import type { Paint } from "../output";
import { findContainer } from "../pod-names";
import { formatFields, indent, type LabelledValue, listField } from "../status/table";
import { consequenceOf, describeProbeState, probeTarget, RESULT_STYLES } from "../status/wording";

export interface ProbeChoice {
  container?: string;
  type?: ProbeType;
  /** Builds a probe to run in place of the pod's own. */
  trial?: (container: Container) => Probe;
  timeoutSeconds?: number;
}

/** One probe, run once. This is also what `-o json` prints. */
export interface ProbeReport {
  container: string;
  type: ProbeType | "trial";
  target: string;
  result: ProbeOutcome["result"];
  at: string;
  durationMs: number;
  output: string;
  hint?: string;
  timeoutSeconds: number;
  successThreshold: number;
  failureThreshold: number;
  /** The agent's own runs of this probe, if it has any under way. */
  agent?: { passing?: boolean; lastResult?: ProbeOutcome["result"]; inARow: number; summary: string };
}

const MAX_OUTPUT_LINES = 10;
const MAX_LINE_CHARACTERS = 300;
const RESULT_WORDS = { success: "passed", failure: "failed", error: "could not be run" };

/** Runs the chosen probes side by side, as the agent would. */
export function runProbes(node: Pick<NodeView, "probe">, view: PodView, choice: ProbeChoice): Promise<ProbeReport[]> {
  if (choice.trial) {
    // No notice is needed, since the report names the chosen container.
    const container = findContainer(view.pod, choice.container, () => {});
    return Promise.all([runOne(node, view, container, "trial", choice.trial(container), choice)]);
  }
  const containers =
    choice.container === undefined ? allContainers(view.pod) : [findContainer(view.pod, choice.container)];
  const runs = containers.flatMap((container) =>
    (choice.type ? [choice.type] : PROBE_TYPES).flatMap((type) => {
      const probe = probeOf(container, type);
      return probe ? [runOne(node, view, container, type, probe, choice)] : [];
    }),
  );
  return Promise.all(runs);
}

async function runOne(
  node: Pick<NodeView, "probe">,
  { pod, probes }: PodView,
  container: Container,
  type: ProbeReport["type"],
  written: Probe,
  choice: ProbeChoice,
): Promise<ProbeReport> {
  const probe = { ...written, timeoutSeconds: choice.timeoutSeconds ?? written.timeoutSeconds };
  const { namespace, name } = pod.metadata;
  const askedAt = Date.now();
  const { outcome, hint } = await node
    .probe({ namespace, name, container: container.name }, probe)
    .catch((error: unknown): ProbeOnceResult => {
      // A container that is not running must not hide the results of the others.
      if (!(error instanceof Failure) || error.kind === "no-engine") throw error;
      return { outcome: { result: "error", output: error.message, at: askedAt, durationMs: 0 } };
    });
  const { timeoutSeconds, successThreshold, failureThreshold } = probeSettings(probe);
  const state = probes.find((each) => each.container === container.name && each.type === type);
  return {
    container: container.name,
    type,
    target: probeTarget(probe, container, pod.status.podIP),
    ...outcome,
    at: timestamp(outcome.at),
    hint,
    timeoutSeconds,
    successThreshold,
    failureThreshold,
    agent: state && {
      passing: state.verdict,
      lastResult: state.last?.result,
      inARow: state.streak,
      summary: describeProbeState(state, probe, askedAt),
    },
  };
}

export function formatReport(report: ProbeReport, paint: Paint): string[] {
  const { container, type, target, result, durationMs, timeoutSeconds, hint, agent } = report;
  const verdict = paint(RESULT_STYLES[result], RESULT_WORDS[result]);
  const took = result === "error" ? "" : ` in ${durationMs}ms (timeout ${timeoutSeconds}s)`;
  const fields: LabelledValue[] = [
    ["Target", target],
    ...listField("Output", beginningOf(report.output)),
    ["Threshold", thresholdOf(report)],
    ["Agent's runs", agent?.summary],
    ["Hint", hint && { text: hint, style: "cyan" }],
  ];
  return [
    `${paint("bold", `${printable(container)} ${type}:`)} ${verdict}${took}`,
    ...indent(formatFields(fields, paint)),
  ];
}

function thresholdOf({ type, result, successThreshold, failureThreshold }: ProbeReport): string | undefined {
  if (type === "trial" || result === "error") return undefined;
  const times = (count: number, one: string, many: string): string =>
    count === 1 ? `1 ${one}` : `${count} ${many} in a row`;
  if (result === "success" && type !== "liveness") {
    return `after ${times(successThreshold, "pass", "passes")} the container ${type === "startup" ? "has started" : "is ready"}`;
  }
  return `after ${times(failureThreshold, "failure", "failures")} ${consequenceOf(type)}`;
}

function beginningOf(output: string): string[] {
  const lines = output
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "")
    .map((line) => truncate(line, MAX_LINE_CHARACTERS));
  const rest = lines.length - MAX_OUTPUT_LINES;
  return rest > 1 ? [...lines.slice(0, MAX_OUTPUT_LINES), `… and ${rest} more lines: see -o json`] : lines;
}
