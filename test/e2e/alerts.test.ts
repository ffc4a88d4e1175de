import { expect } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { freePort } from "../../scripts/lab/control-plane";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { run } from "../../scripts/tool";
import { BUSYBOX, docker } from "../support/engine";
import { eventually, eventuallyPasses } from "../support/eventually";
import { frontDoorNode } from "../support/front-door";
import { ingress } from "../support/ingress";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { otherHost } from "../support/other-host";
import { IDLE, idle, pod, secret, shell } from "../support/pods";
import { ALERT_RULES, startPrometheus, unpackPrometheus } from "../support/prometheus";
import { service } from "../support/services";
import { openStore } from "../support/store";
import { cronJob, job, replicated } from "../support/workloads";

const DAY = 24 * 60 * MINUTE;
const MEBIBYTE = 2 ** 20;
const PASSWORD = "s3cret-in-a-variable";

/** A Deployment that serves a metric of its own, with its version as the value. */
function shop(
  version: number,
  script = `echo "shop_version ${version}" >/www/metrics; httpd -p 8080 -h /www; ${IDLE}`,
) {
  const readinessProbe = { tcpSocket: { port: 8080 }, initialDelaySeconds: 0, periodSeconds: 1 };
  const main = shell("main", script, { readinessProbe, env: [{ name: "PASSWORD", value: PASSWORD }] });
  const deployment = replicated("Deployment", "shop", {}, { containers: [main] });
  const annotations = { "prometheus.io/scrape": "true", "prometheus.io/port": "8080" };
  Object.assign(deployment.spec.template.metadata, { annotations });
  return deployment;
}

function site(certificateDays: number, serviceSpec = {}) {
  const hosts = ["shop.test"];
  const notAfter = Date.now() + certificateDays * DAY;
  const { cert, key } = new TestAuthority().issue("shop.test", [], { usages: ["server"], hosts, notAfter });
  return [
    service("shop", { ports: [{ port: 80, targetPort: 8080 }], ...serviceSpec }),
    secret("shop-tls", { "tls.crt": cert, "tls.key": key }, "kubernetes.io/tls"),
    ingress("shop", "shop.test", { tls: [{ hosts, secretName: "shop-tls" }] }),
  ];
}

/** Its time of day is twelve hours away, so that the schedule starts no run during a test. */
function nightly(name: string, script: string, container = {}) {
  const spec = { schedule: `0 ${(new Date().getUTCHours() + 12) % 24} * * *`, startingDeadlineSeconds: 60 };
  return cronJob(name, spec, { backoffLimit: 0 }, { containers: [shell("main", script, container)] });
}

/** Leaves a CronJob's stored state as if no agent had run for a day. */
function skipADay(stateDir: string, key: string) {
  const store = openStore(stateDir);
  const { cron } = store.workloadStates().get(key);
  store.putWorkloadStates([[key, { cron: { ...cron, since: Date.now() - DAY } }]]);
  store.close();
}

