import { type DeviceEngine, readDevices } from "../host/devices";
import { type Clock, SECOND, steadyNow } from "../lib/clock";
import { quietly } from "../lib/errors";
import type { NodeDevices } from "../model/devices";
import type { EngineStatus } from "../model/runtime";
import type { Store } from "../model/store";

/** Every admission asks for the devices, so one reading serves for this long. */
const FRESH_MS = 2 * SECOND;

export interface DeviceSource {
  read(): NodeDevices;
  /** Call it when the engine has restarted, since it may have been upgraded or have other settings. */
  askEngine(): Promise<void>;
}

interface Deps {
  runtime: Pick<EngineStatus, "info">;
  store: Pick<Store, "setting" | "putSetting">;
  clock: Clock;
}

/**
 * nodeDevices follows the machine's devices. A resource that the node has ever had stays listed, with no devices. A
 * cluster would otherwise keep its last amount, and podwright would take that for an administrator's.
 */
export function nodeDevices({ runtime, store, clock }: Deps, first: DeviceEngine): DeviceSource {
  let engine = first;
  let last: { at: number; devices: NodeDevices } | undefined;
  let known = store.setting("deviceResources") ?? [];
  return {
    read() {
      if (last && steadyNow(clock) - last.at < FRESH_MS) return last.devices;
      const found = readDevices(engine);
      const resources = new Map([...known.map((name): [string, never[]] => [name, []]), ...found.resources]);
      if (resources.size > known.length) {
        known = [...resources.keys()];
        quietly(() => store.putSetting("deviceResources", known));
      }
      last = { at: steadyNow(clock), devices: { ...found, resources } };
      return last.devices;
    },
    async askEngine() {
      engine = await runtime.info().catch(() => engine);
      last = undefined;
    },
  };
}
