import { type Clock, SECOND } from "../../core/lib/clock";
import { type ContainerIdentity, SANDBOX_NAME } from "../../core/model/container-config";
import { allContainerStatuses, isFinished, restartPolicyOf } from "../../core/model/pod";
import { MINIMUM_GRACE_MS } from "../../core/model/policy";
import { containerRecord, type PodRecord } from "../../core/model/record";
import type { FakeContainer } from "../support/fake-container";
import { forbiddenTransition } from "./status-rules";
import { containerTag, podTag, type Trace } from "./trace";

/** A pod with our labels, from a source that this agent never reads. */
export const STRANGER = "stranger";

const STAGES = ["waiting", "active", "stopping", "stopped", "purging"];
/** An exit this long before the sandbox's had nothing to do with it. */
const CLEARLY_EARLIER_MS = 10 * SECOND;

const nameOf = ({ namespace, podName }: ContainerIdentity): string => `${namespace}/${podName}`;

interface Run {
  container: FakeContainer;
  sandbox?: FakeContainer;
}

/** Watches what agents publish and what happens in the engine, and fails the trace when a promise is broken. */
export class Invariants {
  readonly #records = new Map<string, PodRecord>();
  /** By pod, oldest first. */
  readonly #runs = new Map<string, Run[]>();
  readonly #cutShort = new Set<FakeContainer>();
  /** Someone removed the sandbox of these runs before an agent saw them end. Nothing shows which came first. */
  readonly #inDoubt = new Set<FakeContainer>();
  /** Those that an agent has asked to start, for as long as that can be known from the store. */
  readonly #launched = new Set<FakeContainer>();
  readonly #signalledAt = new Map<FakeContainer, number>();

  constructor(
    private readonly clock: Clock,
    private readonly trace: Trace,
  ) {}

  recordOf(uid: string): PodRecord | undefined {
    return this.#records.get(uid);
  }

  isStrangers({ identity }: Pick<FakeContainer, "identity">): boolean {
    return identity.podName === STRANGER;
  }

  cutShort(container: FakeContainer): void {
    this.#cutShort.add(container);
  }

  removedByHand(removed: FakeContainer): void {
    const { podUid } = removed.identity;
    const record = this.#records.get(podUid);
    for (const { container, sandbox } of this.#runs.get(podUid) ?? []) {
      const known = record && containerRecord(record, container.identity.container).current;
      if (sandbox === removed && !(known?.id.id === container.id.id && known.exit)) this.#inDoubt.add(container);
    }
  }

