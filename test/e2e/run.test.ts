import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isReady } from "../../core/model/pod";
import { BUSYBOX, docker } from "../support/engine";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { IDLE, idle, manifestText, oneShot, pod, shell, webServer } from "../support/pods";

const first = ({ status }) => status.containerStatuses[0];
const containerOf = (shown) => docker.getContainer(first(shown).containerID.replace("docker://", ""));

// The steps build on each other, as a user's day would.
describe("an agent on a folder", () => {
  const node = testNode();
  const state = {};
  beforeAll(async () => {
    // Even with our labels' names, it is not ours.
    const Labels = { "io.podwright.owner": "someone-else", "io.podwright.pod.name": "web" };
    state.stranger = await docker.createContainer({ Image: BUSYBOX, Cmd: ["sh", "-c", IDLE], Labels });
    await state.stranger.start();
    state.strangerState = (await state.stranger.inspect()).State;
    state.agent = await node.startAgent();
  });
  afterAll(async () => {
    await state.stranger.remove({ force: true });
    await node.dispose();
  });

  test("runs a file that is dropped in, its containers sharing network, IPC and hostname", async () => {
    const report = 'echo "$(hostname) $(readlink /proc/self/ns/ipc) $PWD $GREETING"';
    const client = shell(
      "client",
      `until wget -qO- 127.0.0.1:8080; do sleep 0.1; done 2>/dev/null; ${report}; ${IDLE}`,
      {
        workingDir: "/www",
        env: [{ name: "GREETING", value: "hi there" }],
      },
    );
    node.write("web.yaml", pod("web", { containers: [webServer(), client] }));
    node.write("others.yaml", [oneShot("job", "echo done"), pod("crasher", { containers: [shell("main", "exit 1")] })]);
    await node.waitForPod("web", ({ status }) => isReady(status));
    const ipc = (await node.cli(["exec", "web", "-c", "web", "--", "readlink", "/proc/self/ns/ipc"])).stdout.trim();
    const log = () =>
      node.cli(["logs", "web", "-c", "client"]).then(({ stdout }) => stdout.includes("hi there") && stdout);
    expect(await eventually(log)).toBe(`hello\nweb ${ipc} /www hi there\n`);
    expect(state.agent.stderr()).toMatch(/^\S+Z INFO default\/web Started: Started container web$/m);
    expect(state.agent.stdout()).toBe("");
  });

  test("serves its socket to its owner only, and keeps a second agent out", async () => {
    expect(statSync(node.socket).mode & 0o777).toBe(0o600);
    expect(await node.cli(["run"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("another agent is running"),
    });
    expect((await (await node.request("/pods")).json()).items).toHaveLength(3);
  });

  test("brings a killed container back", async () => {
    await containerOf(await node.pod("web")).kill();
    const web = await node.waitForPod("web", (shown) => first(shown).restartCount === 1 && first(shown).ready);
    expect(first(web).lastState.terminated).toMatchObject({ exitCode: 137, reason: "Error" });
  });

  test("changes no container, count or back-off across kill -9, a prune and a broken file", async () => {
    await node.waitForPod("job", ({ status }) => status.phase === "Succeeded");
    const nextAttempt = async () => {
      const { pods } = await (await node.request("/podwright/v1/snapshot")).json();
      return pods.find((view) => view.pod.metadata.name === "crasher").retryAt.main;
    };
    const retryAt = await eventually(async () => (await nextAttempt()) > Date.now() + 8000 && nextAttempt(), {
      timeoutMs: 40_000,
    });
    const statuses = async () => (await (await node.request("/pods")).json()).items.map(({ status }) => status);
    const before = await statuses();
    await state.agent.stop("SIGKILL");
    const owner = (await node.containers())[0].Labels["io.podwright.owner"];
    await docker.pruneContainers({ filters: { label: [`io.podwright.owner=${owner}`] } });
    node.write("web.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n  - nmae: web\n");
    state.agent = await node.startAgent(["--log-format", "json"]);
    const table = await node.cli(["status"]);
    expect(await statuses()).toEqual(before);
    expect(await nextAttempt()).toBe(retryAt);
    expect(table.stdout + table.stderr).toMatch(/web\.yaml:6: spec\.containers\[0\]\.nmae.*"name"/);
    const lines = state.agent
      .stderr()
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(lines).toContainEqual(expect.objectContaining({ level: "warn", reason: "ManifestError" }));
  });

  test("ends on SIGTERM and leaves the pods running", async () => {
    const before = await node.pod("web");
    expect((await state.agent.stop("SIGTERM")).code).toBe(0);
    expect((await node.pod("web")).status).toEqual(before.status);
    state.agent = await node.startAgent();
  });

  test("removes the pods of removed files, leaves nothing behind, and never touched the stranger", async () => {
    expect((await node.containers()).filter(({ Labels }) => Labels["io.podwright.pod.name"] === "job")).toEqual([]);
    node.remove("web.yaml");
    node.remove("others.yaml");
    await eventually(async () => (await (await node.request("/pods")).json()).items.length === 0);
    expect(await node.containers()).toEqual([]);
    expect(readdirSync(join(node.stateDir, "pods"))).toEqual([]);
    expect((await state.stranger.inspect()).State).toEqual(state.strangerState);
  });
});

test.concurrent("a URL is followed with its header, and deletes nothing when it fails", async () => {
  await using node = testNode();
  let reply = () => new Response(manifestText(pod("remote")));
  using server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    fetch: (request) => (request.headers.get("x-token") === "hush" ? reply() : new Response("", { status: 401 })),
  });
  const args = [
    "--manifest-url",
    `${server.url}pods?key=hush`,
    "--manifest-url-header",
    "X-Token: hush",
    "--http-check-frequency",
    "1s",
  ];
  const env = { HTTP_PROXY: "http://127.0.0.1:1", http_proxy: "http://127.0.0.1:1" };
  let agent = await node.startAgent(args, { env });
  const before = await node.waitForPod("remote", ({ status }) => isReady(status));
  expect(before.metadata.annotations["kubernetes.io/config.source"]).toBe("http");

  reply = () => new Response("", { status: 503 });
  await agent.stop();
  agent = await node.startAgent(args, { env });
  await agent.waitFor(/answered 503/);
  expect((await node.pod("remote")).status).toEqual(before.status);

  reply = () => new Response(manifestText(pod("next")));
  await eventually(async () => (await node.cli(["status"])).stdout.match(/^\w+/gm).join() === "NAME,next");
  expect(agent.log() + (await node.cli(["status", "--node"])).stdout).not.toContain("hush");
});

