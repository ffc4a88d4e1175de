import { exchangeOnDescriptor, streamOnDescriptor } from "../host/descriptor-sockets";
import { createDirectDial, type DirectDial } from "../host/netns-dial";
import { socketAddress } from "../host/sockaddr";
import type { Clock } from "../lib/clock";
import { Failure } from "../lib/errors";
import type { DialRequest, Runtime } from "../model/runtime";
import type { Inventory } from "./containers/inventory";

/** Dials from inside the pod's network namespace. CRI's own port-forward would cut a connection that is half closed. */
export function createDial(inventory: Inventory, clock: Clock): Pick<Runtime, "dial" | "exchange"> {
  let direct: DirectDial | undefined;
  const connect = async ({ sandbox, host, port, asKubelet, signal }: DialRequest): Promise<number> => {
    const known = await inventory.get(sandbox);
    const pid = known.pid ?? (await inventory.details(known)).pid;
    direct ??= createDirectDial(clock);
    const descriptor =
      pid && (await direct(asKubelet ? "node" : { id: known.id, pid }, socketAddress(host, port), signal));
    if (descriptor) return descriptor;
    const runs = (await inventory.details(known)).state === "running";
    throw new Failure(
      "failed",
      runs
        ? "cannot enter the pod's network: podwright must see containerd's processes"
        : "the pod's sandbox is not running",
    );
  };
  return {
    dial: async (request) => streamOnDescriptor(await connect(request)),
    exchange: async (request, exchange) => exchangeOnDescriptor(await connect(request), exchange, request.signal),
  };
}
