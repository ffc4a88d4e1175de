import { sleep, systemClock } from "../../core/lib/clock";
import { fullName } from "../../core/model/pod";
import {
  claimDeletion,
  type NodeControl,
  type SyncChange,
  type SyncRequest,
  type SyncResult,
} from "../../core/model/sync";
import type { NodeSettings } from "../flags/node";
import { complain } from "../output";
import { staleNotices } from "../status/stale-notices";
import { hasOwnFolder } from "./announce";
import { type ChangeResult, viewsOf } from "./assess";
import { conclude } from "./conclude";
import type { WaitFlags, WaitLimit } from "./flags";
import type { GoalState } from "./goal";
import { keptDataNotes } from "./kept-data";
import { ProgressPrinter } from "./progress";
import { printPodList } from "./report";
import { reportRoutes } from "./routes";
import { type SyncSession, warnOfUnused, withSession } from "./session";
import { waitForChanges } from "./wait";

/** A step that the agent takes for a followed release may last longer than this command's wait for it. */
const SAME_STEP_MS = 250;

export interface ApplyOptions {
  stateDir: string;
  settings: NodeSettings;
  flags: WaitFlags;
  /** These flags were given on the command line. */
  typed: string[];
  limit: WaitLimit;
  /** The request has a Job or another pod that ends. */
  someEnd: boolean;
  /** Tells the user what the node has accepted. If the request `isResent`, an agent may have carried it out unanswered. */
  announce(result: SyncResult, isResent: boolean): void;
}

/** applyAndWait sends a request, waits for what it changes, and returns the exit code. A Helm release takes several rounds. */
export async function applyAndWait(first: SyncRequest, options: ApplyOptions): Promise<number> {
  const { flags, limit } = options;
  const isDeletion = first.mode === "delete";
  const progress = new ProgressPrinter();
  const finished: ChangeResult[] = [];
  // The data of claims goes by a request of its own, once their pods have gone.
  let request: SyncRequest = { ...first, volumes: false };
  /** This is the first answer to `request`. If the agent goes, the request is sent again, but that answer still counts. */
  let answer: SyncResult | undefined;
  let lastSteps: string | undefined;
  const named: SyncChange[] = [];
  let doomedClaims: SyncChange[] = [];
  let wasSent = false;

  async function takeStep(session: SyncSession): Promise<{ steps: SyncResult["steps"]; succeeded: boolean }> {
    const isResent = wasSent;
    wasSent = true;
    const result = await session.node.sync(answer && isDeletion ? byNames(request, answer) : request);
    if (!answer && !request.afterSteps && session.agentRunning) warnOfUnused(options.typed);
    const isNews = !request.afterSteps || (result.changes.length > 0 && JSON.stringify(result.steps) !== lastSteps);
    if (!answer && isNews) options.announce(result, isResent);
    answer ??= result;
    const { changes, system = [], steps } = answer;
    if (first.volumes) doomedClaims = changes.filter(hasOwnFolder);
    const expectation = {
      goal: flags.wait,
      system,
      someEnd: options.someEnd,
      begunAt: limit.begunAt,
      dependenciesChanged: changes.some(({ action, pending }) => action !== "unchanged" && !pending),
      stillWanted: (doubtful: SyncChange[]) => stillWanted(session.node, first, doubtful),
    };
    const awaited = await waitForChanges(session, [...changes, ...system], expectation, progress);
    const results = awaited.filter(({ change, goalState }) => !system.includes(change) || !isSettled(goalState));
    if (steps && request.afterSteps && JSON.stringify(steps) === lastSteps && !limit.signal.aborted) {
      await sleep(systemClock, SAME_STEP_MS, limit.signal);
      if (results.every(({ goalState }) => goalState === "reached" || goalState === "unproven"))
        return { steps, succeeded: true };
    }
    finished.push(...results);
    named.push(...changes);
    const succeeded = await conclude(flags, session, results, limit);
    const isCutShort = steps !== undefined && limit.signal.aborted && succeeded;
    if (isCutShort) complain("error", `the release had not finished ${limit.cutShort()}`);
    if (steps && (!succeeded || isCutShort)) complain("note", unfinishedRelease(changes));
    return { steps, succeeded: succeeded && !isCutShort };
  }

  return withSession(options.stateDir, options.settings, limit, async (session) => {
    const before = isDeletion && flags.output ? await session.node.snapshot() : undefined;
    let { steps, succeeded } = await takeStep(session);
    while (succeeded && steps) {
      [request, answer, lastSteps] = [{ ...request, afterSteps: steps }, undefined, JSON.stringify(steps)];
      ({ steps, succeeded } = await takeStep(session));
    }
    if (!isDeletion && !(await reportRoutes(flags, session, named))) succeeded = false;
    const namespaces = new Set(
      [...(answer?.changes ?? []), ...finished.map(({ change }) => change)].map(({ namespace }) => namespace),
    );
    const stale = isDeletion ? [] : await staleNotices(session.node, (pod) => namespaces.has(pod.namespace));
    for (const { label, text } of stale) complain(label, text);
    if (succeeded && first.volumes) {
      const deletion = claimDeletion(doomedClaims);
      doomedClaims = [];
      for (const note of (await session.node.sync(deletion)).notes) complain("note", note);
    }
    const deleted = new Set(finished.map(({ change }) => fullName(change)));
    const shown = before?.pods.filter(({ pod }) => deleted.has(fullName(pod.metadata))) ?? finished.flatMap(viewsOf);
    if (flags.output) printPodList(shown.map(({ pod }) => pod));
    return succeeded ? 0 : 1;
  }).finally(() => {
    for (const note of keptDataNotes(doomedClaims)) complain("note", note);
  });
}

/** A later sync that changes or withdraws a system pod waits for it in this one's place. */
function isSettled(goalState: GoalState): boolean {
  return goalState !== "waiting" && goalState !== "failed";
}

/** A deletion that is sent again names what the first one found, since the catalog no longer knows those pods. */
function byNames(request: SyncRequest, { changes }: SyncResult): SyncRequest {
  const declarations = changes.map(({ kind, namespace, name }) => ({ kind, namespace, name, line: 1 }));
  return { ...request, files: [{ origin: "--delete", declarations }] };
}

/** A dry run tells whether a later change has taken these pods' place. */
async function stillWanted(node: NodeControl, request: SyncRequest, pods: SyncChange[]): Promise<SyncChange[]> {
  const planned = (await node.sync({ ...request, dryRun: true })).changes;
  const inForce = new Set(planned.filter(({ action }) => action === "unchanged").map(({ uid }) => uid));
  return pods.filter(({ uid }) => inForce.has(uid));
}

function unfinishedRelease(changes: SyncChange[]): string {
  const hook = changes.find((change) => change.hook)?.hook;
  const effect = hook?.startsWith("pre-")
    ? `its ${hook} hook has not succeeded, so the rest of the release is as it was`
    : "the release has hooks that have not succeeded yet";
  return `${effect}. Repeat the sync to continue.`;
}
