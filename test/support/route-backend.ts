// One pod runs this for all the Services of the routes' tests. Each port of SERVICES answers with JSON that names its Service
// and tells what it got. The Service `grpc` is a gRPC server that sends each message back, and `tls` speaks HTTPS.
import { createServer } from "node:http2";

const { SERVICES = "", CERT: cert, KEY: key } = process.env;
const seen = [];
let endStream = () => {};

process.on("SIGTERM", () => process.exit());

/** The stream has one event, and stays open until `/events/end` is asked for. */
function eventStream() {
  const events = new ReadableStream({
    start(controller) {
      controller.enqueue("data: first\n\n");
      endStream = () => controller.close();
    },
  });
  return new Response(events, { headers: { "content-type": "text/event-stream" } });
}

/** The second event comes apart from the first, as from a program that streams its answer. */
function twoEvents() {
  const events = new ReadableStream({
    async start(controller) {
      controller.enqueue("1");
      await Bun.sleep(2);
      controller.enqueue("2");
      controller.close();
    },
  });
  return new Response(events, { headers: { "content-type": "text/event-stream" } });
}

async function answer(service, request) {
  const { pathname, search } = new URL(request.url, "http://host");
  const { method, headers } = request;
  let bytes = 0;
  for await (const chunk of request.body ?? []) bytes += chunk.length;
  if (service === "mirror") seen.push(pathname);
  if (pathname === "/events") return eventStream();
  if (pathname === "/events/two") return twoEvents();
  if (pathname === "/events/end") endStream();
  if (pathname === "/mirrored") return Response.json(seen);
  if (pathname === "/never") await new Promise(() => {});
  if (pathname === "/auth")
    return new Response("", { status: headers.has("token") ? 200 : 401, headers: { user: "ann" } });
  const status = pathname === "/failing" ? 500 : 200;
  const body = { service, method, path: pathname + search, headers: headers.toJSON(), bytes };
  return Response.json(body, { status, headers: { server: "backend" } });
}

function serveGrpc(port) {
  const server = createServer().on("stream", (stream, headers) => {
    stream.respond({ ":status": 200, "content-type": "application/grpc" }, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0", "grpc-message": headers[":path"] }));
    stream.pipe(stream);
  });
  server.listen(port);
}

for (const [index, service] of SERVICES.split(",").entries()) {
  const port = 9000 + index;
  if (service === "grpc") serveGrpc(port);
  else {
    Bun.serve({
      port,
      idleTimeout: 0,
      tls: service === "tls" ? { cert, key } : undefined,
      websocket: { message: (socket, message) => void socket.send(message) },
      fetch: (request, server) => (server.upgrade(request) ? undefined : answer(service, request)),
    });
  }
}
