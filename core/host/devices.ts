import { NO_DEVICES, type NodeDevices } from "../model/devices";
import type { RuntimeInfo } from "../model/engine";
import { DEFAULT_CDI_FOLDERS, readCdiSpecs } from "./cdi-specs";
import { readGpus } from "./gpus";

export type DeviceEngine = Pick<RuntimeInfo, "local" | "cdiFolders" | "whyNoCdi">;

/** Returns what the machine and this engine can give to containers now. A GPU's own driver goes before a CDI spec of its kind. */
export function readDevices(
  { local, cdiFolders = DEFAULT_CDI_FOLDERS, whyNoCdi }: DeviceEngine,
  root = "/",
): NodeDevices {
  if (!local) return { ...NO_DEVICES, whyNone: "the engine is on another machine. Run podwright there" };
  const { names, kinds, badSpecs } = readCdiSpecs(cdiFolders);
  const resources = new Map([...(whyNoCdi === undefined ? kinds : []), ...readGpus(root)]);
  return { resources, cdiNames: names, cdiFolders, badSpecs, whyNoCdi };
}
