import { checkDevices } from "../admission/devices";
import type { ContainerConfig } from "../model/container-config";
import { type DeviceGrant, NO_DEVICES } from "../model/devices";
import { type Container, roleOf } from "../model/pod";
import { holdsName } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { asksForDevices, assignDevices, countedGrants, sharedGrants } from "../podspec/devices";
import { configError } from "../podspec/setup-errors";
import type { PodHandle, WorkerDeps } from "./worker-context";

/**
 * grantDevices returns the devices of a container that is about to be created. Admission has counted them, and this
 * chooses them and stores the choice. It awaits nothing, so two pods cannot choose the same one.
 */
export function grantDevices(
  handle: PodHandle,
  container: Container,
  { env }: Pick<ContainerConfig, "env">,
  { records, devices }: Pick<WorkerDeps, "records" | "devices">,
): DeviceGrant[] {
  const { record } = handle;
  const { pod } = record;
  if (!asksForDevices(pod) || roleOf(pod, container) === "ephemeral") return [];
  const node = devices?.read() ?? NO_DEVICES;
  // A cluster's pod gets only what the scheduler has counted. Its annotations would get round quotas.
  const isOfManifest = !traitsOf(record).scheduled;
  const missing = isOfManifest ? checkDevices(pod, node) : undefined;
  if (missing) throw configError(missing.message);

  const others = records.all().filter((other) => holdsName(other) && other.pod.metadata.uid !== pod.metadata.uid);
  const held = assignDevices(
    pod,
    record.devices ?? {},
    others.map((other) => other.devices ?? {}),
    node,
  );
  if (!Bun.deepEquals(held, record.devices ?? {})) handle.update((now) => ({ ...now, devices: held }));
  const visible = env.find(([name]) => name === "NVIDIA_VISIBLE_DEVICES")?.[1];
  return [
    ...countedGrants(pod, container, held, node),
    ...(isOfManifest ? sharedGrants(pod, container, visible, node) : []),
  ];
}
