import { once } from "node:events";
import { type ConnectionOptions, connect } from "node:tls";

export interface Caller extends ConnectionOptions {
  token?: string;
}

export const UPGRADE_HEADERS = [
  "Connection: Upgrade",
  "Upgrade: SPDY/3.1",
  "X-Stream-Protocol-Version: v4.channel.k8s.io, portforward.k8s.io",
];

/** A connection to a loopback port. The server's certificate is checked only if the caller has a `ca`. */
export async function dialTls(port: number, caller: Caller = {}) {
  const socket = connect({ host: "127.0.0.1", port, rejectUnauthorized: caller.ca !== undefined, ...caller });
  await once(socket, "secureConnect");
  return socket.on("error", () => {});
}

/** Sends a request such as `GET /pods` exactly as it is written. An accepted upgrade is hung up on. */
export async function callTls(port: number, caller: Caller, line: string, headers = ["Connection: close"]) {
  const socket = await dialTls(port, caller);
  const authorization = caller.token ? [`Authorization: Bearer ${caller.token}`] : [];
  socket.write([`${line} HTTP/1.1`, "Host: node", ...authorization, ...headers, "", ""].join("\r\n"));
  let text = "";
  for await (const chunk of socket) {
    text += chunk;
    if (text.startsWith("HTTP/1.1 101")) break;
  }
  return { status: Number(text.slice(9, 12)), body: text.slice(text.indexOf("\r\n\r\n") + 4) };
}
