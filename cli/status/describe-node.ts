import { printable } from "../../core/lib/text";
import { formatDiagnostic } from "../../core/model/manifest";
import type { NodeReport } from "../../core/model/view";
import type { Paint } from "../output";
import { resourceRows, systemContainerRows } from "./node-resources";
import { type Cell, Columns, formatFields, type LabelledValue, section } from "./table";
import { ago } from "./wording";

const SOURCE_STYLES = { following: "green", synced: "green", failing: "red", idle: "yellow" } as const;

export function describeNode(report: NodeReport, now: number, paint: Paint): string[] {
  const { node, agent, stateDir, podCount } = report;
  const agentCell: Cell = agent
    ? `podwright ${agent.version}, process ${agent.pid}, started ${ago(agent.startedAt, now)}`
    : { text: "not running", style: "yellow" };
  const identity: LabelledValue[] = [
    ["Name", node.name],
    ["IP", node.ip],
    ["Agent", agentCell],
    ["State folder", stateDir],
    ["Pods", String(podCount)],
  ];
  const sources = report.sources.map(({ location, state, pods, error }): Cell[] => [
    location,
    { text: state, style: SOURCE_STYLES[state] },
    pods === 1 ? "1 pod" : `${pods} pods`,
    error ?? "",
  ]);
  const conditions = report.conditions.map(({ type, status, reason, message }) => [type, status, reason, message]);
  return [
    ...formatFields(identity, paint),
    ...section("Engine", formatFields(engineFields(report), paint), paint),
    ...section("Cluster", formatFields(clusterFields(report), paint), paint),
    ...section("Resources", new Columns(paint).format(resourceRows(report, process.stdout.isTTY)), paint),
    ...section("System containers", new Columns(paint).format(systemContainerRows(report)), paint),
    ...section("Sources", new Columns(paint).format(sources), paint),
    ...section(
      "Skipped",
      (report.skipped ?? []).map((one) => printable(formatDiagnostic(one))),
      paint,
    ),
    ...section("Conditions", new Columns(paint).format(conditions), paint),
  ];
}

function engineFields({ engine }: NodeReport): LabelledValue[] {
  if ("error" in engine) return [["Unreachable", { text: engine.error, style: "red" }]];
  const { version, info } = engine;
  return [
    ["Version", `${version.name} ${version.version} (API ${version.apiVersion})`],
    ["Endpoint", info.endpoint],
    ["System", `${info.operatingSystem}, kernel ${info.kernelVersion}, ${info.architecture}`],
    ["Data folder", info.dataRoot],
    ["Live restore", info.liveRestore ? "on" : "off: restarting the engine stops every container"],
  ];
}

function clusterFields({ cluster }: NodeReport): LabelledValue[] {
  if (!cluster) return [];
  return [
    ["API server", cluster.server],
    ["Connection", cluster.error ? { text: cluster.error, style: "red" } : { text: "working", style: "green" }],
    ...certificateField("Client certificate", cluster.certificates?.client),
    ...certificateField("Serving certificate", cluster.certificates?.serving),
  ];
}

function certificateField(label: string, obstacle: string | undefined): LabelledValue[] {
  return obstacle ? [[label, { text: obstacle, style: "yellow" }]] : [];
}
