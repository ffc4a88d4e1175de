import { describeHolder, readListeners } from "../host/sockets";
import { Failure } from "../lib/errors";
import { FRONT_DOOR, type FrontDoorSettings } from "../model/route";
import type { Store } from "../model/store";
import { SYSTEM_NAMESPACE } from "../system/objects";

/**
 * refuseTakenPorts throws if a command would move an open front door to a port that is taken. New settings count from the
 * command's start, before its sync is reviewed, so the old ports would close with no new ones.
 */
export async function refuseTakenPorts(store: Pick<Store, "setting">, settings: FrontDoorSettings): Promise<void> {
  const { [`${SYSTEM_NAMESPACE}/${FRONT_DOOR}`]: own, ...others } = store.setting("services")?.allocations ?? {};
  if (!own?.open.length || settings.mode === "off") return;
  for (const port of [settings.httpPort, settings.httpsPort]) {
    const isIt = (one: { port: number; protocol: string }): boolean => one.port === port && one.protocol === "TCP";
    if (own.open.some(isIt)) continue;
    const [service] = Object.entries(others).find(([, { open }]) => open.some(isIt)) ?? [];
    const listener = (await readListeners()).find(isIt);
    const holder = service ? `Service ${service}` : listener && describeHolder(listener);
    if (holder)
      throw new Failure("failed", `port ${port}/TCP is taken by ${holder}. Free it, or give --ingress-ports others.`);
  }
}
