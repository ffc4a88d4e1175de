import { SECOND, systemClock, withDeadline } from "../../core/lib/clock";
import { printable } from "../../core/lib/text";
import { allContainerStatuses, type ContainerStatus, isFinished } from "../../core/model/pod";
import type { SyncChange } from "../../core/model/sync";
import type { NodeView, PodView } from "../../core/model/view";
import { complain, say } from "../output";
import { diagnose } from "../status/diagnosis";
import { fitTo } from "../status/fit";
import { statusWord } from "../status/summary";
import type { Goal } from "./goal";
import type { ChangeResult } from "./wait";

const LOG_LINES = 10;
const LOG_BYTES = 64 * 1024;
const LOG_TIMEOUT_MS = 5 * SECOND;

const DONE = {
  create: "created",
  replace: "replaced",
  update: "updated",
  unchanged: "unchanged",
  delete: "deleted",
  absent: "not found",
};
/** These take time with a pod, and may not come off. */
const UNDER_WAY: Partial<typeof DONE> = { replace: "replacing", delete: "deleting" };

/** `pod/web`, with its namespace if that is not the command's. */
export function subjectOf({ kind, name, namespace }: SyncChange, usual: string): string {
  return `${kind.toLowerCase()}/${name}${namespace === usual ? "" : ` (namespace ${namespace})`}`;
}

export function describeChange(change: SyncChange, namespace: string, dryRun: boolean): string {
  const { action, reason } = change;
  const acts = action !== "unchanged" && action !== "absent";
  const verb =
    dryRun && acts ? `would be ${DONE[action]}` : (change.kind === "Pod" && UNDER_WAY[action]) || DONE[action];
  const why = reason && (dryRun || action !== "create") ? `: ${reason}` : "";
  return printable(`${subjectOf(change, namespace)} ${verb}${why}`);
}

export function describeSuccess({ change, view }: ChangeResult, namespace: string, goal: Goal): string {
  const state = change.action === "delete" ? "deleted" : isFinished(view?.pod.status) ? "completed" : goal;
  return `${subjectOf(change, namespace)} ${state}`;
}

/** Says why a pod did not get there, with the last lines of the containers in trouble. */
export async function explainFailure(
  node: NodeView,
  { change, view }: ChangeResult,
  headline: string,
  replacing: boolean,
): Promise<void> {
  complain("error", view ? `${headline} (${statusWord(view.pod)})` : headline);
  if (!view) return;
  for (const line of diagnose(view, Date.now(), await node.events(view.pod.metadata.uid)))
    say(fitTo(process.stderr, `  ${line}`));
  if (replacing) return say(`  The earlier version of ${change.name} is left as it is.`);
  for (const status of allContainerStatuses(view.pod.status).filter(isInTrouble)) {
    const lines = await lastLines(node, view, status);
    if (lines.length > 0)
      say([`  Last log lines of ${status.name}:`, ...lines.map((line) => `    ${printable(line)}`)].join("\n"));
  }
}

function isInTrouble({ containerID, ready, state }: ContainerStatus): boolean {
  return containerID !== undefined && !ready && state?.terminated?.exitCode !== 0;
}

async function lastLines(node: NodeView, { pod }: PodView, { name: container }: ContainerStatus): Promise<string[]> {
  const { namespace, name } = pod.metadata;
  const read = async (signal: AbortSignal): Promise<string> => {
    const options = { tailLines: LOG_LINES, limitBytes: LOG_BYTES };
    return Buffer.concat(
      await Array.fromAsync(await node.logs({ namespace, name, container }, options, signal)),
    ).toString();
  };
  // The failure itself has been told; a log that cannot be read adds nothing to it.
  const text = await withDeadline(systemClock, { what: "reading the log", timeoutMs: LOG_TIMEOUT_MS }, read).catch(
    () => "",
  );
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}
