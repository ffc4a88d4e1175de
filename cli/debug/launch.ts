import { SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import {
  AWAITING_ATTACH,
  type Container,
  type ContainerState,
  containerStatusNamed,
  type Pod,
} from "../../core/model/pod";
import type { ProcessSession } from "../../core/model/runtime";
import type { DebugRequest } from "../../core/model/sync";
import type { NodeView } from "../../core/model/view";
import { say } from "../output";
import type { SyncSession } from "../sync/session";

const EXIT_TIMEOUT_MS = 10 * SECOND;
const START_FAILED = "StartError";

/** Runs `work` as `withSession` does: if the agent stops or starts meanwhile, `work` runs again. */
export type InSession = (work: (session: SyncSession) => Promise<void>) => Promise<void>;

/**
 * Adds the container, attaches to it and starts it, in that order, so that none of its output is missed. `view`
 * carries the attachment, because with no agent a session ends as soon as its step is done.
 */
export async function launch(
  inSession: InSession,
  view: NodeView,
  pod: Pod,
  container: Container,
): Promise<ProcessSession> {
  const { namespace, name, uid: podUid } = pod.metadata;
  const { stdin = false, tty = false } = container;
  const take = (step: DebugRequest["step"], isReached: (state: ContainerState) => boolean): Promise<void> =>
    inSession(async (session) => {
      await session.node.debug({ podUid, container, step });
      await reach(session, pod, container, isReached);
    });
  await take("add", ({ waiting }) => waiting?.reason === AWAITING_ATTACH);
  const attached = await view.attach({ namespace, name, container: container.name }, { stdin, tty });
  await take("start", ({ waiting }) => !waiting).catch((error) => {
    attached.close();
    throw error;
  });
  const exitCode = attached.exitCode.then(() => exitCodeOf(view, pod, container));
  exitCode.catch(() => {});
  return { ...attached, exitCode };
}

/** Reads the exit code from the pod's status. As on the kubelet, an attachment through the agent does not carry it. */
async function exitCodeOf(view: NodeView, { metadata }: Pod, { name }: Container): Promise<number> {
  for await (const { pods } of view.watch(AbortSignal.timeout(EXIT_TIMEOUT_MS))) {
    const pod = pods.find((one) => one.pod.metadata.uid === metadata.uid)?.pod;
    if (!pod) throw new Failure("failed", `pod ${metadata.name} has been deleted or replaced`);
    const terminated = containerStatusNamed(pod, name)?.state?.terminated;
    if (terminated) return terminated.exitCode;
  }
  throw new Failure("failed", `lost the connection to container ${name}`);
}

async function reach(
  { node, signal }: SyncSession,
  { metadata }: Pod,
  { name, image = "" }: Container,
  isReached: (state: ContainerState) => boolean,
): Promise<void> {
  let pulling = false;
  for await (const { pods, engineError } of node.watch(signal)) {
    if (engineError) throw new Failure("no-engine", engineError);
    const view = pods.find(({ pod }) => pod.metadata.uid === metadata.uid);
    if (!view?.sandbox || view.pod.metadata.deletionTimestamp)
      throw new Failure("failed", `pod ${metadata.name} stopped before the debug container could start`);
    const { state = {} } = containerStatusNamed(view.pod, name) ?? {};
    const { terminated, waiting } = state;
    const problem = terminated?.reason === START_FAILED ? terminated.message : waiting?.message;
    if (problem) throw new Failure("failed", `cannot start a container from ${image}: ${problem}`);
    if (isReached(state)) return;
    if (!pulling && Object.hasOwn(view.pulls, image)) {
      pulling = true;
      say(`Pulling ${image}`);
    }
  }
  signal.throwIfAborted();
}
