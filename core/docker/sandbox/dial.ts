import type { Duplex } from "node:stream";
import { exchangeOnDescriptor, streamOnDescriptor } from "../../host/descriptor-sockets";
import type { DirectDial } from "../../host/netns-dial";
import { socketAddress } from "../../host/sockaddr";
import { Failure } from "../../lib/errors";
import { exchangeOnStream } from "../../lib/exchange";
import type { DialRequest, Runtime } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { factsOf } from "../api/info";
import type { Containers } from "../containers/containers";
import { dialByRelay } from "./dial-relay";

/** Dials directly where it can, which asks the engine nothing after the first time, and otherwise by the relay. */
export function createDial(
  engine: EngineClient,
  containers: Containers,
  asRoot: boolean,
): Pick<Runtime, "dial" | "exchange"> {
  let loading: Promise<DirectDial | undefined> | undefined;
  const loadDirect = (): Promise<DirectDial | undefined> => {
    loading ??= import("../../host/netns-dial")
      .then(({ createDirectDial }) => createDirectDial(engine.clock))
      .catch(() => undefined);
    return loading;
  };

  const connect = async ({ sandbox, host, port, signal }: DialRequest): Promise<number | Duplex> => {
    const { id } = sandbox;
    const address = socketAddress(host, port);
    const cached = await containers.requireOwn(sandbox);
    const direct = asRoot && cached.process !== "unseen" ? await loadDirect() : undefined;
    if (direct) {
      const again = typeof cached.process === "number" && (await direct({ id, pid: cached.process }, address, signal));
      if (typeof again === "number") return again;
      const { pid } = (await containers.get(sandbox)).details;
      if (!pid) throw new Failure("failed", "the pod's sandbox is not running");
      cached.process = pid;
      const fd = (await factsOf(engine)).info.local && (await direct({ id, pid }, address, signal));
      if (typeof fd === "number") return fd;
      cached.process = "unseen";
    }
    return dialByRelay(engine, id, address, signal);
  };

  return {
    async dial(request) {
      const connection = await connect(request);
      return typeof connection === "number" ? streamOnDescriptor(connection) : connection;
    },
    async exchange(request, exchange) {
      const connection = await connect(request);
      return typeof connection === "number"
        ? exchangeOnDescriptor(connection, exchange, request.signal)
        : exchangeOnStream(connection, exchange, request.signal);
    },
  };
}
