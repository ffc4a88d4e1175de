import { type Clock, SECOND, withDeadline } from "../lib/clock";
import { lostAddress } from "../lifecycle/fold";
import { SANDBOX_NAME } from "../model/container-config";
import { sameContainer } from "../model/container-id";
import { containersWithEphemeral } from "../model/pod";
import type { PodSetup } from "../model/pod-setup";
import { containerRecord, type ObservedContainer, type PodRecord } from "../model/record";
import type { ContainerDetails, ContainerSummary, Runtime } from "../model/runtime";
import type { Mask } from "../podspec/secret-mask";

// These are the kubelet's limits for a termination message that is taken from the log.
const LOG_MESSAGE_LINES = 80;
const LOG_MESSAGE_BYTES = 2048;
const LOG_TIMEOUT_MS = 5 * SECOND;

export interface Observer {
  runtime: Runtime;
  setup: Pick<PodSetup, "terminationMessage">;
  clock: Clock;
}

/** Looks at one pod's containers afresh. A failure is an error, never "no containers". */
export async function observe(observer: Observer, record: PodRecord, mask: Mask): Promise<ObservedContainer[]> {
  const needsDetails = (summary: ContainerSummary): boolean =>
    summary.state !== "exited" || !isRecorded(record, summary);
  const summaries = await observer.runtime.list(record.pod.metadata.uid);
  const observed = await inspectAll(observer, record, summaries, needsDetails, mask);
  if (observed.length === summaries.length) return observed;
  // A container vanished between the list and its inspect, as in a prune, so look again. A partial result could show an
  // exit without the lost sandbox that explains it.
  return inspectAll(observer, record, await observer.runtime.list(record.pod.metadata.uid), needsDetails, mask);
}

/**
 * observeFromList is a cheaper `observe` for a list at hand. It inspects only containers that differ from the record.
 */
export function observeFromList(
  observer: Observer,
  record: PodRecord,
  summaries: ContainerSummary[],
  mask: Mask,
): Promise<ObservedContainer[]> {
  return inspectAll(observer, record, summaries, (summary) => !isRecorded(record, summary), mask);
}

function isRecorded(record: PodRecord, summary: ContainerSummary): boolean {
  const { id, identity, state } = summary;
  const { sandbox } = record;
  if (identity.container === SANDBOX_NAME)
    return sameContainer(sandbox?.id, id) && sandbox?.state === state && !lostAddress(summary, sandbox.ip);
  const { current } = containerRecord(record, identity.container);
  if (!current || identity.attempt > current.attempt) return false;
  return identity.attempt < current.attempt || state === (current.exit ? "exited" : "running");
}

async function inspectAll(
  observer: Observer,
  record: PodRecord,
  summaries: ContainerSummary[],
  needsDetails: (summary: ContainerSummary) => boolean,
  mask: Mask,
): Promise<ObservedContainer[]> {
  const inspect = async (summary: ContainerSummary): Promise<ObservedContainer | undefined> => {
    if (!needsDetails(summary)) return summary;
    const details = await observer.runtime.inspect(summary.id);
    if (!details) return undefined;
    const message = await terminationMessageOf(observer, record, details);
    const { exit } = details;
    const masked = exit?.startError ? { ...details, exit: { ...exit, startError: mask(exit.startError) } } : details;
    return { ...summary, state: details.state, details: masked, terminationMessage: message && mask(message) };
  };
  const isSandbox = ({ identity }: ContainerSummary): boolean => identity.container === SANDBOX_NAME;
  const containers = await Promise.all(summaries.filter((summary) => !isSandbox(summary)).map(inspect));
  // Sandboxes are inspected last, so that one that is seen running is known to have outlived every exit seen here.
  const sandboxes = await Promise.all(summaries.filter(isSandbox).map(inspect));
  return [...containers, ...sandboxes].filter((observedContainer) => observedContainer !== undefined);
}

async function terminationMessageOf(
  { runtime, setup, clock }: Observer,
  { pod }: PodRecord,
  { id, identity, exit }: ContainerDetails,
): Promise<string | undefined> {
  const container = containersWithEphemeral(pod).find(({ name }) => name === identity.container);
  if (!container || !exit || exit.startError !== undefined) return undefined;
  // A message that cannot be read must not keep the exit from being recorded.
  const written = await setup.terminationMessage(identity).catch(() => undefined);
  if (written || exit.code === 0 || container.terminationMessagePolicy !== "FallbackToLogsOnError")
    return written || undefined;
  return withDeadline(clock, { what: "reading the log", timeoutMs: LOG_TIMEOUT_MS }, async (signal) => {
    let tail = Buffer.alloc(0);
    for await (const chunk of await runtime.logs(id, { tailLines: LOG_MESSAGE_LINES, signal })) {
      tail = Buffer.concat([tail, chunk]).subarray(-LOG_MESSAGE_BYTES);
    }
    return tail.toString() || undefined;
  }).catch(() => undefined);
}
