import { afterAll, beforeAll, expect, test } from "bun:test";
import { existsSync, statSync } from "node:fs";
import { isReady } from "../../core/model/pod";
import { type TestNode, testNode } from "../support/node";
import { IDLE, pod, shell } from "../support/pods";
import type { TestProcess } from "../support/process";

const TIMEOUT_MS = 60_000;

let node: TestNode;
let agent: TestProcess;
const text = async (path: string) => (await node.request(path)).text();
const json = async (path: string) => JSON.parse(await text(path));

beforeAll(async () => {
  node = testNode();
  const readinessProbe = { exec: { command: ["true"] }, initialDelaySeconds: 0 };
  node.write("pods.yaml", [
    pod("web", { containers: [shell("main", `seq 3; ${IDLE}`, { readinessProbe })] }),
    pod("stuck", { containers: [shell("main", IDLE, { image: "localhost/absent:1", imagePullPolicy: "Never" })] }),
  ]);
  agent = await node.startAgent();
  await node.waitForPod("web", ({ status }) => isReady(status));
}, TIMEOUT_MS);
afterAll(() => node.dispose(), TIMEOUT_MS);

test("the socket is for its owner only", () => {
  expect(statSync(node.socket).mode & 0o777).toBe(0o600);
});

test.each([
  ["/healthz", 200, "ok"],
  ["/containerLogs/default/web/main?tailLines=2&limitBytes=3", 200, /^2\n3$/],
  ["/containerLogs/default/web/main?tailLines=x", 400, "tailLines"],
  ["/containerLogs/default/web/main?sinceSeconds=0", 422, "sinceSeconds"],
  ["/containerLogs/default/web/main?previous=true", 400, "no previous run"],
  ["/containerLogs/default/stuck/main", 400, "waiting to start"],
  ["/containerLogs/default/web/other", 404, "other"],
  ["/containerLogs/other/web/main", 404, "web"],
  ["/exec/default/web/main?command=true&output=1", 400, "Upgrade"],
  ["/portForward/default/other", 404, "other"],
])("%s is %d", async (path, status, body) => {
  const response = await node.request(path);
  expect(response.status).toBe(status);
  expect(await response.text()).toMatch(body);
});

test("/pods has every pod, /runningpods/ only what runs", async () => {
  expect((await json("/pods")).items).toMatchObject([{ metadata: { name: "stuck" } }, { metadata: { name: "web" } }]);
  const running = (await json("/runningpods/")).items.filter(
    ({ spec }: { spec: { containers: object[] } }) => spec.containers.length > 0,
  );
  expect(running).toMatchObject([{ metadata: { name: "web" }, spec: { containers: [{ name: "main" }] } }]);
});

test(
  "stats and metrics have real figures",
  async () => {
    const [summary, resource, metrics] = await Promise.all([
      json("/stats/summary"),
      text("/metrics/resource"),
      text("/metrics"),
    ]);
    const web = summary.pods.find(({ podRef }: { podRef: { name: string } }) => podRef.name === "web");
    expect(summary.node.nodeName).toBe(node.name);
    expect(web.containers[0].cpu.usageCoreNanoSeconds).toBeGreaterThan(0);
    expect(web.containers[0].cpu.usageNanoCores).toBeGreaterThanOrEqual(0);
    expect(web.memory.workingSetBytes).toBeGreaterThan(0);
    expect(web.network.name).toBe("eth0");
    expect(resource).toMatch(
      /^container_memory_working_set_bytes{container="main",namespace="default",pod="web"} [1-9]/m,
    );
    expect(metrics).toMatch(/^kubelet_pod_start_duration_seconds_count 1$/m);
    expect(metrics).toMatch(/^kubelet_pod_worker_duration_seconds_count\S+ [1-9]/m);
    expect(metrics).toMatch(/^kubelet_pleg_relist_duration_seconds_count [1-9]/m);
    expect(metrics).toMatch(/^prober_probe_total{probe_type="Readiness",result="successful"} [1-9]/m);
  },
  TIMEOUT_MS,
);

test("commands reach the agent whatever the proxy variables say", async () => {
  const proxy = "http://127.0.0.1:1";
  const env = { HTTP_PROXY: proxy, http_proxy: proxy, NO_PROXY: "", no_proxy: "", NODE_USE_ENV_PROXY: "1" };
  expect(await node.cli(["logs", "web"], { env })).toMatchObject({ code: 0, stdout: "1\n2\n3\n" });
});

test(
  "SIGTERM ends the agent although a log is being followed",
  async () => {
    const follower = node.spawn(["logs", "web", "-f"]);
    await follower.waitFor(/3\n/);
    expect((await agent.stop()).code).toBe(0);
    expect((await follower.result).code).toBe(1);
    expect(existsSync(node.socket)).toBe(false);
  },
  TIMEOUT_MS,
);
