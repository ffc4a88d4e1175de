import { plural } from "../../core/lib/text";
import { isFinished } from "../../core/model/pod";
import { namespaceOf } from "../flags/common";
import { complain } from "../output";
import { withoutAgent } from "../status/diagnosis";
import { commandFor, timeAndAge } from "../status/wording";
import { type ChangeResult, viewsOf } from "./assess";
import { describeOldPods, explainPod, explainWorkload } from "./explain";
import type { WaitFlags, WaitLimit } from "./flags";
import { describeSuccess, endedEarlierAt, resultLine, subjectOf } from "./report";
import type { SyncSession } from "./session";

/** Tells what came of a wait. Returns whether all of it went well. */
export async function conclude(
  flags: WaitFlags,
  { node, agentRunning }: SyncSession,
  all: ChangeResult[],
  { begunAt, cutShort }: WaitLimit,
): Promise<boolean> {
  const namespace = namespaceOf(flags);
  const results = agentRunning ? all : all.map(leftAlone);
  const missed = results.filter(({ goalState }) => goalState !== "reached" && goalState !== "unproven");
  for (const result of results.filter((one) => !missed.includes(one)))
    for (const line of describeSuccess(result, namespace, begunAt)) resultLine(flags, line);
  for (const result of missed.filter(({ lingerer }) => !lingerer)) {
    const { change, goal, goalState, view, replacing = false } = result;
    const subject = subjectOf(change, namespace);
    const late = `was not ${change.action === "delete" ? "gone" : goal} ${cutShort()}`;
    if (goalState === "superseded") complain("error", `${subject} was replaced or deleted by a later change`);
    else if (result.workload) await explainWorkload(node, result, { namespace, late, agentRunning });
    else await explainPod(node, view, `${subject} ${goalState === "failed" ? "failed" : late}`, replacing);
  }
  const lingerers = missed.flatMap(({ lingerer }) => lingerer ?? []);
  for (const line of describeOldPods(lingerers, namespace, agentRunning)) complain("error", line);
  for (const result of results) {
    const endedAt = endedEarlierAt(result, begunAt);
    if (endedAt === undefined) continue;
    const when = `it ended at ${timeAndAge(endedAt, Date.now())}`;
    const wayOut = `To run it again: ${commandFor("restart", result.change)}`;
    complain("warning", `${subjectOf(result.change, namespace)} was not run again: ${when}. ${wayOut}`);
  }
  for (const note of results.flatMap((result) => unfinishedWork(result, namespace, agentRunning)))
    complain("note", note);
  if (!agentRunning && results.flatMap(viewsOf).some(({ pod }) => !isFinished(pod.status))) {
    complain(
      "note",
      "no agent is running, so nothing will restart or probe these pods. `podwright run` adopts them as they are.",
    );
  }
  return missed.length === 0;
}

function leftAlone(result: ChangeResult): ChangeResult {
  const members = result.members?.map((member) => ({ ...member, view: member.view && withoutAgent(member.view) }));
  return { ...result, view: result.view && withoutAgent(result.view), members };
}

function unfinishedWork(result: ChangeResult, namespace: string, agentRunning: boolean): string[] {
  const { change, workload, status, goalState } = result;
  const subject = subjectOf(change, namespace);
  if (workload?.schedule && !change.run && !agentRunning && workload.condition !== "Suspended")
    return [`${subject} will not run yet: schedules need an agent. Start one with \`podwright run\`.`];
  if (!status?.job || status.condition !== "Running" || goalState === "failed") return [];
  const toCome = status.replicas - status.pods.length;
  return [
    ...(goalState === "waiting" ? [] : [`${subject} has not ended. --wait completed waits for that.`]),
    ...(toCome > 0 && !agentRunning
      ? [`${subject} has ${plural(toCome, "more pod")} to run in turn, which needs an agent or a sync that waits.`]
      : []),
  ];
}