rootTest(
  "Prometheus and status --check are silent through a healthy deploy, and then name each fault",
  async () => {
    await using node = await frontDoorNode();
    mkdirSync(node.stateDir);
    await run("mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs", node.stateDir);
    const port = freePort();
    const flags = [`--metrics-port=${port}`, "--low-diskspace-threshold-mb=0"];
    const [programs, agent] = await Promise.all([unpackPrometheus(join(node.dir, "debian")), node.startAgent(flags)]);
    // A new pod is never ready at first, and that rule's `for` is what tells it from a broken one.
    await using prometheus = startPrometheus(programs, port, ["PodNotReady"]);
    const patience = { timeoutMs: MINUTE, pollMs: 250, context: () => agent.log() + prometheus.log() };
    const seen = (query: string) =>
      eventually(async () => (await prometheus.query(query)).length > 0, { ...patience, what: query });
    const succeeds = async (result) => expect(await result).toMatchObject({ code: 0 });
    // The engine's disk is the machine's own, and may really be nearly full.
    const firing = 'ALERTS{alertstate="firing", disk!~"images|containers"}';
    const faults = async () => {
      const { code, stdout } = await node.cli(["status", "--check"]);
      const lines = stdout.split("\n").filter(Boolean);
      expect(code).toBe(lines.length > 0 ? 1 : 0);
      return lines.filter((line) => !line.includes("the disk of") || line.includes(node.stateDir));
    };

    await succeeds(node.sync([shop(1), ...site(90), nightly("backup", "true"), nightly("report", "true")]));
    await seen('shop_version{namespace="default", pod=~"shop-.*"} == 1');
    await seen('podwright_route_state{state="Ready"} == 1 and on () podwright_certificate_ready == 1');
    await eventuallyPasses(async () => expect(await prometheus.query(firing)).toEqual([]), patience);
    const healthySince = Date.now();
    await Promise.all([
      succeeds(node.sync([shop(2)])),
      succeeds(node.cli(["restart", "--wait", "completed", "cronjob/backup"])),
    ]);
    await seen('kube_cronjob_status_last_successful_time{job="kube-state-metrics", cronjob="backup"}');
    await seen(`kubelet_node_name{job="kubelet", node="${node.name}"}`);
    // A scrape that times out on a busy machine is no fault of the deploy.
    const fired = `max_over_time(${firing.replace("}", ', alertname!="AgentDown"}')}[${Date.now() - healthySince}ms])`;
    expect(await prometheus.query(fired)).toEqual([]);
    expect(await faults()).toEqual([]);

    expect(await node.cli(["status", "--check", "-n", "shpo"])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("namespace/shpo: has nothing in it"),
    });

    for (const [mistake, state, problem] of [
      [
        { ports: [{ port: 80, targetPort: 8008 }] },
        "NotListening",
        "leads to port 8008, on which no ready pod listens",
      ],
      [{ selector: { app: "shpo" } }, "NoReadyPods", "has no ready pod"],
    ]) {
      expect(await node.sync(site(90, mistake))).toMatchObject({
        stdout: expect.not.stringContaining("serves"),
        stderr: expect.stringContaining(problem),
      });
      expect(await faults()).toEqual([expect.stringContaining(`is down: Service shop:80 ${problem}`)]);
      expect((await node.cli(["status", "--apps"])).stdout).toContain("Degraded");
      await seen(`ALERTS{alertstate="firing", alertname="RouteDown", state="${state}"}`);
    }
    expect((await node.sync(site(90))).stdout).toContain("ingress/shop serves https://shop.test/");

    await agent.stop("SIGKILL");
    await seen('ALERTS{alertstate="firing", alertname="AgentDown"}');
    expect(await faults()).toEqual([expect.stringContaining("node: Agent: none runs")]);
    skipADay(node.stateDir, "CronJob/default/report");
    await node.startAgent(flags);
    node.write("broken.yaml", "kind: Pod\n  metadata: [");
    const mailer = replicated("Deployment", "mailer", {}, { containers: [shell("main", "exit 1")] });
    const typo = { image: "localhost/typo:1", imagePullPolicy: "Never" };
    node.write("typo.yaml", [nightly("dump", "true", typo), job("migrate", {}, { containers: [idle("main", typo)] })]);
    await node.waitForPod("migrate-0", () => true, patience);
    await node.cli(["restart", "cronjob/dump"]);
    // This sync would go on waiting for the broken pods, so only its effect is awaited.
    void node.sync([shop(3, "exit 1"), mailer, ...site(3), nightly("backup", "exit 1")]);
    await node.waitForPod("mailer-0", () => true, patience);
    await node.cli(["restart", "--wait", "completed", "cronjob/backup"]);
    writeFileSync(join(node.stateDir, "filler"), Buffer.alloc(58 * MEBIBYTE));
    for (const labels of [
      'alertname="PodCrashLooping", pod="mailer-0"',
      'alertname="RolloutStalled", workload="shop"',
      'alertname="CronJobFailed", cronjob="backup"',
      'alertname="JobCannotStart", kind="CronJob", workload="dump"',
      'alertname="JobCannotStart", kind="Job", workload="migrate"',
      'alertname="CronJobMissed", cronjob="report"',
      'alertname="DiskNearlyFull", disk="state"',
      'alertname="CertificateExpiring", host="shop.test"',
      'alertname="ManifestBroken", source=~".*/broken.yaml"',
    ])
      await seen(`ALERTS{alertstate="firing", ${labels}}`);
    await seen('kube_deployment_status_condition{deployment="shop", condition="Progressing", status="false"} == 1');
    await seen('kube_job_failed{job_name="backup-run2", condition="true"} == 1');

    await eventuallyPasses(async () => {
      const text = (await faults()).join("\n");
      for (const line of [
        /^pod\/mailer-0: .*(CrashLoopBackOff|keeps crashing)/m,
        /^deployment\/shop: has stalled/m,
        /^cronjob\/backup: failed in its last run/m,
        /^cronjob\/report: has missed the run/m,
        /^node: the disk of .* is nearly full/m,
        /^ingress\/shop: .*its certificate ends in/m,
        /^manifest: .*broken\.yaml/m,
      ])
        expect(text).toMatch(line);
    }, patience);
    const metrics = await (await node.request("/metrics")).text();
    expect(metrics).toMatch(/^kube_deployment_status_replicas_available\{.*deployment="mailer"\} /m);
    expect(metrics).toMatch(/^podwright_cronjob_last_run_failed\{.*cronjob="backup"\} 1$/m);
    expect(metrics).not.toContain(PASSWORD);
    expect(await run(programs.promtool, "check", "rules", ALERT_RULES)).toContain("SUCCESS");

    await succeeds(node.cli(["sync", "--delete", "deployment/mailer"]));
    await seen('absent(ALERTS{alertname="PodCrashLooping", pod="mailer-0"})');
  },
  4 * MINUTE,
);

