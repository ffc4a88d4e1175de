import type { Clock } from "../lib/clock";
import { truncate } from "../lib/text";
import { crashOf } from "../lifecycle/crash";
import type { Revision } from "../model/app";
import { type HistoryStore, isNoteOf, type RevisionNote } from "../model/history";
import { allContainers, isReady } from "../model/pod";
import { containerRecord, type Instance, type PodRecord } from "../model/record";
import type { WorkloadView } from "../model/view";
import { workloadLabel } from "../model/workload";
import type { RecordChange } from "../store/pod-records";
import { whyCannotStart } from "../workloads/pod-health";
import type { NodeObjects } from "./node-objects";

const NOTES_PER_REVISION = 10;
const LONGEST_MESSAGE = 500;

type Note = Pick<RevisionNote, "key" | "type" | "message" | "at" | "run">;

interface NoteDeps extends Pick<NodeObjects, "catalog" | "workloads" | "records"> {
  history: HistoryStore;
  clock: Clock;
}

/** RevisionNotes writes down what happens to each revision of an app: that it is healthy, stalls, fails or crashes. */
export class RevisionNotes {
  /** The notes are held in memory too, so that a full disk does not make them repeat. */
  readonly #notes = new Map<string, RevisionNote[]>();
  readonly #crashes: { record: PodRecord; container: string; run: Instance }[] = [];
  /** By app: the keys of its objects. */
  #members: Map<string | undefined, string[]> | undefined;
  #isDue = false;

  constructor(
    private readonly deps: NoteDeps,
    private readonly signal: AbortSignal,
  ) {}

