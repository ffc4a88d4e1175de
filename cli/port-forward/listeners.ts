import { once } from "node:events";
import { type AddressInfo, createServer, isIPv6, type Server, type Socket } from "node:net";
import { codeOf, Failure, messageOf } from "../../core/lib/errors";
import { complain } from "../output";
import type { ListenAddress } from "./arguments";

function endpoint(host: string, port: number): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

/** The local ports, and the connections that they have accepted. */
export class Listeners {
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Socket>();

  /** Listens on one port of every address. For port 0 the first address picks the number. */
  async open(
    addresses: ListenAddress[],
    wantedPort: number,
    onConnection: (socket: Socket, port: number) => void,
  ): Promise<string[]> {
    let port = wantedPort;
    const bound: string[] = [];
    for (const { host, required } of addresses) {
      const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
        this.#sockets.add(socket);
        socket.on("error", () => {}).on("close", () => this.#sockets.delete(socket));
        onConnection(socket, port);
      });
      try {
        await once(server.listen({ host, port, exclusive: true, ipv6Only: isIPv6(host) }), "listening");
      } catch (error) {
        if (required) throw listenFailure(host, port, error);
        if (codeOf(error) === "EADDRINUSE") {
          complain("warning", `another program has ${endpoint(host, port)}, so "localhost" may reach that instead`);
        }
        continue;
      }
      server.on("error", (error) => complain("warning", `cannot accept a connection: ${messageOf(error)}`));
      this.#servers.push(server);
      port = (server.address() as AddressInfo).port;
      bound.push(endpoint(host, port));
    }
    return bound;
  }

  close(): void {
    for (const server of this.#servers) server.close();
    for (const socket of this.#sockets) socket.destroy();
  }
}

function listenFailure(host: string, port: number, cause: unknown): Failure {
  const wayOut = "Choose another as LOCAL:REMOTE, or write :REMOTE for a free one.";
  const reasons: Record<string, string> = {
    EADDRINUSE: `the port is already in use. ${wayOut}`,
    EACCES: `only root may use this port. ${wayOut}`,
    EADDRNOTAVAIL: "this machine has no such address. Check --address.",
  };
  const reason = reasons[codeOf(cause) ?? ""] ?? messageOf(cause);
  return new Failure("failed", `cannot listen on ${endpoint(host, port)}: ${reason}`, { cause });
}
