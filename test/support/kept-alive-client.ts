import { connect, type Socket } from "node:net";
import { connect as connectSecurely } from "node:tls";

/** Sends POSTs over one connection, and never sends one twice. It dials again only after a request has failed. */
export function keptAliveClient(url: URL, host: string, timeoutMs: number, tls?: { ca: string; servername: string }) {
  let socket: Socket | undefined;
  let onData = (_chunk: Buffer) => {};
  let onEnd = (_error: Error) => {};
  let closed: Error | undefined;

  function dial() {
    const options = { host: url.hostname, port: Number(url.port || (tls ? 443 : 80)) };
    const own = tls ? connectSecurely({ ...options, ...tls }) : connect(options);
    const end = (error: Error) => {
      if (own !== socket) return;
      closed ??= error;
      onEnd(closed);
    };
    own.on("data", (chunk) => onData(chunk));
    own.on("error", end).on("close", () => end(new Error("the connection was closed")));
    [socket, closed] = [own, undefined];
  }

  return () =>
    new Promise<string>((resolve, reject) => {
      if (!socket) dial();
      let reply = "";
      const timer = setTimeout(() => onEnd(new Error("no answer in time")), timeoutMs);
      onEnd = (error) => {
        clearTimeout(timer);
        onEnd = () => {};
        socket.destroy();
        socket = undefined;
        reject(error);
      };
      onData = (chunk) => {
        reply += chunk.toString("latin1");
        const [, head, body] = /^(.*?\r\n)\r\n(.*)$/s.exec(reply) ?? [];
        if (!head || body.length < Number(/^content-length: (\d+)/im.exec(head)?.[1] ?? 0)) return;
        if (!head.startsWith("HTTP/1.1 200")) return onEnd(new Error(`${head.split("\r")[0]}: ${body}`));
        clearTimeout(timer);
        onEnd = () => {};
        resolve(body);
      };
      if (closed) onEnd(closed);
      else
        socket.write(`POST ${url.pathname}${url.search} HTTP/1.1\r\nHost: ${host}\r\nContent-Length: 5\r\n\r\nhello`);
    });
}