  start(): void {
    const { catalog, workloads, records } = this.deps;
    catalog.changes.listen(() => {
      this.#members = undefined;
      this.#reviewSoon();
    });
    workloads.activity.listen(() => this.#reviewSoon());
    records.changes.listen((change) => this.#collectCrashes(change));
  }

  #collectCrashes({ before, after: record }: RecordChange): void {
    if (!before || !record?.app) return;
    for (const { name: container } of allContainers(record.pod)) {
      const [was, run] = [containerRecord(before, container).current, containerRecord(record, container).current];
      if (!run || !crashOf(run) || (was?.exit && was.attempt === run.attempt)) continue;
      this.#crashes.push({ record, container, run });
      this.#reviewSoon();
    }
  }

  /** Listeners are called in the middle of a change, so the work waits for a microtask. */
  #reviewSoon(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    queueMicrotask(() => {
      this.#isDue = false;
      if (this.signal.aborted) return;
      for (const { record, container, run } of this.#crashes.splice(0)) this.#noteCrash(record, container, run);
      this.#forgetDeletedApps();
      for (const { name, revisions } of this.deps.catalog.apps.values()) {
        const latest = revisions.at(-1);
        if (latest) this.#noteHealth(name, latest);
      }
    });
  }

  #forgetDeletedApps(): void {
    const { catalog, history } = this.deps;
    const deleted = [...this.#notes.keys()].filter((app) => !catalog.apps.has(app));
    for (const app of deleted) this.#notes.delete(app);
    if (deleted.length > 0) history.prune(catalog.apps.keys());
  }

  /** A crash belongs to the revision of its time. That of an outdated pod belongs to the revision that made the pod. */
  #noteCrash({ pod, app = "", createdAt }: PodRecord, container: string, run: Instance): void {
    const { catalog, workloads, clock } = this.deps;
    const { namespace, name, uid } = pod.metadata;
    const at = run.exit?.finishedAt ?? clock.now();
    const revisions = catalog.apps.get(app)?.revisions ?? [];
    const owner = workloads.ownerOf(pod.metadata);
    const isOutdated = workloads.view(owner?.key ?? "")?.pods.some((one) => one.uid === uid && !one.upToDate);
    const latest = revisions.at(-1);
    const time = isOutdated && latest && at >= latest.at ? createdAt : at;
    const revision = revisions.findLast((one) => one.at <= time);
    if (!revision) return;
    const subject = allContainers(pod).length > 1 ? `container ${container} of pod ${name}` : `pod ${name}`;
    const message = `${subject} ${crashOf(run)}`;
    const key = `${namespace} ${message}`;
    this.#add(app, revision, { key, type: "Warning", message, at, run: { namespace, name, id: run.id } });
  }

  #noteHealth(app: string, revision: Revision): void {
    const { catalog, workloads, clock } = this.deps;
    this.#members ??= new Map(
      [...Map.groupBy(catalog.entries.values(), ({ declaration }) => declaration.app)].map(([name, entries]) => [
        name,
        entries.map(({ key }) => key).filter((key) => workloads.declared(key)),
      ]),
    );
    const keys = this.#members.get(app) ?? [];
    const notes = this.#notesOf(app).filter((note) => isNoteOf(note, revision));
    const sinceHealthy = notes.slice(notes.findLastIndex(({ type }) => type === "Normal") + 1);
    const at = clock.now();
    let isHealthy = keys.length > 0;
    for (const key of keys) {
      const view = workloads.view(key);
      const troubles = { [`${key} waits`]: view && this.#obstacleOf(view), [key]: view && troubleOf(view, revision) };
      for (const [noteKey, message] of Object.entries(troubles))
        if (message && !sinceHealthy.some((note) => note.key === noteKey))
          this.#add(app, revision, { key: noteKey, type: "Warning", message, at });
      isHealthy &&= this.#isHealthy(key, view);
    }
    if (!isHealthy || notes.at(-1)?.type === "Normal") return;
    const message = notes.some(({ type }) => type === "Normal") ? "became healthy again" : "became healthy";
    this.#add(app, revision, { key: message, type: "Normal", message, at });
  }

  /** A rollout whose pod cannot start stalls only at its deadline, and the next deploy often comes before that. */
  #obstacleOf({ kind, name, condition, pods }: WorkloadView): string | undefined {
    for (const pod of condition === "Progressing" ? pods : []) {
      const record = pod.upToDate ? this.deps.records.get(pod.uid) : undefined;
      const why = record && whyCannotStart(record);
      if (why) return `${workloadLabel({ kind, metadata: { name } })} could not start pod ${pod.name}: ${why.message}`;
    }
    return undefined;
  }

  #isHealthy(key: string, view: WorkloadView | undefined): boolean {
    const { workloads, records } = this.deps;
    const declared = workloads.declared(key);
    if (view && !view.job && !view.schedule && view.condition !== "Available") return false;
    if (view?.job) return view.condition === "Complete" || view.condition === "Suspended";
    if (view?.schedule) return !view.schedule.failedRun;
    const pods = declared ? workloads.recordsOf(declared) : [];
    // A record that no worker has checked may show a pod as ready that has crashed since.
    if (!pods.every(({ pod }) => records.isObserved(pod.metadata.uid))) return false;
    const isWell = ({ deletion, status }: PodRecord): boolean =>
      !deletion && (isReady(status) || status?.phase === "Succeeded");
    return view !== undefined || (pods.length > 0 && pods.every(isWell));
  }

  #notesOf(app: string): RevisionNote[] {
    return this.#notes.getOrInsertComputed(app, () => this.deps.history.notesOf(app));
  }

  /** Stores a note, and drops those of revisions that the app no longer has. */
  #add(app: string, revision: Revision, note: Note): void {
    const known = this.#notesOf(app);
    const same = known.find((one) => isNoteOf(one, revision) && one.key === note.key);
    const added: RevisionNote = {
      ...note,
      message: truncate(note.message, LONGEST_MESSAGE),
      app,
      revision: revision.number,
      revisionAt: revision.at,
      count: (same?.count ?? 0) + 1,
    };
    const all = [...known.filter((one) => one !== same), added];
    const kept = (this.deps.catalog.apps.get(app)?.revisions ?? []).flatMap((each) => {
      const own = all.filter((one) => isNoteOf(one, each));
      // The first note tells how the deploy itself went, so it stays.
      return [...own.slice(0, 1), ...own.slice(1).slice(1 - NOTES_PER_REVISION)];
    });
    this.#notes.set(app, kept);
    this.deps.history.putNotes(app, kept);
  }
}

/** A Job or a CronJob's run that had failed before the revision is no news of it. */
function troubleOf(
  { kind, name, condition, message, job, schedule }: WorkloadView,
  { at }: Revision,
): string | undefined {
  const label = workloadLabel({ kind, metadata: { name } });
  const failedRun = schedule?.failedRun;
  if (condition === "Stalled") return `${label} stalled: ${message}`;
  if (condition === "Failed" && (job?.finishedAt ?? at) >= at) return `${label} failed: ${message}`;
  return failedRun && failedRun.at >= at ? `${label} failed in ${failedRun.name}: ${failedRun.message}` : undefined;
}