  /**
   * A new agent has read the store. What the last one failed to store is lost, so those pods are held only to the
   * stored record.
   */
  reloaded(records: PodRecord[], unsaved: Set<string>): void {
    const stored = new Set(records.map(({ pod }) => pod.metadata.uid));
    for (const uid of this.#records.keys()) if (unsaved.has(uid) || !stored.has(uid)) this.removed(uid);
    for (const record of records) this.published(record);
  }

  removed(uid: string): void {
    this.#records.delete(uid);
    this.#runs.delete(uid);
    for (const container of this.#launched) if (container.identity.podUid === uid) this.#launched.delete(container);
  }

  published(after: PodRecord): void {
    const { uid, name } = after.pod.metadata;
    const before = this.#records.get(uid);
    this.#records.set(uid, after);
    const summary = summaryOf(after);
    if (!before || summaryOf(before) !== summary) this.trace.note("record", `${podTag(name, uid)} ${summary}`);
    const broken = (before && regression(before, after)) ?? this.#falseVerdict(after);
    if (broken) this.trace.fail(`${podTag(name, uid)}: ${broken}`);
  }

  /** The agent has asked for a change. It may take effect much later. */
  asked(method: string, identity: ContainerIdentity, target: FakeContainer | undefined, argument: unknown): void {
    const fail = (message: string): void => this.trace.fail(`${method} ${containerTag(identity)}: ${message}`);
    const record = this.#records.get(identity.podUid);
    if (this.isStrangers({ identity })) fail("it is a stranger's");
    if (method !== "signal" && method !== "remove" && isFinished(record?.status)) fail("the pod has finished");
    const lastRun = record && containerRecord(record, identity.container).current;
    if (method === "start" && identity.attempt <= (lastRun?.attempt ?? -1)) fail("it has run already");
    if (method === "start" && target) this.#launched.add(target);
    if (method !== "signal" || !target) return;
    const now = this.clock.now();
    if (argument === "stop") {
      if (!this.#signalledAt.has(target)) this.#signalledAt.set(target, now);
      if (target.state === "running" && record?.stage === "active" && record.sandbox?.state === "gone")
        this.cutShort(target);
      return;
    }
    // A delayed start has revived a run that had failed to start. That one is owed no grace.
    if (lastRun?.exit?.reason === "StartError" || identity.attempt < (lastRun?.attempt ?? 0)) return;
    const deadline = lastRun?.stop?.deadline ?? now;
    if (now < Math.max(deadline, (this.#signalledAt.get(target) ?? now) + MINIMUM_GRACE_MS))
      fail("it is killed within its grace period");
  }

  started(container: FakeContainer, all: FakeContainer[]): void {
    const { identity, config } = container;
    const fail = (message: string): void => this.trace.fail(`${containerTag(identity)} starts ${message}`);
    const namesakes = all.filter(
      (other) => other !== container && other.state === "running" && nameOf(other.identity) === nameOf(identity),
    );
    for (const { identity: other } of namesakes) {
      const roles = [other.container, identity.container].map((name) => name.replace(/\d+$/, "")).sort();
      const clashes = other.podUid !== identity.podUid || other.container === identity.container;
      if (clashes || ["app,init", "init,init"].includes(roles.join())) fail(`while ${containerTag(other)} runs`);
    }
    if (!("sandbox" in config) || !this.#launched.has(container)) return;
    const last = this.#lastRun(identity.podUid, identity.container)?.container;
    const sandbox = all.find(({ id }) => id.id === config.sandbox.id);
    this.#runs.set(identity.podUid, [...(this.#runs.get(identity.podUid) ?? []), { container, sandbox }]);
    const pod = this.#records.get(identity.podUid)?.pod;
    if (!last || !pod) return;
    if (last.identity.attempt >= identity.attempt) fail(`after ${containerTag(last.identity)} has run`);
    const runsOnce = restartPolicyOf(pod) === "Never";
    // An API pod's container is replaced when its image changes.
    if (runsOnce && identity.container.startsWith("app") && identity.source !== "api") fail("again under Never");
  }

  #lastRun(uid: string, name: string): Run | undefined {
    return this.#runs.get(uid)?.findLast(({ container }) => container.identity.container === name);
  }

  /** Holds what the status says of each app container against what really happened to it. */
  #falseVerdict({ pod, status, deletion, containers }: PodRecord): string | undefined {
    for (const { name, state, containerID } of status?.containerStatuses ?? []) {
      const run = this.#lastRun(pod.metadata.uid, name);
      if (!run) continue;
      const { container, sandbox } = run;
      if (status?.phase === "Succeeded" && !deletion) {
        if (container.exit?.code !== 0) return `Succeeded, but ${name} did not exit with 0`;
        if (this.#cutShort.has(container)) return `Succeeded, but ${name} was cut short`;
      }
      const lead = (sandbox?.exit?.finishedAt ?? Number.POSITIVE_INFINITY) - (container.exit?.finishedAt ?? 0);
      // One that ends just as it is stopped for a new image or size cannot be told from one that obeyed.
      const replaced = containers[name]?.current?.stop?.outdated;
      const finishedAlone =
        container.signals.length === 0 && lead > CLEARLY_EARLIER_MS && !replaced && !this.#inDoubt.has(container);
      if (finishedAlone && containerID?.endsWith(container.id.id) && state?.terminated?.reason === "Interrupted")
        return `${name} had finished well before its sandbox, and counts as interrupted`;
    }
    return undefined;
  }
}

function regression(before: PodRecord, after: PodRecord): string | undefined {
  if (STAGES.indexOf(after.stage) < STAGES.indexOf(before.stage)) return `went from ${before.stage} to ${after.stage}`;
  if (isFinished(before.status) && after.status?.phase !== before.status?.phase)
    return `its final phase changed from ${before.status?.phase} to ${after.status?.phase}`;
  if (before.startTime !== undefined && after.startTime !== before.startTime) return "its start time changed";
  // An init container does run again, in a new sandbox. The status writer keeps that from the API server.
  const forbidden = forbiddenTransition(after.pod, before.status, after.status, ["containerStatuses"]);
  if (forbidden) return forbidden;
  const counts = new Map(allContainerStatuses(after.status).map(({ name, restartCount }) => [name, restartCount]));
  const fallen = allContainerStatuses(before.status).find(
    ({ name, restartCount }) => (counts.get(name) ?? 0) < restartCount,
  );
  if (fallen) return `the restartCount of ${fallen.name} fell from ${fallen.restartCount}`;
  const grew = (was: number | undefined, is: number | undefined): boolean =>
    was !== undefined && (is ?? Number.POSITIVE_INFINITY) > was;
  const stopGrew = Object.entries(before.containers).some(([name, { current: was }]) => {
    const is = containerRecord(after, name).current;
    return is?.attempt === was?.attempt && grew(was?.stop?.deadline, is?.stop?.deadline);
  });
  const deadlineGrew =
    stopGrew ||
    grew(before.stopDeadline, after.stopDeadline) ||
    grew(before.deletion?.deadline, after.deletion?.deadline) ||
    grew(before.deletion?.graceSeconds, after.deletion?.graceSeconds);
  return deadlineGrew ? "a deadline grew" : undefined;
}

function summaryOf({ stage, status, deletion, sandbox }: PodRecord): string {
  const containers = allContainerStatuses(status).map(({ name, restartCount, state }) => {
    const ended = state?.terminated && `${state.terminated.reason}:${state.terminated.exitCode}`;
    return `${name}#${restartCount}=${ended ?? state?.waiting?.reason ?? "running"}`;
  });
  return [
    `${stage} ${status?.phase}`,
    ...(status?.reason ? [status.reason] : []),
    ...(deletion ? [`deleting:${deletion.graceSeconds}s`] : []),
    ...(sandbox ? [`${SANDBOX_NAME}#${sandbox.attempt}=${sandbox.state}`] : []),
    ...containers,
  ].join(" ");
}
