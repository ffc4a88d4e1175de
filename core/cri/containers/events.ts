import { isFailure } from "../../lib/errors";
import type { RuntimeWatch } from "../../model/runtime";
import type { CriClient } from "../api/client";
import { ContainerEventType } from "../api/messages.generated";
import type { Inventory } from "./inventory";
import { POD_UID_LABEL } from "./labels";

export async function watchContainers(client: CriClient, inventory: Inventory, watch: RuntimeWatch): Promise<void> {
  const over = new AbortController();
  const signal = AbortSignal.any([watch.signal, over.signal]);
  const events = client.stream("GetContainerEvents", {}, { signal }, ({ containerEventType, podSandboxStatus }) => {
    const labels = podSandboxStatus?.labels ?? {};
    if (containerEventType !== ContainerEventType.CONTAINER_CREATED_EVENT && inventory.owns(labels))
      watch.onChange(labels[POD_UID_LABEL] ?? "");
  });
  // containerd sends nothing before the first event. Once it answers a later call, it has read this one too.
  const opened = client.call("Version", {}, { what: "subscribing to the engine's events", signal }).then(watch.onOpen);
  try {
    await Promise.all([events, opened]);
  } catch (error) {
    // An engine that goes away ends the stream, cleanly or not.
    if (!watch.signal.aborted && !isFailure(error, "no-engine")) throw error;
  } finally {
    over.abort();
  }
}
