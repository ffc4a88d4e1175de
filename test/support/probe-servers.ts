import { generateKeyPairSync, sign } from "node:crypto";
import { createServer as createHttp2Server } from "node:http2";
import type { AddressInfo, Server, Socket } from "node:net";

/** Listens on a free port. `open` counts the connections that have not closed. */
export async function listen(server: Server, host = "127.0.0.1") {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
  });
  await new Promise<void>((resolve) => server.listen(0, host, resolve));
  return {
    port: (server.address() as AddressInfo).port,
    open: () => sockets.size,
    [Symbol.dispose]() {
      for (const socket of sockets) socket.destroy();
      server.close();
    },
  };
}

/** A gRPC health server. Statuses are by service: 1 is SERVING and 2 is NOT_SERVING. */
export function healthServer(statuses: Record<string, number | "unimplemented" | "hang">) {
  return createHttp2Server().on("stream", async (stream, headers) => {
    stream.on("error", () => {});
    const chunks: Buffer[] = [];
    await new Promise((resolve) => stream.on("data", (chunk: Buffer) => chunks.push(chunk)).on("end", resolve));
    const request = Buffer.concat(chunks);
    // After the 5-byte prefix come a key and a length of one or two bytes.
    const status = statuses[request.subarray((request[6] ?? 0) < 0x80 ? 7 : 8).toString()];
    const grpc = { ":status": 200, "content-type": "application/grpc" };
    const refuse = (code: number, message: string) =>
      stream.respond(
        { ...grpc, "grpc-status": code, "grpc-message": encodeURIComponent(message) },
        { endStream: true },
      );
    if (status === "hang") return;
    if (status === "unimplemented" || headers[":path"] !== "/grpc.health.v1.Health/Check")
      return refuse(12, "no method");
    if (status === undefined) return refuse(5, "unknown service");
    stream.respond(grpc, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": 0 }));
    stream.end(Buffer.from(status === 0 ? [0, 0, 0, 0, 0] : [0, 0, 0, 0, 2, 8, status]));
  });
}

/** A certificate that nobody should trust: self-signed, expired, and for another name. */
export function untrustedCertificate() {
  const der = (tag: number, ...parts: Buffer[]) => {
    const body = Buffer.concat(parts);
    const { length } = body;
    const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
    return Buffer.concat([Buffer.from([tag, ...size]), body]);
  };
  const sequence = (...parts: Buffer[]) => der(0x30, ...parts);
  const oid = (hex: string) => der(0x06, Buffer.from(hex, "hex"));
  const time = (text: string) => der(0x17, Buffer.from(text));
  const ecdsaWithSha256 = sequence(oid("2a8648ce3d040302"));
  const name = sequence(der(0x31, sequence(oid("550403"), der(0x0c, Buffer.from("elsewhere.invalid")))));

  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const serial = der(0x02, Buffer.from([1]));
  const validity = sequence(time("200101000000Z"), time("200102000000Z"));
  const claims = sequence(
    serial,
    ecdsaWithSha256,
    name,
    validity,
    name,
    publicKey.export({ type: "spki", format: "der" }),
  );
  const certificate = sequence(
    claims,
    ecdsaWithSha256,
    der(0x03, Buffer.from([0]), sign("sha256", claims, privateKey)),
  );
  return {
    key: privateKey.export({ type: "pkcs8", format: "pem" }),
    cert: `-----BEGIN CERTIFICATE-----\n${certificate.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END CERTIFICATE-----\n`,
  };
}
