export const NVIDIA_GPU = "nvidia.com/gpu";
export const AMD_GPU = "amd.com/gpu";
/** The name of the kernel's driver follows, as in `gpu.intel.com/i915`. */
export const INTEL_GPU_PREFIX = "gpu.intel.com/";

/** A manifest's pod of this runtime class gets NVIDIA's GPUs without counting them. */
export const NVIDIA_CLASS = "nvidia";
export const CDI_ANNOTATION_PREFIX = "cdi.k8s.io/";

/** A DeviceGrant is what the engine is told: a device's full CDI name, an NVIDIA GPU's UUID or index, or a file in /dev. */
export interface DeviceGrant {
  by: "cdi" | "nvidia" | "path";
  name: string;
}

export interface Device {
  /** The ID is unique within its resource, and stays the same across a reboot. */
  id: string;
  grants: DeviceGrant[];
}

/** NodeDevices is what a node can give to containers. */
export interface NodeDevices {
  /** These devices are counted, by the name of their extended resource. */
  resources: ReadonlyMap<string, Device[]>;
  /** These are the full names of all devices in the CDI specs, whether or not the engine can use them. */
  cdiNames: ReadonlySet<string>;
  cdiFolders: string[];
  /** These files in those folders are no valid specs. */
  badSpecs: string[];
  whyNoCdi?: string;
  /** This says why the node has no devices, whatever the machine has. */
  whyNone?: string;
}

export const NO_DEVICES: NodeDevices = { resources: new Map(), cdiNames: new Set(), cdiFolders: [], badSpecs: [] };

/** DeviceIDs lists the devices that a pod holds, by resource. */
export type DeviceIDs = Record<string, string[]>;

export function deviceCounts({ resources }: NodeDevices): Map<string, number> {
  return new Map([...resources].map(([resource, devices]) => [resource, devices.length]));
}

/** A full CDI name is `vendor/class=name`. The part before the `=` is its kind. */
export function isCdiName(text: string): boolean {
  return /^[a-z][\w.-]*\/[a-z][\w.-]*=[a-z\d][\w.:-]*$/i.test(text);
}

export function cdiNamesIn(annotation: string): string[] {
  return annotation.split(",").map((name) => name.trim());
}
