import { printable, truncate } from "../../core/lib/text";
import type { PodEvent } from "../../core/model/event";
import type { PastPod } from "../../core/model/history";
import {
  allContainerStatuses,
  type Container,
  type ContainerState,
  type ContainerStatus,
  containerStatusNamed,
  containersWithEphemeral,
  restartPolicyOf,
  roleOf,
  WORKLOAD_ANNOTATION,
} from "../../core/model/pod";
import { PROBE_TYPES, type ProbeType } from "../../core/model/probe";
import type { PodView } from "../../core/model/view";
import { probeOf, probeSettings } from "../../core/podspec/probe-settings";
import type { Paint } from "../output";
import { describeUsage } from "../top/table";
import type { PodUsage } from "../top/usage";
import { diagnose, logHints } from "./diagnosis";
import { earlierPodsSection } from "./past-pods";
import { eventTable, statusCell } from "./resource-tables";
import { successorNoun, summarize } from "./summary";
import {
  type Cell,
  Columns,
  formatFields,
  formatTable,
  indent,
  inSection,
  type LabelledValue,
  listField,
  section,
} from "./table";
import { ago, commandFor, commandLine, describeProbeState, probeTarget, RESULT_STYLES, ROLE_NOUNS } from "./wording";

const RECENT_EVENTS = 15;
const MAX_VALUE_CHARACTERS = 200;
const PROBE_TITLES = { startup: "Startup", liveness: "Liveness", readiness: "Readiness" };

export interface Description {
  view: PodView;
  app?: string;
  events: PodEvent[];
  usage?: PodUsage;
  /** These pods had the name before. */
  past?: PastPod[];
  width?: number;
  agentRunning: boolean;
  now: number;
  paint: Paint;
}

export function describePod(description: Description): string[] {
  const { view, events, past = [], now, paint, width } = description;
  const recent = eventTable(events.slice(-RECENT_EVENTS), { namespaces: false, pods: false, now });
  const containers = containersWithEphemeral(view.pod).flatMap((container) =>
    section(
      `${ROLE_NOUNS[roleOf(view.pod, container)]} ${printable(container.name)}`,
      formatFields(containerFields(description, container), paint),
      paint,
    ),
  );
  return [
    ...formatFields(podFields(description), paint),
    ...section("Diagnosis", [...diagnose(view, now, events), ...logHints(view)], paint),
    ...section(`Waiting ${successorNoun(view.pod)}`, describeSuccessor(view, now), paint),
    ...section("Earlier tries", earlierTryLines(description), paint),
    ...containers,
    ...section("Conditions", conditionLines(description), paint),
    ...section("Events", formatTable(recent, paint, inSection(width)), paint),
    ...earlierPodsSection(past, now, paint),
  ];
}

function describeSuccessor({ pod, successor }: PodView, now: number): string[] {
  if (!successor) return [];
  const what = successorNoun(pod) === "edit" ? "An edited version" : "A new pod";
  return [
    `${what} from ${printable(successor.source.origin)} will take this pod's place.`,
    ...indent(diagnose(successor, now)),
  ];
}

function earlierTryLines({ view: { pod, earlierTries = [] }, now, paint }: Description): string[] {
  const rows = earlierTries.map(({ number, status }) => {
    const failed = allContainerStatuses(status).find(({ state }) => state?.terminated?.exitCode);
    const { exitCode, finishedAt } = failed?.state?.terminated ?? {};
    const exit = failed && `${failed.name} exited with code ${exitCode}`;
    return [String(number), finishedAt ? since(finishedAt, now) : "", [status.reason, exit].filter(Boolean).join(": ")];
  });
  const hint = `To read one's log: ${commandFor("logs", { ...pod.metadata, kind: "Pod" })} --try ${earlierTries[0]?.number}`;
  return rows.length > 0 ? [...new Columns(paint).format(rows), hint] : [];
}

function podFields({ view: { pod, source, tryNumber }, app, now }: Description): LabelledValue[] {
  const { metadata, spec, status } = pod;
  const summary = summarize(pod);
  return [
    ["Name", metadata.name],
    ["Namespace", metadata.namespace],
    ["Status", statusCell(summary)],
    ["Ready", `${summary.ready}/${summary.total}`],
    ["IP", status.podIP],
    ["Node", spec.nodeName],
    ["Started", status.startTime && `${status.startTime} (${since(status.startTime, now)})`],
    ["App", app],
    ["Source", `${source.origin} (${source.kind})`],
    ["Part of", metadata.annotations?.[WORKLOAD_ANNOTATION]],
    ["Try", tryNumber?.toString()],
    ...listField("Labels", assignments(metadata.labels)),
    ["Restart policy", restartPolicyOf(pod)],
    ["QoS class", status.qosClass],
  ];
}

