import { isFailure, isUnanswered, messageOf } from "../lib/errors";
import { targetOf } from "../lifecycle/ephemeral";
import { podIPOf } from "../lifecycle/init-order";
import type { Action, Launch } from "../lifecycle/plan";
import { nextStepFailure } from "../lifecycle/step-failures";
import { SANDBOX_NAME } from "../model/container-config";
import { type ContainerID, sameContainer } from "../model/container-id";
import { type Container, roleOf } from "../model/pod";
import { type RunningPodContext, SetupError, type WaitingReason } from "../model/pod-setup";
import { containerRecord, withContainer, withInstance } from "../model/record";
import type { ImageDetails } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import { configDigests } from "../podspec/config-digests";
import { needsRunningSandbox } from "../podspec/create-ahead";
import { valuesFromFiles } from "../podspec/env-file";
import { keepLog, keepPod } from "./past-pods";
import { grantDevices } from "./pod-devices";
import type { PodFiles } from "./pod-files";
import type { PodSecrets } from "./pod-secrets";
import { resizeContainer, resizePod } from "./resize-container";
import type { PodHandle, WorkerDeps } from "./worker-context";

/** Three runs keep their files: the one being created, and the two whose containers are kept until it has started. */
const RUNS_WITH_FILES = 3;

export interface ActionContext {
  pod: PodHandle;
  files: PodFiles;
  secrets: Pick<PodSecrets, "giveTo">;
  deps: Pick<WorkerDeps, "runtime" | "setup" | "records" | "services" | "clock" | "store" | "devices" | "history">;
}

/** Carries out one action. A failure to create or start is recorded in the pod; any other rejects. */
export async function runAction(action: Action, context: ActionContext): Promise<void> {
  const { pod, files, deps } = context;
  const { runtime, setup, records, clock } = deps;
  switch (action.kind) {
    case "create-sandbox":
      return sandboxStep(context, async () => {
        const id = await runtime.createSandbox(await setup.sandboxConfig(files.context, action.identity));
        // Errors are ignored here, because the next pass finds the container or creates it again.
        const ahead = action.first && createAhead(context, action.first, id).catch(() => {});
        await runtime.start(id).finally(() => ahead);
      });
    case "start-sandbox":
      return sandboxStep(context, () => runtime.start(action.id));
    case "create":
      return create(context, action, action.image, () => files.refreshForLaunch());
    case "start": {
      const { container, identity, id } = action;
      return launchStep(context, container, "RunContainerError", async () => {
        await setup.beforeStart(await files.refreshForLaunch(), container, identity);
        await deps.services.beforeStart(pod.record);
        await runtime.start(id);
        pod.event({
          type: "Normal",
          reason: "Started",
          message: `Started container ${container.name}`,
          container: container.name,
        });
      });
    }
    case "signal":
      await runtime.signal(action.id, "stop");
      return pod.update((record) =>
        withInstance(record, action.container.name, action.id, ({ stop }) => ({
          stop: stop && { ...stop, signalledAt: clock.now() },
        })),
      );
    case "resize":
      return resizeContainer(action, pod, runtime, files.context.node);
    case "kill":
      return runtime.signal(action.id, "kill");
    case "remove":
      await keepLog(deps, pod.record, action.id);
      await runtime.remove(action.id);
      if (action.identity.container !== SANDBOX_NAME) await setup.forget(action.identity);
      return;
    case "rescue":
      return rescue(context, action.container);
    case "reclaim":
      await setup.remove(pod.record.pod.metadata.uid);
      return pod.update((record) => ({ ...record, reclaimed: true }));
    case "purge":
      await setup.remove(pod.record.pod.metadata.uid);
      keepPod(deps, pod.record);
      return records.remove(pod.record.pod.metadata.uid);
  }
}

async function rescue({ pod, files, deps }: ActionContext, container: Container): Promise<void> {
  const { name } = container;
  const { current } = containerRecord(pod.record, name);
  if (!current) return;
  const run = { ...current, podIP: podIPOf(pod.record, files.context.node.ip) ?? "" };
  for (const path of await deps.setup.rescue(files.context, container, run)) {
    const message = `Copied what container ${name} had in a volume of the engine to ${path}`;
    pod.event({ type: "Normal", reason: "VolumeRescued", message: pod.mask(message), container: name });
  }
  pod.update((record) => {
    const ended = containerRecord(record, name).current;
    return withContainer(record, name, { current: ended && { ...ended, hiddenPaths: undefined } });
  });
}

