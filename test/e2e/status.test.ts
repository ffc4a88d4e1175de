import { afterAll, beforeAll, expect, test } from "bun:test";
import { parse } from "yaml";
import { isFinished, isReady } from "../../core/model/pod";
import { ENGINE_FLAG } from "../support/engine";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { idle, oneShot, pod, shell } from "../support/pods";
import type { TestProcess } from "../support/process";

const TIMEOUT_MS = 40_000;
const node = testNode();
let agent: TestProcess;

const status = (...args: string[]) => node.cli(["status", ...args]);
const web = (more = {}) => pod("web", { containers: [idle("main", more)] }, { labels: { app: "web", public: "yes" } });
const service = {
  apiVersion: "v1",
  kind: "Service",
  metadata: { name: "front" },
  spec: { selector: { app: "web" }, ports: [{ port: 80 }] },
};

function shown(args: string[], pattern: RegExp) {
  let last = "";
  const matches = async () => {
    const { stdout, stderr } = await status(...args);
    last = stdout + stderr;
    return pattern.test(last) && last;
  };
  return eventually(matches, { what: `status ${args.join(" ")} to show ${pattern}`, context: () => last });
}

beforeAll(async () => {
  node.write("web.yaml", [web(), service]);
  node.write(
    "crash.yaml",
    pod("crash", { containers: [shell("main", "printf 'no\\033[2Jdisk' >/dev/termination-log; exit 3")] }),
  );
  node.write("done.yaml", { ...oneShot("done", "true"), metadata: { name: "done", namespace: "jobs" } });
  node.write("broken.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: broken}\nspec: [\n");
  agent = await node.startAgent();
  await node.waitForPod("web", (shownPod) => isReady(shownPod.status));
  await node.waitForPod("done", (shownPod) => isFinished(shownPod.status), { namespace: "jobs" });
}, TIMEOUT_MS);

afterAll(() => node.dispose(), TIMEOUT_MS);

test(
  "the table lists pods, and the manifests that failed to load",
  async () => {
    const { code, stdout, stderr } = await status("-A");
    expect(stdout).toMatch(/^NAMESPACE +NAME +READY +STATUS +RESTARTS +AGE\ndefault +crash /);
    expect(stdout).toMatch(/default +web +1\/1 +Running +0 +\d+s\njobs +done +0\/1 +Completed/);
    expect(stdout).toMatch(/failed to load:\n.*broken\.yaml:\d+/);
    expect([code, stderr]).toEqual([0, ""]);
  },
  TIMEOUT_MS,
);

test(
  "JSON and YAML hold the same objects, and nothing else",
  async () => {
    const [json, yaml] = await Promise.all([status("-l", "app in (web)", "-o", "json"), status("web", "-o", "yaml")]);
    const one = parse(yaml.stdout, { version: "1.1" });
    expect(one).toMatchObject({ kind: "Pod", metadata: { labels: { public: "yes" } } });
    expect(JSON.parse(json.stdout)).toMatchObject({ kind: "PodList", items: [one] });
    expect(json.stderr).toContain("broken.yaml");
  },
  TIMEOUT_MS,
);

test(
  "a description says what is wrong and when the next attempt comes",
  async () => {
    const description = await shown(["crash"], /exited with code 3, saying: no\\x1b\[2Jdisk\. Next attempt in \d+s/);
    expect(description).toMatch(/Status: +CrashLoopBackOff[\s\S]*Conditions:[\s\S]*Events:[\s\S]*Started/);
    expect(description).not.toContain("\x1b");
  },
  TIMEOUT_MS,
);

test(
  "events, services and the node",
  async () => {
    const [events, services, report] = await Promise.all([
      status("--events", "web"),
      status("--services"),
      status("--node"),
    ]);
    expect(events.stdout).toMatch(/Normal +Started +web +main/);
    expect(events.stdout).not.toMatch(/ crash /);
    expect(services.stdout).toMatch(/front +80\/TCP +[\d.]+ \(web\) +<none>/);
    expect(report.stdout).toMatch(
      new RegExp(`${node.name}[\\s\\S]*process ${agent.pid}[\\s\\S]*API (1\\.|v1)[\\s\\S]*manifests`),
    );
  },
  TIMEOUT_MS,
);

test(
  "mistakes are named",
  async () => {
    const [name, selector] = await Promise.all([status("wbe"), status("-l", "a=b=c")]);
    expect(name).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("Did you mean web?") });
    expect(selector).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("selector") });
  },
  TIMEOUT_MS,
);

test(
  "an edit that cannot start is shown beside the pod that still runs",
  async () => {
    node.write("web.yaml", [web({ image: "localhost/absent:1", imagePullPolicy: "Never" }), service]);
    expect(await shown(["web"], /Waiting edit:\n.*\n.*localhost\/absent:1/)).toMatch(/Status: +Running/);
    await shown([], /an edit of web is waiting/);
  },
  TIMEOUT_MS,
);

test(
  "a watch into a pipe prints the rows that change, and outlives the agent",
  async () => {
    const watch = node.spawn(["status", "-n", "jobs", "--watch"]);
    await watch.waitFor(/done .*Completed/);
    // A removal is held while a file that broke just before it is there.
    node.remove("broken.yaml");
    node.remove("done.yaml");
    await watch.waitFor(/done .*Deleted/);
    await agent.stop();
    await watch.waitFor(/no agent is running/);
    const { code, stdout } = await watch.stop("SIGINT");
    expect(
      stdout
        .trim()
        .split("\n")
        .map((row) => row.split(/ +/)[2]),
    ).toEqual(["STATUS", "Completed", "Deleted"]);
    expect(code).toBe(0);
  },
  TIMEOUT_MS,
);

test(
  "with no agent it says so, and with no engine it shows the pods as last seen",
  async () => {
    await agent.stop();
    const alone = await status();
    const blind = await status(ENGINE_FLAG, `unix://${node.dir}/absent.sock`);
    for (const { stdout } of [alone, blind]) expect(stdout).toMatch(/web +1\/1 +Running/);
    expect(alone).toMatchObject({ code: 0, stderr: expect.stringContaining("no agent is running") });
    expect(blind).toMatchObject({ code: 3, stderr: expect.stringContaining("last seen") });
  },
  TIMEOUT_MS,
);
