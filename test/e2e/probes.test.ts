import { afterAll, beforeAll, expect, test } from "bun:test";
import { createServer as createHttpsServer } from "node:https";
import { nodeFacts } from "../../core/host/node-facts";
import { isReady, type Probe } from "../../core/model/pod";
import { eventually } from "../support/eventually";
import { type ShownPod, testNode } from "../support/node";
import { IDLE, idle, pod, shell, webServer } from "../support/pods";
import { healthServer, listen, untrustedCertificate } from "../support/probe-servers";
import type { TestProcess } from "../support/process";

const TIMEOUT_MS = 40_000;
// Generous timeouts, so that a busy machine fails no probe that should pass.
const quick = (probe: Probe): Probe => ({ initialDelaySeconds: 0, periodSeconds: 1, timeoutSeconds: 10, ...probe });
// Nothing listens there: a probe that obeyed these would fail.
const PROXIES = { HTTP_PROXY: "http://127.0.0.1:1", HTTPS_PROXY: "http://127.0.0.1:1", NO_PROXY: "localhost" };

const node = testNode();
const health = { db: 1 };
// A gRPC probe has no `host`: it goes to the pod's address, which here is the node's.
const grpcServer = await listen(healthServer(health), nodeFacts(node.name, node.dir).ip);
const httpsServer = await listen(
  createHttpsServer(untrustedCertificate(), (_request, response) => response.end("secure")),
);
let agent: TestProcess;

const ready = (name: string, wanted = true) => node.waitForPod(name, ({ status }) => isReady(status) === wanted);
const readiness = ({ status }: ShownPod) => status.conditions?.find(({ type }) => type === "Ready");

function described(name: string, pattern: RegExp) {
  let last = "";
  const matches = async () => {
    last = (await node.cli(["status", name])).stdout;
    return pattern.test(last) && last;
  };
  return eventually(matches, { what: `the description of ${name} to match ${pattern}`, context: () => last });
}

beforeAll(async () => {
  node.write("pods.yaml", [
    pod("healthy", {
      containers: [
        webServer("web", 8080, {
          ports: [{ name: "http", containerPort: 8080 }],
          env: [{ name: "PAGE", value: "/www/index.html" }],
          startupProbe: quick({ tcpSocket: { port: "http" }, failureThreshold: 30 }),
          livenessProbe: quick({ exec: { command: ["cat", "$(PAGE)"] }, periodSeconds: 5 }),
          readinessProbe: quick({ httpGet: { port: "http", path: "/index.html?from=probe" } }),
        }),
      ],
    }),
    pod("shy", {
      containers: [
        shell("web", `httpd -p 127.0.0.1:8080 -h /www; ${IDLE}`, {
          readinessProbe: quick({ httpGet: { port: 8080 } }),
          livenessProbe: quick({ exec: { command: ["no-such-command"] }, periodSeconds: 5, failureThreshold: 1 }),
        }),
      ],
    }),
    pod("slow", {
      containers: [
        idle("main", {
          readinessProbe: quick({ exec: { command: ["sh", "-c", "sleep 777; true"] }, timeoutSeconds: 1 }),
        }),
      ],
    }),
    pod("dying", {
      containers: [
        idle("main", {
          livenessProbe: quick({ exec: { command: ["sh", "-c", "echo sick; false"] }, failureThreshold: 2 }),
        }),
      ],
    }),
  ]);
  // busybox speaks neither gRPC nor TLS, so these probes reach the test's own servers on the host's network.
  node.write(
    "host.yaml",
    pod("host", {
      hostNetwork: true,
      containers: [
        idle("main", {
          startupProbe: quick({ httpGet: { scheme: "HTTPS", host: "127.0.0.1", port: httpsServer.port } }),
          readinessProbe: quick({ grpc: { port: grpcServer.port, service: "db" }, failureThreshold: 1 }),
        }),
      ],
    }),
  );
  agent = await node.startAgent([], { env: PROXIES });
}, TIMEOUT_MS);

afterAll(async () => {
  await node.dispose();
  grpcServer[Symbol.dispose]();
  httpsServer[Symbol.dispose]();
}, TIMEOUT_MS);

