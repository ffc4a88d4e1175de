import { readGauges } from "../../core/host/pressure";
import { stateFolderPath } from "../../core/host/state-folder";
import { Failure, isFailure, messageOf } from "../../core/lib/errors";
import type { NodeReport } from "../../core/model/view";
import { EXIT_CODES } from "../exit-codes";
import type { CommonFlags } from "../flags/common";
import { openNode } from "../open-node";
import { print } from "../output";
import { emptyNamespaceFaults, type Fault, faultLine, nodeFaults, objectFaults } from "./faults";
import { runChecks } from "./node-checks";
import { readSettings } from "./node-checks-page";
import { type DataFormat, serialize } from "./serialize";

/** Runs `status --check`: prints one line for each fault, and returns the exit code. The node's own faults always count. */
export async function printFaults(
  flags: CommonFlags,
  namespace: string | undefined,
  format: DataFormat | undefined,
): Promise<number> {
  const { faults: all, code } = await examine(flags, namespace);
  const wanted = all.filter((fault) => !namespace || !fault.namespace || fault.namespace === namespace);
  const lines = new Map(wanted.map((fault) => [faultLine(fault), fault]));
  if (format) print(await serialize({ items: [...lines.values()] }, format));
  else for (const line of lines.keys()) print(line);
  return lines.size > 0 ? code : 0;
}

/** `code` is the exit code if there is a fault. */
async function examine(flags: CommonFlags, namespace: string | undefined): Promise<{ faults: Fault[]; code: number }> {
  const ofNode = (message: string): Fault => ({ subject: "node", message: message.replaceAll("\n", " ") });
  try {
    const node = await openNode(flags);
    const [snapshot, report] = await Promise.all([node.snapshot(), node.report()]);
    const problems = nodeProblems(report, stateFolderPath(flags["state-dir"]));
    const faults = [...problems.map(ofNode), ...objectFaults(snapshot, Date.now())];
    if (namespace) faults.push(...emptyNamespaceFaults(namespace, snapshot, (await node.inventory()).objects));
    return { faults, code: EXIT_CODES["error" in report.engine ? "no-engine" : "failed"] };
  } catch (error) {
    if (isFailure(error, "usage")) throw error;
    return { faults: [ofNode(messageOf(error))], code: EXIT_CODES[error instanceof Failure ? error.kind : "failed"] };
  }
}

/** Of the checks of `status --node`, the failures count, and a missing agent. The other warnings are only advice. */
function nodeProblems(report: NodeReport, stateDir: string): string[] {
  const { agent, engine } = report;
  const checks = runChecks({ stateDir, agent, engine, settings: readSettings(stateDir) });
  const failed = checks.filter(({ name, result }) => result === "failed" || (name === "Agent" && result !== "ok"));
  // With no agent or no engine the node is not Ready, which would only repeat a failed check.
  const isUp = agent !== undefined && "info" in engine;
  return [
    ...failed.map(({ name, message }) => `${name}: ${message}`),
    ...nodeFaults(isUp ? report : undefined, readGauges(stateDir, "info" in engine ? engine.info : undefined)),
  ];
}
