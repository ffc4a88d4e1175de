// These calls see the containers of other owners too, and only read.

import { type ForeignPod, foreignPod, type MountInUse } from "../../model/runtime";
import { type CriClient, unlessGone } from "../api/client";
import { ContainerState, PodSandboxState } from "../api/messages.generated";
import type { Inventory } from "./inventory";
import { OWNER_LABEL, sandboxIdentity } from "./labels";

export async function listForeignPods(inventory: Inventory): Promise<ForeignPod[]> {
  return (await inventory.listSandboxes()).flatMap((sandbox) => {
    const owner = sandbox.labels[OWNER_LABEL];
    const isForeign = owner && sandbox.state === PodSandboxState.SANDBOX_READY && !inventory.owns(sandbox.labels);
    return isForeign ? foreignPod(owner, sandboxIdentity(sandbox)) : [];
  });
}

export async function listMountsInUse(client: CriClient, inventory: Inventory): Promise<MountInUse[]> {
  const call = { what: "listing containers' mounts" };
  const filter = { state: { state: ContainerState.CONTAINER_RUNNING } };
  const { containers } = await client.call("ListContainers", { filter }, call);
  const ours = new Map((await inventory.list()).map(({ known }) => [known.id, known.identity]));
  const mounts = containers.map(async ({ id }) => {
    const reply = await client.call("ContainerStatus", { containerId: id }, call).catch(unlessGone);
    const user = { container: id.slice(0, 12), identity: ours.get(id) };
    return (reply?.status?.mounts ?? []).map(({ hostPath, readonly }) => ({ ...user, hostPath, readOnly: readonly }));
  });
  return (await Promise.all(mounts)).flat();
}