rootTest(
  "the metrics port answers this machine and its pods with metrics only, and others only by a flag",
  async () => {
    await using node = testNode();
    await using neighbour = await otherHost();
    const port = freePort();
    const bridge = (await docker.getNetwork("bridge").inspect()).IPAM.Config[0].Subnet.replace(/0\/\d+$/, "1");
    const wget = (host: string) => ["wget", "-qO-", `http://${host}:${port}/metrics`];
    const fromNeighbour = async (host: string) => {
      const { stdout, stderr } = await neighbour.run(["busybox", ...wget(host)]);
      return stdout + stderr;
    };
    const agent = await node.startAgent([`--metrics-port=${port}`]);
    node.write("reader.yaml", pod("reader", { containers: [idle()] }));
    await node.waitForPod("reader", ({ status }) => status.phase === "Running");

    expect((await node.cli(["exec", "reader", "--", ...wget(bridge)])).stdout).toContain('pod="reader"');
    const statusOf = async (path: string) => (await fetch(`http://127.0.0.1:${port}${path}`)).status;
    for (const path of ["/metrics", "/metrics/cadvisor", "/discovery"]) expect(await statusOf(path)).toBe(200);
    for (const path of ["/pods", "/configz", "/containerLogs/default/reader/main", "/podwright/v1/snapshot"])
      expect(await statusOf(path)).toBe(404);
    expect(await fromNeighbour(neighbour.nodeAddress)).toContain("Connection refused");
    // Newer engines drop what a neighbour sends to a container's address, but not what it sends to the bridge's own.
    expect(await fromNeighbour(bridge)).toContain("403");
    const stranger = await docker.createContainer({ Image: BUSYBOX, Cmd: wget(bridge), Tty: true });
    try {
      await stranger.start();
      await stranger.wait();
      expect(String(await stranger.logs({ stdout: true }))).toContain("403");
    } finally {
      await stranger.remove({ force: true });
    }

    await using second = testNode();
    const clash = await second.cli(["run", `--metrics-port=${port}`]);
    expect(clash).toMatchObject({ code: 1, stderr: expect.stringContaining("it is in use. Choose another") });

    await agent.stop("SIGKILL");
    await node.startAgent([`--metrics-port=${port}`, `--metrics-address=${neighbour.nodeAddress}`]);
    expect(await fromNeighbour(neighbour.nodeAddress)).toContain('pod="reader"');
  },
);

rootTest("status --check exits with 3 and says why when there is no engine", async () => {
  await using node = testNode();
  const { code, stdout } = await node.cli(["status", "--check", `--docker-host=unix://${node.dir}/none.sock`]);
  expect(code).toBe(3);
  expect(stdout).toMatch(/^node: Agent: none runs.*\nnode: Engine: .*none\.sock.*--host ssh/);
});