function create(
  context: ActionContext,
  { container, identity }: Launch,
  image: ImageDetails,
  prepareFiles: () => Promise<RunningPodContext>,
): Promise<void> {
  const { pod, files, secrets, deps } = context;
  const { runtime, setup } = deps;
  return launchStep(context, container, "CreateContainerError", async () => {
    // A run's files normally go with its container. They are left if that was pruned, or its removal got no answer.
    const attempt = identity.attempt - RUNS_WITH_FILES;
    if (attempt >= 0) await setup.forget({ ...identity, attempt }).catch(() => {});
    // A debugger must not wait for a name server, which may be what it is there to look at.
    if (roleOf(pod.record.pod, container) !== "ephemeral") await files.chooseNameServer();
    const launch = await prepareFiles();
    const ofManifest = traitsOf(pod.record).objects === "catalog";
    const digests = ofManifest && configDigests({ ...launch, store: deps.store }, container);
    if (digests) pod.update((record) => withContainer(record, container.name, { configDigests: digests }));
    const folders = pod.foldersOf(container);
    if (folders.length > 0) pod.update((record) => withContainer(record, container.name, { folders }));
    const config = await setup.containerConfig(launch, container, identity, image);
    // The update stores the values before the container exists, so they stay hidden if this process ends.
    if (secrets.giveTo(container.name, valuesFromFiles(container, config.env))) pod.update((record) => record);
    // The pod's Job may have ended it since this was planned.
    if (pod.record.outcome) return;
    const pidTarget = targetOf(pod.record, container);
    const devices = grantDevices(pod, container, config, deps);
    // A container that did not run when the pod was resized gets its new size only now.
    if ((pod.record.pod.metadata.generation ?? 1) > 1) await resizePod(pod.record, runtime);
    await runtime.createContainer({ ...config, pidTarget, ...(devices.length > 0 && { devices }) });
    if (container.targetContainerName && !pidTarget && config.namespaces.pid === "container") {
      const message = `Container ${container.targetContainerName} is not running, so ${container.name} sees only its own processes`;
      pod.event({ type: "Warning", reason: "TargetNotRunning", message, container: container.name });
    }
    pod.event({
      type: "Normal",
      reason: "Created",
      message: `Created container: ${container.name}`,
      container: container.name,
    });
  });
}

/** Creates the first container while the sandbox starts, if it can. Otherwise it is planned once the sandbox runs. */
async function createAhead(context: ActionContext, launch: Launch, sandboxID: ContainerID): Promise<void> {
  const { pod, files, deps } = context;
  const { image } = containerRecord(pod.record, launch.container.name);
  if (!image || pod.record.deletion || needsRunningSandbox(files.context, launch.container)) return;
  // The sandbox is listed and not inspected, because an inspect would wait for its start to finish.
  const sandbox = (await deps.runtime.list(launch.identity.podUid)).find(({ id }) => sameContainer(id, sandboxID));
  if (sandbox) await create(context, launch, image, () => files.draft(sandbox));
}

/** Turns an error into a waiting reason. An engine that does not answer is no fault of the pod, so that is rethrown. */
function reasonOrRethrow(error: unknown, reason: string, explain: (text: string) => string): WaitingReason {
  if (isUnanswered(error)) throw error;
  return error instanceof SetupError ? error : { reason, message: explain(messageOf(error)) };
}

async function sandboxStep({ pod, deps }: ActionContext, step: () => Promise<void>): Promise<void> {
  try {
    await deps.services.beforeNewAddress();
    await step();
  } catch (error) {
    const waitingReason = reasonOrRethrow(
      error,
      "ContainerCreating",
      (text) => `Failed to create pod sandbox: ${text}`,
    );
    const now = deps.clock.now();
    pod.update((record) => ({
      ...record,
      sandboxFailure: nextStepFailure(record.sandboxFailure, "launch", waitingReason, now),
    }));
  }
}

async function launchStep(
  { pod, deps }: ActionContext,
  { name }: Container,
  reason: string,
  step: () => Promise<void>,
): Promise<void> {
  try {
    await step();
  } catch (error) {
    const waitingReason = reasonOrRethrow(error, reason, pod.mask);
    // The image or the container was removed meanwhile. That is no fault of the pod, so the first retry comes at once.
    const vanished = isFailure(error, "not-found");
    pod.update((record) => {
      const stepFailure = nextStepFailure(
        containerRecord(record, name).stepFailure,
        "launch",
        waitingReason,
        deps.clock.now(),
      );
      const retryAt = vanished && stepFailure.failures === 1 ? stepFailure.at : stepFailure.retryAt;
      return withContainer(record, name, {
        stepFailure: { ...stepFailure, retryAt },
        launching: undefined,
        // The image is fetched again, since it may be at fault and have been fixed by the next try. It is not at fault
        // for a volume, which may be away for hours while a registry counts the pulls.
        ...(waitingReason.reason !== "ContainerCreating" && { image: undefined }),
      });
    });
  }
}
