import type { SyncChange } from "../../core/model/sync";
import type { PodView, Snapshot, WorkloadView } from "../../core/model/view";
import { isWorkloadKind, type WorkloadStatus } from "../../core/model/workload";
import { awaitsRetry, type Goal, type GoalState, goalStateOf, isGone, lacksDependency, runsForEver } from "./goal";
import { lingeringPod, successorsHaveFailed } from "./old-pods";
import { isRetrying, jobState, type Member, rolloutState, stallOf } from "./workload-goal";

export interface Expectation {
  goal: Goal;
  /** These changes are to system pods, which must be ready whatever the goal is. */
  system?: SyncChange[];
  /** The command has a Job or another pod that ends. `--wait completed` then only waits for the other pods to be ready. */
  someEnd: boolean;
  begunAt: number;
  /** The command has changed what pods may depend on, so a failure from before it proves nothing. */
  dependenciesChanged: boolean;
  /** Returns those of these pods that are still wanted, though they have not appeared or have a successor. */
  stillWanted(doubtful: SyncChange[]): Promise<SyncChange[]>;
}

export interface ChangeResult {
  change: SyncChange;
  goal: Goal;
  goalState: GoalState;
  /** A change to a Pod has this, and a change to a workload has `members`. */
  view?: PodView;
  /** The pod is to be deleted, but still runs for a Service. */
  lingerer?: PodView;
  /** An earlier version of the pod still has its name. */
  replacing?: boolean;
  workload?: WorkloadView;
  /** This is the workload's status, or that of the CronJob's run that was begun. */
  status?: WorkloadStatus;
  members?: Member[];
}

export function viewsOf({ view, members = [] }: ChangeResult): PodView[] {
  return view ? [view] : members.flatMap((member) => member.view ?? []);
}

/** By UID, the pods and waiting edits that are not on their way out. */
type Views = Map<string | undefined, PodView>;

/** Assessor compares snapshots with what a command has changed. It remembers what was wrong when it first looked. */
export class Assessor {
  readonly #firstViews = new Map<string | undefined, PodView | undefined>();
  readonly #oldStalls = new Map<SyncChange, string | undefined>();

  constructor(
    private readonly changes: SyncChange[],
    private readonly expectation: Expectation,
  ) {}

  async assess(snapshot: Snapshot): Promise<ChangeResult[]> {
    const live = snapshot.pods.flatMap((view) => [view, view.successor ?? []].flat());
    const views: Views = new Map(
      live.filter(({ pod }) => !pod.metadata.deletionTimestamp).map((view) => [view.pod.metadata.uid, view]),
    );
    const awaited = this.changes.filter(isAwaited);
    const superseded = await this.#superseded(awaited, views);
    const { goal } = this.expectation;
    const results = awaited.map((change): ChangeResult => {
      if (change.action === "delete")
        return { change, goal, goalState: isGone(snapshot, change) ? "reached" : "waiting" };
      if (superseded.includes(change)) return { change, goal, goalState: "superseded" };
      if (change.kind !== "Pod") return this.#workloadResult(change, snapshot, views);
      const view = views.get(change.uid);
      const own = change.hook ? "completed" : view && runsForEver(view.pod) ? this.#goalOfEndless() : goal;
      const replacing = view !== undefined && !snapshot.pods.includes(view);
      return { change, goal: own, view, replacing, goalState: this.#podState(change, view, own, snapshot) };
    });
    return results.map((result) => withLingering(result, results, snapshot));
  }

  #goalOfEndless(): Goal {
    const { goal, someEnd } = this.expectation;
    return goal === "completed" && someEnd ? "ready" : goal;
  }