function containerFields(description: Description, container: Container): LabelledValue[] {
  const { view, now } = description;
  const { image, command = [], args = [], ports = [], resources, volumeMounts = [] } = container;
  const status = containerStatusNamed(view.pod, container.name);
  const own = roleOf(view.pod, container) === "ephemeral" ? undefined : status;
  const usage = description.usage?.containers.find(({ name }) => name === container.name);
  const portTexts = ports.map(
    ({ containerPort, protocol = "TCP", name, hostPort }) =>
      `${containerPort}/${protocol}${name ? ` ${name}` : ""}${hostPort ? ` (host port ${hostPort})` : ""}`,
  );
  const mounts = volumeMounts.map(
    ({ mountPath, name, readOnly }) => `${mountPath} from ${name}${readOnly ? " (ro)" : ""}`,
  );
  return [
    ...stateFields("State", status?.state, now),
    ...stateFields("Last state", status?.lastState, now),
    ["Target", container.targetContainerName],
    ["Ready", own && (own.ready ? "True" : "False")],
    ["Restarts", own && String(own.restartCount)],
    ["Image", image],
    ["ID", status?.containerID],
    [command.length > 0 ? "Command" : "Args", brief(commandLine([...command, ...args]))],
    ["Ports", portTexts.join(", ")],
    ["Usage", usage && describeUsage(usage)],
    ["Requests", assignments(resources?.requests).join(", ")],
    ["Limits", assignments(resources?.limits).join(", ")],
    ...listField("Mounts", mounts),
    ...PROBE_TYPES.flatMap((type) => probeFields(description, container, status, type)),
  ];
}

function stateFields(
  label: string,
  { running, waiting, terminated }: ContainerState = {},
  now: number,
): LabelledValue[] {
  if (running) return [[label, `Running${running.startedAt ? `, started ${since(running.startedAt, now)}` : ""}`]];
  const { reason, message = "" } = waiting ?? terminated ?? {};
  const cause = reason ? `: ${reason}` : "";
  if (waiting) return listField(label, [`Waiting${cause}`, brief(message)]);
  if (!terminated) return [];
  const when = terminated.finishedAt ? `, ${since(terminated.finishedAt, now)}` : "";
  return listField(label, [`Terminated${cause}, exit code ${terminated.exitCode}${when}`, brief(message)]);
}

function probeFields(
  { view, agentRunning, now }: Description,
  container: Container,
  status: ContainerStatus | undefined,
  type: ProbeType,
): LabelledValue[] {
  const probe = probeOf(container, type);
  if (!probe) return [];
  const { periodSeconds, timeoutSeconds } = probeSettings(probe);
  const target = `${brief(probeTarget(probe, container, view.pod.status.podIP))} (every ${periodSeconds}s, timeout ${timeoutSeconds}s)`;
  const state = view.probes.find((each) => each.container === container.name && each.type === type);
  if (!state) return listField(PROBE_TITLES[type], [target, whyIdle(view, status, type, agentRunning)]);
  const { last } = state;
  const result: Cell = { text: describeProbeState(state, probe, now), style: last && RESULT_STYLES[last.result] };
  return listField(PROBE_TITLES[type], [target, result, last && last.result !== "success" ? brief(last.output) : ""]);
}

function whyIdle(
  { pod }: PodView,
  status: ContainerStatus | undefined,
  type: ProbeType,
  agentRunning: boolean,
): string {
  if (!status?.state?.running) return "idle: the container is not running";
  if (type === "startup" && status.started) return "passed";
  if (!agentRunning) return "idle: no agent is running";
  if (pod.metadata.deletionTimestamp) return "idle: the pod is stopping";
  return status.started || type === "startup" ? "idle" : "first due when the startup probe has passed";
}

function conditionLines({ view, now, paint }: Description): string[] {
  const rows = (view.pod.status.conditions ?? []).map(({ type, status, lastTransitionTime, reason, message }) => [
    type,
    status,
    lastTransitionTime ? since(lastTransitionTime, now) : "",
    message || reason || "",
  ]);
  return new Columns(paint).format(rows);
}

function assignments(values: Record<string, string> = {}): string[] {
  return Object.entries(values).map(([key, value]) => `${key}=${value}`);
}

function since(time: string, now: number): string {
  return ago(Date.parse(time), now);
}

function brief(text: string): string {
  return truncate(text.trim(), MAX_VALUE_CHARACTERS);
}