test.concurrent("a hostPort reaches the pod, and an edit of it hands the port over", async () => {
  await using node = testNode();
  const free = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const hostPort = free.port;
  free.stop();
  const serving = (word) =>
    pod("web", {
      containers: [
        shell("web", `echo ${word} >/www/index.html; httpd -p 80 -h /www; ${IDLE}`, {
          ports: [{ containerPort: 80, hostPort, hostIP: "127.0.0.1" }],
        }),
      ],
    });
  const file = node.write("web.yaml", serving("one"));
  await node.startAgent();
  const answers = (word) =>
    eventually(async () => (await (await fetch(`http://127.0.0.1:${hostPort}`)).text()) === `${word}\n`);
  await answers("one");
  writeFileSync(file, manifestText(serving("two")));
  await answers("two");
  expect((await node.cli(["status", "--events"])).stdout).not.toContain("Warning");
});

test.concurrent("--pause-image replaces the sandbox's image", async () => {
  await using node = testNode();
  const source = await docker.createContainer({ Image: BUSYBOX, Cmd: ["sh", "-c", IDLE] });
  await source.commit({ repo: `localhost/${node.name}`, tag: "pause" });
  await source.remove();
  try {
    const args = ["sync", "-", "--pause-image", `localhost/${node.name}:pause`];
    expect((await node.cli(args, { stdin: manifestText(pod("web", { containers: [idle()] })) })).code).toBe(0);
    expect((await node.containers()).map(({ Image }) => Image).sort()).toEqual(
      [(await docker.getImage(BUSYBOX).inspect()).Id, `localhost/${node.name}:pause`].sort(),
    );
  } finally {
    await node.cli(["sync", "--delete", "pod/web"]);
    await docker.getImage(`localhost/${node.name}:pause`).remove();
  }
});