  /** A pod that is missing or has a successor may only be waiting its turn. */
  async #superseded(awaited: SyncChange[], views: Views): Promise<SyncChange[]> {
    const doubtful = awaited.filter(
      ({ kind, action, uid }) =>
        kind === "Pod" && action !== "delete" && (!views.has(uid) || views.get(uid)?.successor),
    );
    const wanted = doubtful.length > 0 ? await this.expectation.stillWanted(doubtful) : [];
    return doubtful.filter((change) => !wanted.includes(change));
  }

  #podState(
    { uid, lacksObject }: Pick<SyncChange, "uid" | "lacksObject">,
    view: PodView | undefined,
    goal: Goal,
    snapshot: Snapshot,
  ): GoalState {
    if (!this.#firstViews.has(uid)) this.#firstViews.set(uid, view);
    if (lacksDependency(lacksObject, view, snapshot)) return "failed";
    const goalState = goalStateOf(view, goal, snapshot);
    const mayBeFixed = this.expectation.dependenciesChanged && awaitsRetry(this.#firstViews.get(uid), view);
    return goalState === "failed" && mayBeFixed ? "waiting" : goalState;
  }

  #workloadResult(change: SyncChange, snapshot: Snapshot, views: Views): ChangeResult {
    const { kind, namespace, name, revision, run } = change;
    const ends = kind === "Job" || kind === "CronJob";
    const asked = change.hook ? "completed" : ends ? this.expectation.goal : this.#goalOfEndless();
    const goal = this.expectation.system?.includes(change) ? "ready" : asked;
    const workload = snapshot.workloads.find(
      (one) => one.kind === kind && one.namespace === namespace && one.name === name,
    );
    if (!workload || workload.revision !== revision) return { change, goal, goalState: "superseded" };
    if (kind === "CronJob" && !run) return { change, goal, workload, goalState: "reached" };
    const status = run ? workload.schedule?.runs.find((one) => one.name === run) : workload;
    if (!status) {
      // A history limit of 0 forgets a run as it ends.
      const succeeded = (workload.schedule?.lastSuccessAt ?? 0) >= this.expectation.begunAt;
      return { change, goal, workload, goalState: succeeded ? "reached" : "failed" };
    }
    const { lacksObject } = change;
    const members = status.pods.map(({ name, uid, upToDate }): Member => {
      const view = views.get(uid);
      const goalState = this.#podState({ uid, lacksObject }, view, goal, snapshot);
      return { name: view?.pod.metadata.name ?? name, upToDate, view, goalState };
    });
    const stallIsOld = this.#isOldStall(change, status, members);
    const goalState = ends
      ? jobState(status, members, goal)
      : rolloutState(status, members, goal, { agentRunning: snapshot.agentRunning, stallIsOld });
    return { change, goal, workload, status, members, goalState };
  }

  #isOldStall(change: SyncChange, status: WorkloadStatus, members: Member[]): boolean {
    const { dependenciesChanged, begunAt } = this.expectation;
    if (!this.#oldStalls.has(change)) {
      const isNew = status.reason === "ContainerCrashed" && (status.lastFailure?.at ?? 0) >= begunAt;
      const mayClear = dependenciesChanged || isRetrying(status, members);
      this.#oldStalls.set(change, mayClear && !isNew ? stallOf(status) : undefined);
    }
    if (this.#oldStalls.get(change) !== stallOf(status)) this.#oldStalls.set(change, undefined);
    return this.#oldStalls.get(change) !== undefined;
  }
}

/** withLingering fails the deletion of a pod that lingers, once the command waits for nothing else and no successor can come. */
function withLingering(result: ChangeResult, results: ChangeResult[], snapshot: Snapshot): ChangeResult {
  const lingerer = result.change.action === "delete" ? lingeringPod(snapshot, result.change) : undefined;
  if (!lingerer?.lingering) return result;
  const others = results.filter(({ change }) => change.action !== "delete");
  const failed = others.filter(({ goalState }) => goalState === "failed" || goalState === "superseded");
  const givesUp =
    !others.some(({ goalState }) => goalState === "waiting") &&
    successorsHaveFailed(
      lingerer.lingering,
      snapshot,
      failed.map(({ change }) => change),
    );
  return { ...result, lingerer, goalState: givesUp ? "failed" : "waiting" };
}

/** A workload decides when its pods change, so it is awaited in their place. */
function isAwaited({ kind, action, workload }: SyncChange): boolean {
  if (action === "absent") return false;
  if (kind === "Pod") return action === "delete" || !workload;
  return isWorkloadKind(kind) && action !== "delete";
}
