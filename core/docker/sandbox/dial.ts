import type { Duplex } from "node:stream";
import type { DirectDial } from "../../host/netns-dial";
import { socketAddress } from "../../host/sockaddr";
import { Failure } from "../../lib/errors";
import type { DialRequest } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { factsOf } from "../api/info";
import type { Containers } from "../containers/containers";
import { dialByRelay } from "./dial-relay";

/** Dials directly where it can, which asks the engine nothing after the first time, and otherwise by the relay. */
export function createDial(
  engine: EngineClient,
  containers: Containers,
  asRoot: boolean,
): (request: DialRequest) => Promise<Duplex> {
  let loading: Promise<DirectDial | undefined> | undefined;
  const loadDirect = (): Promise<DirectDial | undefined> => {
    loading ??= import("../../host/netns-dial")
      .then(({ createDirectDial }) => createDirectDial(engine.clock))
      .catch(() => undefined);
    return loading;
  };

  return async ({ sandbox, host, port, signal }) => {
    const { id } = sandbox;
    const address = socketAddress(host, port);
    const cached = await containers.requireOwn(sandbox);
    const direct = asRoot && cached.process !== "unseen" ? await loadDirect() : undefined;
    if (direct) {
      const again = typeof cached.process === "number" && (await direct({ id, pid: cached.process }, address, signal));
      if (again) return again;
      const { pid } = (await containers.get(sandbox)).details;
      if (!pid) throw new Failure("failed", "the pod's sandbox is not running");
      cached.process = pid;
      const socket = (await factsOf(engine)).info.local && (await direct({ id, pid }, address, signal));
      if (socket) return socket;
      cached.process = "unseen";
    }
    return dialByRelay(engine, id, address, signal);
  };
}
