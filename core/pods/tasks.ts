import { steadyNow } from "../lib/clock";
import { isUnanswered, messageOf } from "../lib/errors";
import type { Task } from "../lifecycle/plan";
import { handlerTarget } from "../lifecycle/probe-assignments";
import { nextStepFailure } from "../lifecycle/step-failures";
import type { ExactImage } from "../model/exact-image";
import { type Container, containersWithEphemeral, fullName } from "../model/pod";
import { SetupError } from "../model/pod-setup";
import { containerRecord, type Instance, type PodRecord, withContainer, withInstance } from "../model/record";
import type { PullProgress } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import { imageVolumesOf } from "../podspec/volumes";
import { runHook } from "../probes/hooks";
import type { PodHandle, WorkerDeps } from "./worker-context";

const PROGRESS_INTERVAL_MS = 200;
const TASK_REASONS: Record<Task["kind"], string> = {
  image: "its next run needs the image",
  postStart: "it has started",
  preStop: "it must stop",
};

type Change = (record: PodRecord) => PodRecord;
type HookTask = Exclude<Task, { kind: "image" }>;

/**
 * A pull is out of date if the spec now names another image, which can happen before the next pass aborts the pull, or
 * if a rollback has chosen one since the pull began.
 */
function isOvertaken({ kind, container }: Task, begun: PodRecord, { pod, pinnedImages }: PodRecord): boolean {
  const isAsked = ({ name, image }: Container): boolean => name === container.name && image === container.image;
  const isRepinned = begun.pinnedImages?.[container.image ?? ""]?.id !== pinnedImages?.[container.image ?? ""]?.id;
  return kind === "image" && (isRepinned || !containersWithEphemeral(pod).some(isAsked));
}

/** Tasks runs one pod's pulls and hooks. They run beside the worker, so that a hung one holds up nothing else. */
export class Tasks {
  /** The keys are image references. */
  readonly pulls = new Map<string, PullProgress>();
  readonly #running = new Map<string, AbortController>();
  #reportedAt = 0;

  constructor(
    private readonly pod: PodHandle,
    private readonly deps: Pick<WorkerDeps, "runtime" | "clock" | "images" | "node" | "logger">,
    private readonly listener: { onProgress(): void; onError(error: unknown): void },
  ) {}

  /** Starts the tasks that are not running yet, and aborts those that are no longer wanted. */
  match(tasks: Task[]): void {
    const wanted = new Map(
      tasks.map((task) => [
        `${task.kind} ${task.kind === "image" ? `${task.container.name} ${task.container.image}` : task.id.id}`,
        task,
      ]),
    );
    for (const [key, controller] of this.#running) {
      if (wanted.has(key)) continue;
      this.#running.delete(key);
      controller.abort();
      this.#debug(`abort ${key}, because the plan no longer has it`);
    }
    for (const [key, task] of wanted) if (!this.#running.has(key)) void this.#run(key, task);
  }

  async #run(key: string, task: Task): Promise<void> {
    const controller = new AbortController();
    const { signal } = controller;
    const begun = this.pod.record;
    this.#running.set(key, controller);
    this.#debug(`start ${task.kind} for ${task.container.name}, because ${TASK_REASONS[task.kind]}`);
    try {
      const change = await (task.kind === "image"
        ? this.#fetchImage(task.container, signal)
        : this.#runHook(task, signal));
      if (!signal.aborted) this.pod.update((record) => (isOvertaken(task, begun, record) ? record : change(record)));
    } catch (error) {
      if (!signal.aborted) this.listener.onError(error);
    } finally {
      if (!signal.aborted) this.#running.delete(key);
    }
  }

  #debug(message: string): void {
    this.deps.logger.debug(message, { pod: fullName(this.pod.record.pod.metadata), reason: "Task" });
  }

  async #fetchImage(container: Container, signal: AbortSignal): Promise<Change> {
    const { images, clock } = this.deps;
    const { name, image: reference = "" } = container;
    const { pod } = this.pod.record;
    const fetch = (wanted: Container, pinned?: ExactImage) =>
      images.fetch({
        pod,
        container: wanted,
        pinned,
        objects: this.pod.objects,
        needsOwnLogin: traitsOf(this.pod.record).needsOwnLogin,
        signal,
        onEvent: (note) => {
          this.pod.event({ ...note, container: name });
          // The pull is shown at once, because a registry may take long to name the first layer.
          if (note.reason === "Pulling") this.#progress(reference, { doneBytes: 0, totalBytes: 0 });
        },
        onProgress: (progress) => this.#progress(reference, progress),
      });
    try {
      for (const volume of imageVolumesOf(pod))
        if (container.volumeMounts?.some((mount) => mount.name === volume.name)) await fetch(volume);
      const image = await fetch(container, this.pod.record.pinnedImages?.[reference]);
      return (record) => {
        const { stepFailure } = containerRecord(record, name);
        return withContainer(record, name, {
          image,
          stepFailure: stepFailure?.step === "pull" ? undefined : stepFailure,
        });
      };
    } catch (error) {
      if (isUnanswered(error)) throw error;
      const waitingReason =
        error instanceof SetupError ? error : { reason: "ImageInspectError", message: messageOf(error) };
      return (record) =>
        withContainer(record, name, {
          stepFailure: nextStepFailure(containerRecord(record, name).stepFailure, "pull", waitingReason, clock.now()),
        });
    } finally {
      this.pulls.delete(reference);
    }
  }

  #progress(reference: string, progress: PullProgress): void {
    this.pulls.set(reference, progress);
    const now = steadyNow(this.deps.clock);
    if (now - this.#reportedAt < PROGRESS_INTERVAL_MS) return;
    this.#reportedAt = now;
    this.listener.onProgress();
  }

  async #runHook({ kind, container, id }: HookTask, signal: AbortSignal): Promise<Change> {
    const handler = container.lifecycle?.[kind];
    const target = handlerTarget(this.pod.record, container, this.deps.node.ip);
    const tools = { runtime: this.deps.runtime, clock: this.deps.clock, mask: this.pod.mask };
    const problem = handler && target ? await runHook(tools, handler, target, signal) : undefined;
    if (problem !== undefined && !signal.aborted) {
      const hook = kind === "postStart" ? "PostStartHook" : "PreStopHook";
      this.pod.event({
        type: "Warning",
        reason: `Failed${hook}`,
        message: `${hook} failed: ${problem}`,
        container: container.name,
      });
    }
    const outcome = ({ stop }: Instance): Partial<Instance> => {
      if (kind === "preStop") return { stop: stop && { ...stop, preStopDone: true } };
      return problem === undefined ? { postStartDone: true } : { unhealthy: "postStart" };
    };
    return (record) => withInstance(record, container.name, id, outcome);
  }
}
