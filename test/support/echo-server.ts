// The app behind the front door's tests. Like many real servers, it ends at once on TERM. It answers each request with
// JSON that tells what it got, after `?wait=MS`. `/version` gives its name and version, and a WebSocket its messages back.

process.on("SIGTERM", () => process.exit());

Bun.serve({
  port: 8080,
  idleTimeout: 0,
  maxRequestBodySize: 2 ** 31,
  websocket: { message: (socket, message) => void socket.send(message) },
  async fetch(request, server) {
    if (server.upgrade(request)) return;
    const { pathname, search, searchParams } = new URL(request.url, "http://host");
    let bytes = 0;
    for await (const chunk of request.body ?? []) bytes += chunk.length;
    if (searchParams.has("wait")) await Bun.sleep(Number(searchParams.get("wait")));
    const { APP: app, VERSION: version, HOSTNAME: pod } = process.env;
    if (pathname === "/version") return new Response(`${app} ${version}`);
    const { method, headers } = request;
    return Response.json({ app, version, pod, method, path: pathname + search, headers: headers.toJSON(), bytes });
  },
});
