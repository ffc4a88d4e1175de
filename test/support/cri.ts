import type { CriClient } from "../../core/cri/api/client";
import { containerIdentity, sandboxIdentity } from "../../core/cri/containers/labels";
import { signalNumber } from "../../core/cri/containers/lifecycle";
import { labelsOf, OWNER_LABEL } from "../../core/docker/containers/labels";

const call = { what: "asking containerd" };

/** Lists sandboxes and containers in the form of Docker's list, so that a test reads both runtimes alike. */
export async function criContainers(client: CriClient, isChosen = (_labels: Record<string, string>) => true) {
  const { containers } = await client.call("ListContainers", {}, call);
  const sandboxes = (await client.call("ListPodSandbox", {}, call)).items.filter(({ labels }) => isChosen(labels));
  return sandboxes.flatMap((sandbox) => {
    const row = (Id, State, identity) => ({ Id, State, Labels: labelsOf(sandbox.labels[OWNER_LABEL], identity) });
    const identity = sandboxIdentity(sandbox);
    const inside = containers
      .filter(({ podSandboxId }) => podSandboxId === sandbox.id)
      .map((one) => row(one.id, ["created", "running", "exited"][one.state], containerIdentity(one, identity)));
    // A stopped sandbox is kept only because its containers are, where Docker's would be gone.
    if (sandbox.state !== 0 && inside.length > 0) return inside;
    return [row(sandbox.id, sandbox.state === 0 ? "running" : "exited", identity), ...inside];
  });
}

/** Has the few methods of dockerode's container that tests use to act behind podwright's back. */
export function criContainer(client: CriClient, id: string) {
  return {
    id,
    async inspect() {
      const { status, info } = await client.call("ContainerStatus", { containerId: id, verbose: true }, call);
      return { State: { Pid: JSON.parse(info.info).pid, Running: status.state === 1 } };
    },
    remove: () => client.call("RemoveContainer", { containerId: id }, call),
    kill: ({ signal = "KILL" } = {}) =>
      client.call("TasksKill", { containerId: id, signal: signalNumber(signal) }, call),
    async run(cmd: string[]) {
      const { stdout, stderr } = await client.call("ExecSync", { containerId: id, cmd }, call);
      return Buffer.concat([Buffer.from(stdout), Buffer.from(stderr)]).toString();
    },
  };
}
