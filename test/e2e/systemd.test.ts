import { expect } from "bun:test";
import { readFileSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { ROOT } from "../../scripts/tool";
import { dockerHost } from "../support/engine";
import { eventually } from "../support/eventually";
import { testNeeding, testWith } from "../support/needs";
import { podwright, testNode } from "../support/node";
import { notifySocket } from "../support/notify-socket";
import { TestProcess } from "../support/process";

const onLinux = testNeeding("Linux", process.platform === "linux");

/** A way to the engine that can be cut, since the engine itself is shared. */
function engineRelay(path: string) {
  const sockets: Socket[] = [];
  const { hostname, port, pathname } = new URL(dockerHost);
  const server = createServer((client) => {
    const engine = port ? connect(Number(port), hostname) : connect(pathname);
    for (const socket of [client, engine]) sockets.push(socket.on("error", () => {}));
    client.pipe(engine).pipe(client);
  }).listen(path);
  const cut = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { cut, [Symbol.dispose]: cut };
}

onLinux(
  "a configured agent is ready once it serves, pings through an engine outage, and says that it stops",
  async () => {
    await using node = testNode();
    const name = `@${node.name}`;
    using systemd = notifySocket(name);
    using relay = engineRelay(join(node.dir, "engine.sock"));
    const config = node.write(
      "../config.yaml",
      `paths: [manifests]\nstate-dir: state\ndocker-host: unix://${node.dir}/engine.sock`,
    );
    const configured = { cwd: "/", env: { PODWRIGHT_CONFIG: config, PODWRIGHT_STATE_DIR: "", DOCKER_HOST: "" } };
    const env = { ...configured.env, NOTIFY_SOCKET: name, WATCHDOG_USEC: "150000", PODWRIGHT_MAX_POD: "1" };
    const agent = node.spawn(["run"], { ...configured, env });

    const first = await eventually(() => systemd.take()[0], { what: "a message", context: () => agent.log() });
    expect(first).toBe("READY=1");
    expect((await node.request("/healthz")).ok).toBe(true);
    expect((await node.cli(["status", "--node"], configured)).stdout).toContain(node.manifestsDir);
    expect(agent.log()).toContain("PODWRIGHT_MAX_POD sets nothing. Did you mean PODWRIGHT_MAX_PODS?");

    relay.cut();
    await agent.waitFor(/The engine is away/);
    systemd.take();
    const later: string[] = [];
    await eventually(() => later.push(...systemd.take()) >= 3, { what: "three more pings" });
    expect(new Set(later)).toEqual(new Set(["WATCHDOG=1"]));

    expect((await agent.stop()).code).toBe(0);
    expect(systemd.take().at(-1)).toBe("STOPPING=1");
  },
);

onLinux("a socket with a path works too, and another process's watchdog is not fed", async () => {
  await using node = testNode();
  const path = join(node.dir, "notify");
  using systemd = notifySocket(path);
  const env = { NOTIFY_SOCKET: path, WATCHDOG_USEC: "150000", WATCHDOG_PID: String(process.pid) };
  expect((await node.cli(["run", "--docker-host", `unix://${node.dir}/absent`], { env })).code).toBe(3);
  expect(systemd.take()).toEqual([]);
  await (await node.startAgent([], { env })).stop();
  expect(systemd.take()).toEqual(["READY=1", "STOPPING=1"]);
});

onLinux("an agent whose systemd is not there says so once, and runs on", async () => {
  await using node = testNode();
  const agent = await node.startAgent([], { env: { NOTIFY_SOCKET: join(node.dir, "absent"), WATCHDOG_USEC: "30000" } });
  const { code, stderr } = await agent.stop();
  expect([code, stderr.match(/Cannot notify systemd.*ENOENT/g)?.length]).toEqual([0, 1]);
});

testWith("systemd-analyze")(
  "systemd-analyze finds no fault in the unit, nor in the kubelet's with the drop-in",
  async () => {
    await using node = testNode();
    const example = (name: string) =>
      readFileSync(join(ROOT, "examples", name), "utf8").replace("/usr/local/bin/podwright", podwright.join(" "));
    node.write("kubelet.service.d/20-podwright.conf", example("20-podwright.conf"));
    const units = [
      node.write("podwright.service", example("podwright.service")),
      node.write("kubelet.service", "[Service]\nExecStart=/absent/kubelet\n"),
    ];
    const { code, stderr } = await new TestProcess(["systemd-analyze", "verify", ...units]).result;
    expect([code, stderr.split("\n").filter((line) => /(podwright|kubelet)\.service/.test(line))]).toEqual([0, []]);
  },
);
