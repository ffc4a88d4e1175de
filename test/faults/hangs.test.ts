import { expect, test } from "bun:test";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { dockerHost } from "../support/engine";
import { eventually } from "../support/eventually";
import { pod } from "../support/pods";
import { AuditedNode, idOf, ready, restarted } from "./audited-node";

/** Stands before the engine's socket, and holds back the requests whose first line `holds` picks. */
async function startProxy() {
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

test("a container whose calls all hang holds up no other pod, nor the agent's start", async () => {
  using proxy = await startProxy();
  await using node = new AuditedNode({ agent: proxy.host });
  const keeper = await node.startHousehold();

  // As in the engine: a start that hangs holds the container's lock, which inspecting needs too.
  let wedged: string | undefined;
  proxy.holds = (line) => {
    wedged ??= /^POST \S+\/containers\/(\w+)\/start/.exec(line)?.[1];
    return wedged !== undefined && line.includes(wedged);
  };
  node.write("wedged.yaml", pod("wedged"));
  await eventually(() => proxy.held.length > 0);
  await node.engine.getContainer(idOf(keeper)).kill();
  await node.expectRuns(2);

  await node.agent.stop("SIGKILL");
  await node.start();
  node.write("fine.yaml", pod("fine"));
  await node.until("fine", ready);
  expect((await node.pod("wedged")).status.phase).toBe("Pending");
  expect(node.agent.log()).not.toContain("EngineAway");
  await eventually(async () => (await node.cli(["status"])).stderr.includes("wedged is not being looked after"));
  expect((await node.cli(["status", "wedged"])).stdout).toContain("the engine has not told of its containers");

  proxy.release();
  await node.until("wedged", restarted(0));
  await node.finish();
}, 90_000);

test("calls that hang in every turn delay another pod, and do not stall it", async () => {
  using proxy = await startProxy();
  await using node = new AuditedNode({ agent: proxy.host });
  proxy.holds = (line) => line.includes("create?name=podwright_default_wedged");
  const count = Math.min(16, Math.max(8, 2 * navigator.hardwareConcurrency));
  node.write(
    "wedged.yaml",
    Array.from({ length: count }, (_, index) => pod(`wedged-${index}`)),
  );
  await node.start();
  await eventually(() => proxy.held.length === count);
  node.write("fine.yaml", pod("fine"));
  await node.until("fine", ready);
  expect((await node.request("/healthz")).ok).toBe(true);

  // Their creations still go through, after the pods were deleted.
  node.remove("wedged.yaml");
  await node.until("wedged-0", ({ metadata }) => metadata.deletionTimestamp);
  proxy.release();
  await node.finish();
}, 90_000);
