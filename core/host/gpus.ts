import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { quietly } from "../lib/errors";
import { AMD_GPU, type Device, type DeviceGrant, INTEL_GPU_PREFIX, NVIDIA_GPU } from "../model/devices";
import { readKernelFile } from "./kernel-files";

const PCI_VENDORS = { intel: "0x8086", amd: "0x1002" };
/** ROCm computes through this one file, which serves all of AMD's GPUs. */
const AMD_COMPUTE = "/dev/kfd";

/** Returns the machine's GPUs by resource. Their IDs are PCI addresses, since a reboot may number them anew. */
export function readGpus(root = "/"): Map<string, Device[]> {
  const found = Map.groupBy([...nvidiaGpus(root), ...renderNodes(root)], ({ resource }) => resource);
  return new Map([...found].map(([resource, gpus]) => [resource, gpus.map(({ id, grants }) => ({ id, grants }))]));
}

type Gpu = Device & { resource: string };

function namesIn(folder: string): string[] {
  return (quietly(() => readdirSync(folder)) ?? []).sort();
}

function nvidiaGpus(root: string): Gpu[] {
  const folder = join(root, "proc/driver/nvidia/gpus");
  return namesIn(folder).map((id, index) => {
    // The driver shows question marks for the UUID of a GPU that nothing has used yet.
    const uuid = /^GPU UUID:\s*(GPU-[\da-f-]+)\s*$/m.exec(readKernelFile(join(folder, id, "information")))?.[1];
    return { resource: NVIDIA_GPU, id, grants: [{ by: "nvidia", name: uuid ?? String(index) }] };
  });
}

function renderNodes(root: string): Gpu[] {
  const folder = join(root, "sys/class/drm");
  const grantsOf = (...paths: string[]): DeviceGrant[] =>
    paths.filter((path) => existsSync(join(root, path))).map((name) => ({ by: "path", name }));
  return namesIn(folder).flatMap((name) => {
    const [node, device] = [`/dev/dri/${name}`, join(folder, name, "device")];
    const [id, driver] = [device, join(device, "driver")].map((link) => quietly(() => basename(realpathSync(link))));
    if (!name.startsWith("renderD") || !id || !driver || !existsSync(join(root, node))) return [];
    const vendor = readKernelFile(join(device, "vendor")).trim();
    if (vendor === PCI_VENDORS.intel) return { resource: INTEL_GPU_PREFIX + driver, id, grants: grantsOf(node) };
    return vendor === PCI_VENDORS.amd ? { resource: AMD_GPU, id, grants: grantsOf(node, AMD_COMPUTE) } : [];
  });
}
