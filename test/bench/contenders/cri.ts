import { ContainerEventType, ContainerState, NamespaceMode } from "../../../core/cri/api/messages.generated";
import { MINUTE } from "../../../core/lib/clock";
import { Semaphore } from "../../../core/lib/semaphore";
import { TEST_IMAGE } from "../../../scripts/lab/busybox";
import { PrivateContainerd } from "../../../scripts/lab/private-containerd";
import { makeCgroup } from "../cgroups";
import type { Lab } from "../lab";
import { APP, type BenchPod } from "../workload";
import { CALLS_AT_ONCE, type Contender } from "./contender";

/** Each contender has a containerd of its own, since a kubelet stops the sandboxes that it does not know. */
export async function startContainerd(lab: Lab, entry: string[]): Promise<PrivateContainerd> {
  const place = { folder: lab.folder(), runFolder: "/run/containerd", entry, cniFolder: lab.cniConfiguration() };
  const containerd = new PrivateContainerd(place);
  await containerd.start();
  for (const archive of lab.equipment.images) await containerd.importImage(archive);
  await containerd.waitForImage(TEST_IMAGE);
  return containerd;
}

/** The floor: the fewest calls that make a pod on containerd, with no agent. */
export async function startBareCri(lab: Lab): Promise<Contender> {
  const { client } = await startContainerd(lab, await lab.privateMounts());
  const call = { what: "a bare call", timeoutMs: 5 * MINUTE };
  const [turns, logs] = [new Semaphore(CALLS_AT_ONCE), lab.folder()];
  const cgroupParent = makeCgroup(logs.split("/").at(-1));
  const namespaceOptions = { pid: NamespaceMode.CONTAINER };
  const pods = new Map<string, { sandbox: string; container?: string; runAgain(): Promise<void> }>();

  async function create({ metadata: { name }, spec }: BenchPod): Promise<void> {
    const [{ image, command }] = spec.containers;
    const sandboxConfig = {
      metadata: { name, namespace: "default", uid: name },
      hostname: name,
      logDirectory: `${logs}/${name}`,
      linux: { cgroupParent, securityContext: { namespaceOptions } },
    };
    const { podSandboxId } = await client.call("RunPodSandbox", { config: sandboxConfig }, call);
    let attempt = 0;
    const pod = {
      sandbox: podSandboxId,
      container: undefined,
      async runAgain() {
        const metadata = { name: APP, attempt: attempt++ };
        const linux = { securityContext: { namespaceOptions } };
        const config = { metadata, image: { image }, command, logPath: `${attempt}.log`, linux };
        const { containerId } = await client.call("CreateContainer", { podSandboxId, config, sandboxConfig }, call);
        pod.container = containerId;
        await client.call("StartContainer", { containerId }, call);
      },
    };
    pods.set(name, pod);
    await pod.runAgain();
  }

  async function remove({ metadata: { name } }: BenchPod): Promise<void> {
    const { sandbox } = pods.get(name);
    pods.delete(name);
    await client.call("RemovePodSandbox", { podSandboxId: sandbox }, call);
  }

  // A restart that fails shows as a replacement that never comes.
  client
    .stream("GetContainerEvents", {}, new AbortController(), ({ containerId, containerEventType }) => {
      if (containerEventType === ContainerEventType.CONTAINER_STOPPED_EVENT)
        pods
          .values()
          .find(({ container }) => container === containerId)
          ?.runAgain()
          .catch(() => {});
    })
    .catch(() => {});

  const isRunning = ({ state }): boolean => state === ContainerState.CONTAINER_RUNNING;
  return {
    async status(name) {
      const containerId = pods.get(name)?.container;
      const status = containerId && (await client.call("ContainerStatus", { containerId }, call)).status;
      return status ? { running: isRunning(status), ready: isRunning(status), run: containerId } : undefined;
    },
    async census() {
      const { containers } = await client.call("ListContainers", {}, call);
      const { items } = await client.call("ListPodSandbox", {}, call);
      return { empty: items.length === 0, ready: containers.filter(isRunning).length };
    },
    stage: (staged) => ({
      submit: async () => void (await Promise.all(staged.map((pod) => turns.take(() => create(pod))))),
      withdraw: async () => void (await Promise.all(staged.map((pod) => turns.take(() => remove(pod))))),
    }),
  };
}
