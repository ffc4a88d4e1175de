import { AMD_GPU, INTEL_GPU_PREFIX, type NodeDevices, NVIDIA_CLASS, NVIDIA_GPU } from "../model/devices";
import { allContainers, fullName, type Pod } from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import { countedDevicesOf, namedDevicesOf } from "../podspec/devices";
import { describeShortage, shortagesOf, totalRequest } from "./requests";

/** Returns why a manifest's pod cannot have its devices beside the `admitted` pods, with the way out. */
export function checkDevices(pod: Pod, node: NodeDevices, admitted: Pod[] = []): WaitingReason | undefined {
  for (const resource of countedDevicesOf(pod).keys()) {
    const capacity = node.resources.get(resource)?.length ?? 0;
    const reason = `OutOf${resource}`;
    if (capacity === 0) return { reason, message: `the node has no ${resource}: ${whyLacking(resource, node)}` };
    const [shortage] = shortagesOf(pod, admitted, new Map([[resource, capacity]]));
    if (!shortage) continue;
    const holder = admitted.find((other) => totalRequest([other], resource) > 0);
    const wayOut =
      holder && shortage.requested <= capacity
        ? `Pod ${fullName(holder.metadata)} has one. Remove that pod, or ask for none`
        : "Ask for fewer";
    return { reason, message: `${describeShortage(shortage)}. ${wayOut}` };
  }
  const missing = (message: string): WaitingReason => ({ reason: "DeviceMissing", message });
  if (pod.spec.runtimeClassName === NVIDIA_CLASS && !node.resources.get(NVIDIA_GPU)?.length)
    return missing(`runtimeClassName ${NVIDIA_CLASS} needs a GPU: ${whyLacking(NVIDIA_GPU, node)}`);
  const named = allContainers(pod).flatMap((container) => namedDevicesOf(pod, container));
  const absent = named.find((name) => node.whyNoCdi !== undefined || !node.cdiNames.has(name));
  return absent === undefined ? undefined : missing(`the node has no CDI device ${absent}: ${whyNotInCdi(node)}`);
}

function whyLacking(resource: string, node: NodeDevices): string {
  const hasSpec = [...node.cdiNames].some((name) => name.startsWith(`${resource}=`));
  if (node.whyNone !== undefined || hasSpec) return whyNotInCdi(node);
  if (resource === NVIDIA_GPU)
    return "NVIDIA's driver shows no GPU. Install the driver and the NVIDIA Container Toolkit, or remove this from the pod";
  if (resource !== AMD_GPU && !resource.startsWith(INTEL_GPU_PREFIX)) return whyNotInCdi(node);
  const driver = resource === AMD_GPU ? "amdgpu" : resource.slice(INTEL_GPU_PREFIX.length);
  return `/dev/dri has no render node of the ${driver} driver. Load that driver, or remove this from the pod`;
}

function whyNotInCdi({ whyNone, whyNoCdi, cdiFolders, badSpecs }: NodeDevices): string {
  const unread = badSpecs.length > 0 ? `, and ${badSpecs.join(", ")} cannot be read as one` : "";
  const inNoSpec = `no CDI spec in ${cdiFolders.join(" or ")} has it${unread}. Add a spec, or remove this from the pod`;
  return whyNone ?? whyNoCdi ?? inNoSpec;
}
