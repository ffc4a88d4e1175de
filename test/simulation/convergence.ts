import { SANDBOX_NAME } from "../../core/model/container-config";
import {
  allContainerStatuses,
  allContainers,
  fullName,
  isFinished,
  isReady,
  type Pod,
  roleOf,
} from "../../core/model/pod";
import { parseQuantity } from "../../core/model/quantity";
import type { PodRecord } from "../../core/model/record";
import type { FakeContainer } from "../support/fake-container";
import { STRANGER } from "./invariants";
import type { Machine } from "./machine";
import { containerTag, podTag } from "./trace";

/** The running or latest container, the one before it for `logs --previous`, and at most one being replaced. */
const FOLDERS_PER_CONTAINER = 3;

/** The first way in which the node differs from one at rest with just these pods, if any. */
export function divergence(machine: Machine, wanted: Pod[]): string | undefined {
  const { running, engine, store, setup } = machine;
  if (!running || running.agent.health() !== undefined) return "no healthy agent runs";
  if (engine.callsUnderWay > 0) return "calls are under way";
  const containers = engine.fake.all().filter((container) => !machine.invariants.isStrangers(container));
  const records = running.records.all();
  const earlierTries = records.filter(
    ({ pod, deletion, reclaimed }) =>
      deletion?.keepsLogs && reclaimed && wanted.some(({ metadata }) => fullName(metadata) === fullName(pod.metadata)),
  );
  const uids = new Set([...wanted, ...earlierTries.map(({ pod }) => pod)].map(({ metadata }) => metadata.uid));

  const unwanted = records.find(({ pod }) => !uids.has(pod.metadata.uid))?.pod.metadata;
  if (unwanted) return `the record of ${podTag(unwanted.name, unwanted.uid)} is left behind`;
  const stray = containers.find(({ identity }) => !uids.has(identity.podUid));
  if (stray) return `${containerTag(stray.identity)} is left behind`;
  const folder = [...setup.folders.keys()].find((uid) => !uids.has(uid) && uid !== STRANGER);
  if (folder) return `the folder ${folder} is left behind`;
  if (!setup.folders.has(STRANGER)) return "a stranger's folder was removed";

  for (const pod of wanted) {
    const { name, uid } = pod.metadata;
    const record = running.records.get(uid);
    const own = containers.filter(({ identity }) => identity.podUid === uid);
    const problem = record ? podDivergence(pod, record, own, [...(setup.folders.get(uid) ?? [])]) : "has no record";
    if (problem) return `${podTag(name, uid)} ${problem}`;
  }

  const event = store.events().find(({ podUid }) => !uids.has(podUid));
  if (event) return `an event of ${podTag(event.podName, event.podUid)} is left behind`;
  const byUid = (all: PodRecord[]) => Object.fromEntries(all.map((record) => [record.pod.metadata.uid, record]));
  return Bun.deepEquals(byUid(store.records()), byUid(records)) ? undefined : "the store differs from the memory";
}

function podDivergence(pod: Pod, record: PodRecord, own: FakeContainer[], folders: string[]): string | undefined {
  const { status, stage, deletion } = record;
  if (deletion || pod.metadata.deletionTimestamp) return "is still being deleted";
  for (const { name } of allContainers(pod)) {
    if (own.filter(({ identity, state }) => identity.container === name && state !== "created").length > 2)
      return `keeps more than two containers of ${name}`;
    if (folders.filter((folder) => folder.startsWith(`${name}#`)).length > FOLDERS_PER_CONTAINER)
      return `keeps the folders of old runs of ${name}`;
  }
  const running = own.filter(({ state }) => state === "running");
  if (pod.spec.restartPolicy !== "Always" || pod.spec.activeDeadlineSeconds !== undefined || isFinished(pod.status)) {
    if (!isFinished(status) || stage !== "stopped") return "has not finished";
    if (record.source.kind === "api" && !isFinished(pod.status))
      return "has finished, and the API server does not know";
    if (pod.spec.restartPolicy !== "Never" && status?.phase === "Failed" && !status.reason) return "was not retried";
    return running[0] && `has finished, and ${containerTag(running[0].identity)} runs`;
  }
  if (status?.phase !== "Running" || !isReady(status)) return "is not ready";
  if (record.source.kind === "api" && !isReady(pod.status)) return "is ready, and the API server does not know";
  const has = (type: string) => pod.status?.conditions?.some((condition) => condition.type === type);
  if (has("PodResizeInProgress")) return "is still being resized";
  const sandboxes = own.filter(({ identity }) => identity.container === SANDBOX_NAME);
  const [sandbox] = sandboxes;
  if (sandboxes.length !== 1 || !sandbox?.ip || status.podIP !== sandbox.ip) return "has not just one running sandbox";
  for (const container of allContainers(pod).filter((one) => roleOf(pod, one) !== "init")) {
    const { name, image } = container;
    const reported = allContainerStatuses(status).find((one) => one.name === name);
    const { id, identity, resources } = running.find((one) => one.identity.container === name) ?? {};
    if (!id || identity?.image !== image || identity?.sandboxAttempt !== sandbox.identity.attempt)
      return `does not run ${name} as its spec says`;
    if (!reported?.containerID?.endsWith(id.id) || reported.restartCount !== identity.attempt)
      return `reports another run of ${name} than the engine has`;
    const shown = allContainerStatuses(pod.status).find((one) => one.name === name)?.resources?.limits?.cpu;
    if (shown !== container.resources?.limits?.cpu && !has("PodResizePending")) return `has not resized ${name}`;
    if (shown && resources?.cpuLimitMillis !== 1000 * parseQuantity(shown))
      return `reports another size of ${name} than the engine has`;
  }
  return undefined;
}
