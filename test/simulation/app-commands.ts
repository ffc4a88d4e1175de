import { SECOND, sleep } from "../../core/lib/clock";
import { messageOf } from "../../core/lib/errors";
import type { SyncRequest, SyncResult } from "../../core/model/sync";
import type { AppInvariants } from "./app-invariants";
import { RELEASE } from "./app-manifests";
import { type Command, keyOf, lasts, ownerOf } from "./app-model";
import type { Machine } from "./machine";

/** The same command may succeed later after a fault or a failed hook, and not after a refusal. */
export type Ending = "succeeded" | "failed" | "refused";

const POLL_MS = 2 * SECOND;
const FAULTS = /the disk is full|image failed|took longer than|connection was cut|cannot reach the engine/;

/** AppCommands carries out commands as the CLI does. Several may wait at a time, but their requests take turns. */
export class AppCommands {
  readonly underWay = new Set<Command>();
  readonly #begun = new Set<Command>();
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly machine: Machine,
    private readonly invariants: AppInvariants,
  ) {}

  async run(command: Command, text: string): Promise<Ending> {
    this.underWay.add(command);
    try {
      for (let afterSteps: SyncResult["steps"]; ; ) {
        const told = afterSteps ? `goes on after step ${afterSteps[command.app]} of v${command.version}` : text;
        const result = await this.#inTurn(() => this.#send(command, afterSteps, told));
        if (typeof result === "string") return result;
        if (!result.steps) return "succeeded";
        if (!(await this.#waitFor(result))) return "failed";
        afterSteps = result.steps;
      }
    } finally {
      this.underWay.delete(command);
      this.#begun.delete(command);
    }
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(work);
    this.#queue = result;
    return result;
  }

  async #send(command: Command, afterSteps: SyncResult["steps"], text: string): Promise<SyncResult | Ending> {
    const { machine, invariants } = this;
    const { running, trace } = machine;
    const { app, mode, given, revision } = command;
    if (!running) return "failed";
    if (mode === "rollback" && !invariants.revisions.get(app)?.has(revision)) return "refused";
    if (mode === "restart" && given.some((one) => invariants.objects.get(keyOf(one))?.app !== app)) return "refused";
    trace.note("user", `${app} ${text}`);
    this.#begun.add(command);
    // An earlier sync may help to finish a chart that the user has asked for again.
    for (const other of afterSteps ? [] : this.#begun)
      if (other.app === app && other.version === command.version) other.overruled = false;
    invariants.sent(command);
    const { agent, life } = running;
    const answer =
      mode === "restart"
        ? agent.control.restart({ targets: given })
        : agent.control.sync(requestOf(command, afterSteps));
    const result = await life.unlessCrashed(answer.catch(messageOf));
    if (result === undefined) return "failed";
    if (typeof result === "string") return this.#refused(command, result, afterSteps !== undefined);
    invariants.accepted(command, !result.steps);
    if (mode !== "rollback" && mode !== "delete") return result;
    for (const other of this.#begun) if (other.app === app) other.overruled = true;
    return result;
  }

  /** A product that refused everything would keep every other promise, so a refusal needs a reason that the model knows. */
  #refused(command: Command, message: string, isContinued: boolean): Ending {
    const { machine, invariants } = this;
    machine.trace.note("agent", `refuses: ${message.replaceAll("\n", " ")}`);
    invariants.refused(command);
    if (FAULTS.test(message)) return "failed";
    const reasons = {
      "belongs to the app": !command.takeOver && invariants.foreignObjects(command).length > 0,
      "has data that the app": !command.takeOver,
      "whose data belongs to the app": command.mode === "rollback" && invariants.usesForeignClaim(command),
      "would write to the same folder": command.mode === "apply",
      "was replaced or deleted by a later change": isContinued,
    };
    if (!Object.entries(reasons).some(([words, applies]) => applies && message.includes(words)))
      machine.trace.fail(`the ${command.mode} of ${command.app} is refused for no reason`);
    return "refused";
  }

  /** waitFor resolves with false if a hook has failed. It does not wait for what a later command has removed. */
  async #waitFor({ changes }: SyncResult): Promise<boolean> {
    const { machine, invariants } = this;
    const awaited = changes.filter((change) => !change.workload && (lasts(change) || change.hook)).map(keyOf);
    while (machine.trace.failure === undefined) {
      await sleep(machine.clock, POLL_MS);
      const { running } = machine;
      const snapshot = await running?.life.unlessCrashed(running.agent.view.snapshot());
      if (!snapshot) continue;
      const conditionOf = (key: string) =>
        snapshot.workloads.find((view) => keyOf(view) === key)?.condition ??
        snapshot.pods.findLast(({ pod }) => ownerOf(pod) === key && !pod.metadata.deletionTimestamp)?.pod.status?.phase;
      const conditions = awaited.filter((key) => invariants.objects.get(key)?.app === RELEASE).map(conditionOf);
      if (conditions.includes("Failed")) return false;
      if (conditions.every((condition) => ["Available", "Complete", "Succeeded"].includes(condition))) return true;
    }
    return false;
  }
}

function requestOf(command: Command, afterSteps: SyncResult["steps"]): SyncRequest {
  const { app, mode, given: declarations, revision, takeOver, newSecrets } = command;
  const request = { mode, dryRun: false, takeOver, newSecrets, afterSteps };
  if (mode === "delete" || mode === "rollback") return { ...request, files: [], app, revision };
  const project = { name: app, folder: `/srv/${app}` };
  if (app === RELEASE)
    return { ...request, files: [{ origin: "stdin", declarations, project: { ...project, piped: true } }] };
  const folders = [{ path: `/srv/${app}/k8s`, recursive: false }];
  return { ...request, folders, files: [{ origin: `/srv/${app}/k8s/app.yaml`, declarations, project }] };
}