test(
  "tcpSocket, exec and httpGet pass against a real pod",
  async () => {
    await ready("healthy");
    await described(
      "healthy",
      /Startup: .*\n +passed\n +Liveness: .*\n +passed .* ago\n +Readiness: .*\n +passed .* ago/,
    );
  },
  TIMEOUT_MS,
);

test(
  "a failed liveness probe restarts the container, and its output is in a counted event",
  async () => {
    await node.waitForPod("dying", ({ status }) => (status.containerStatuses?.[0]?.restartCount ?? 0) > 0);
    await described("dying", /\(x\d+ over .*Unhealthy .*Liveness probe failed: sick/);
    await described("dying", /main was stopped because its liveness probe failed: sick\./);
  },
  TIMEOUT_MS,
);

test(
  "HTTPS and gRPC decide readiness, and leave no connection open",
  async () => {
    await ready("host");
    health.db = 2;
    await ready("host", false);
    await described("host", /responded with "NOT_SERVING"/);
    await eventually(() => grpcServer.open() + httpsServer.open() === 0);
  },
  TIMEOUT_MS,
);

test(
  "timed-out commands do not pile up",
  async () => {
    await described("slow", /failed .* ago, ([4-9]|\d\d+) in a row[\s\S]*timed out after 1s/);
    const { stdout } = await node.cli(["probe", "slow", "-o", "json", "--timeout", "10", "--", "ps", "-o", "args"]);
    const processes: string[] = JSON.parse(stdout).probes[0].output.split("\n");
    expect(processes).toContain("sleep 3600");
    // Only the one under way.
    expect(processes.filter((line) => line === "sleep 777").length).toBeLessThanOrEqual(1);
  },
  TIMEOUT_MS,
);

test(
  "a command that the image lacks is an error, and restarts nothing",
  async () => {
    const description = await described("shy", /Liveness probe errored .*no-such-command/);
    expect(description).toMatch(/Restarts: +0/);
  },
  TIMEOUT_MS,
);

async function expectProbeCommandToWork() {
  const [good, bad, tried] = await Promise.all([
    node.cli(["probe", "healthy", "-o", "json"], { env: PROXIES }),
    node.cli(["probe", "shy", "--type", "readiness"]),
    node.cli(["probe", "healthy", "--http", "/absent", "--timeout", "10"]),
  ]);
  expect(JSON.parse(good.stdout).probes).toMatchObject([
    { type: "startup", result: "success" },
    { type: "liveness", result: "success", output: "hello" },
    { type: "readiness", result: "success", target: expect.stringMatching(/^GET http:\/\/[\d.]+:8080\/index/) },
  ]);
  expect(bad.stdout).toMatch(/web readiness: failed[\s\S]*connection refused[\s\S]*listens only on 127\.0\.0\.1/);
  expect(tried.stdout).toContain("statuscode: 404");
  expect([good.code, bad.code, tried.code]).toEqual([0, 1, 1]);
}

test("probe explains a failure through the agent", expectProbeCommandToWork, TIMEOUT_MS);

test(
  "probe works with no agent, and kill -9 changes no readiness",
  async () => {
    const before = await Promise.all([ready("healthy"), ready("shy", false)]);
    await agent.stop("SIGKILL");
    await expectProbeCommandToWork();
    expect((await node.cli(["probe", "healthy", "--", "sleep", "888"])).code).not.toBe(0);
    const { stdout: processes } = await node.cli(["probe", "healthy", "--timeout", "10", "--", "ps", "-o", "args"]);
    expect(processes).toContain("sleep 3600");
    expect(processes).not.toContain("sleep 888");

    const watch = node.spawn(["status", "healthy", "shy", "--watch"]);
    await watch.waitFor(/shy/);
    agent = await node.startAgent();
    await described("shy", /Readiness: .*\n +failed/);
    await described("healthy", /Readiness: .*\n +passed/);
    const after = await Promise.all([node.pod("healthy"), node.pod("shy")]);
    expect(after.map(readiness)).toEqual(before.map(readiness));
    const rows = (await watch.stop()).stdout.trim().split("\n").slice(1);
    expect(rows.map((row) => row.split(/ +/, 2).join(" "))).toEqual(["healthy 1/1", "shy 0/1"]);
  },
  TIMEOUT_MS,
);
