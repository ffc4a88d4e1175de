import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { dockerHost } from "../support/engine";

/** Stands before the engine's socket, and holds back the requests whose first line `holds` picks. */
export async function startProxy() {
  const folder = mkdtempSync(join(tmpdir(), "proxy-"));
  const { hostname, port } = new URL(dockerHost);
  const engine = dockerHost.startsWith("unix://")
    ? { path: dockerHost.slice(7) }
    : { host: hostname, port: Number(port) };
  const sockets: Socket[] = [];
  const held: (() => void)[] = [];
  // The agent opens a connection for each request.
  const server = createServer({ allowHalfOpen: true }, (client) => {
    sockets.push(client.on("error", () => {}));
    client.once("data", (head) => {
      client.pause();
      const pass = () => {
        const upstream = connect({ ...engine, allowHalfOpen: true }).on("error", () => client.destroy());
        client.on("close", () => upstream.destroy());
        upstream.write(head);
        client.pipe(upstream).pipe(client);
      };
      if (proxy.holds(head.toString().split("\r\n")[0])) held.push(() => client.destroyed || pass());
      else pass();
    });
  });
  await once(server.listen(join(folder, "s")), "listening");
  const proxy = {
    host: `unix://${folder}/s`,
    holds: (_line: string): boolean => false,
    held,
    release() {
      proxy.holds = () => false;
      for (const pass of held.splice(0)) pass();
    },
    [Symbol.dispose]() {
      for (const socket of sockets) socket.destroy();
      server.close();
      rmSync(folder, { recursive: true });
    },
  };
  return proxy;
}
