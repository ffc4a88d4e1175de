import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { claim } from "../support/claims";
import { BUSYBOX } from "../support/engine";
import { testNode } from "../support/node";
import { configMap, IDLE, idle, manifestText, oneShot, pod, shell } from "../support/pods";
import { cronJob, job, replicated } from "../support/workloads";

const piped = (content) => ({ stdin: manifestText(content) });
const readinessProbe = { exec: { command: ["true"] }, initialDelaySeconds: 0, periodSeconds: 1 };
const web = (version, { script = IDLE, replicas = 2, ...more } = {}) =>
  replicated(
    "Deployment",
    "web",
    { replicas },
    { containers: [shell("main", script, { env: [{ name: "VERSION", value: version }], readinessProbe, ...more })] },
  );
const uidsOf = async (node) =>
  JSON.parse((await node.cli(["status", "-o", "json"])).stdout).items.map(({ metadata }) => metadata.uid);

/** A pod's spec whose every run adds a line to a file. */
function counted(node, script = "true") {
  const volumeMounts = [{ name: "log", mountPath: "/log" }];
  return {
    spec: {
      containers: [shell("main", `echo ran >>/log/runs; ${script}`, { volumeMounts })],
      volumes: [{ name: "log", hostPath: { path: node.dir } }],
    },
    runs: () => readFileSync(join(node.dir, "runs"), "utf8").trim().split("\n").length,
  };
}

test.concurrent("with no agent, sync rolls an edit out, stalls on a bad one, and takes it back", async () => {
  await using node = testNode();
  const sync = (content, ...args) => node.cli(["sync", "-", ...args], piped(content));
  expect((await sync(web("1"))).stdout).toBe(
    "deployment/web created\npod/web-0 created\npod/web-1 created\npod/web-0 ready\npod/web-1 ready\ndeployment/web ready\n",
  );
  expect((await sync(web("2"), "--dry-run")).stdout).toMatch(/web would be updated: .*rolling update with 1 extra pod/);
  const rolled = await sync(web("2"), "-o", "json");
  expect(rolled.stderr).toContain("deployment/web: 1 of 2 up to date");
  const { kind, items } = JSON.parse(rolled.stdout);
  expect([kind, ...items.map(({ metadata }) => metadata.name)]).toEqual(["PodList", "web-0", "web-1"]);
  const good = await uidsOf(node);
  expect(good).toEqual(items.map(({ metadata }) => metadata.uid));

  const crashing = web("3", { script: "echo no database; exit 7" });
  const stalled = await sync(crashing);
  expect(stalled.code).toBe(1);
  expect(stalled.stderr).toMatch(/web has stalled: pod web-2: .*code 7[\s\S]* no database\n {2}2 old pods still serve/);
  expect((await node.cli(["status"])).stderr).toContain("deployment/web has stalled");
  expect((await sync(crashing, "--dry-run")).stdout).toContain("pod/web-0 is still to be replaced");

  const absent = await sync(web("4", { image: "localhost/absent:1", imagePullPolicy: "Never" }));
  expect(absent).toMatchObject({ code: 1, stderr: expect.stringMatching(/ErrImageNeverPull[\s\S]*2 old pods still/) });
  const huge = await sync(web("5", { resources: { requests: { memory: "100Ti" } } }));
  expect(huge).toMatchObject({ code: 1, stderr: expect.stringMatching(/OutOfmemory[\s\S]*2 old pods still/) });

  expect(await sync(web("2"))).toMatchObject({ code: 0, stdout: expect.stringContaining("pod/web-0 unchanged") });
  expect(await uidsOf(node)).toEqual(good);
  expect((await node.cli(["status", "deploy/web"])).stdout).toMatch(/Available[\s\S]*Last failure:[\s\S]*web-1 +1\/1/);
  expect(JSON.parse((await node.cli(["status", "deploy/web", "-o", "json"])).stdout).kind).toBe("Pod");
});

test.concurrent("a rollout's sync ends when a later one supersedes it, and restart replaces what it names", async () => {
  await using node = testNode();
  await node.startAgent();
  await node.cli(["sync", "-"], piped([web("1"), pod("solo")]));
  const [solo, first, second] = await uidsOf(node);
  const waiting = node.spawn(["sync", "-"], piped(web("2", { readinessProbe: { exec: { command: ["false"] } } })));
  await waiting.waitFor(/web-2: Started container/);
  expect((await node.cli(["sync", "-"], piped(web("1")))).code).toBe(0);
  expect((await waiting.result).stderr).toContain("error: deployment/web was replaced or deleted by a later change");

  const restarted = await node.cli(["restart", "web-1", "solo"]);
  expect(restarted).toMatchObject({ code: 0, stdout: expect.stringMatching(/deployment\/web ready\npod\/solo ready/) });
  expect((await uidsOf(node)).map((uid) => [solo, first, second].includes(uid))).toEqual([false, true, false]);
  expect((await node.cli(["sync", "-"], piped(pod("solo")))).stdout).toBe("pod/solo unchanged\npod/solo ready\n");
  expect(await node.cli(["restart", "deploy/wbe"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Did you mean deployment/web?"),
  });
});

test.concurrent("a Job that has ended is not run again, and sync says so; restart runs it", async () => {
  await using node = testNode();
  const { spec, runs } = counted(node);
  // The nodes of the other tests run a `web` on this engine, which sync would warn of.
  const site = { ...web("1", { replicas: 1 }), metadata: { name: "site" } };
  const mixed = [job("backup", { completions: 2 }, spec), oneShot("once", "true"), site];
  const sync = () => node.cli(["sync", "--wait", "completed", "-"], piped(mixed));
  const first = await sync();
  expect(first).toMatchObject({ code: 0, stdout: expect.stringMatching(/job\/backup completed\n[\s\S]*site ready/) });
  expect(first.stderr).not.toContain("warning");
  const again = await sync();
  expect(again).toMatchObject({ code: 0, stdout: expect.stringContaining("job/backup not run again") });
  for (const name of ["job/backup", "pod/once"])
    expect(again.stderr).toMatch(RegExp(`${name} was not run again: it ended at 20.* podwright restart ${name}\n`));
  expect(runs()).toBe(2);
  expect((await node.cli(["restart", "--wait", "completed", "job/backup"])).stdout).toEndWith("job/backup completed\n");
  expect(runs()).toBe(4);

  const running = await node.cli(["sync", "-"], piped(job("slow", { completions: 3 }, { containers: [idle()] })));
  expect(running).toMatchObject({ code: 0, stdout: expect.stringContaining("job/slow is still running") });
  expect(running.stderr).toContain("2 more pods to run in turn, which needs an agent");
  const bad = job("bad", { backoffLimit: 0 }, { containers: [shell("main", "echo disk full; exit 2")] });
  const failed = await node.cli(["sync", "--wait", "completed", "-"], piped(bad));
  expect(failed).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/disk full\nerror: job\/bad failed: .*limit/),
  });
  expect((await node.cli(["status"])).stderr).toContain("job/bad has failed");
});

test.concurrent("each try of a Job has a new emptyDir and its own log, and podFailurePolicy reads its exit code", async () => {
  await using node = testNode();
  // The first try exits with 1 and the second with 42. One that found the first's file would succeed.
  const script = "[ -e /scratch/half ] && exit 0; touch /scratch/half; mkdir -v /data/tried && exit 1; exit 42";
  const volumeMounts = ["scratch", "data"].map((name) => ({ name, mountPath: `/${name}` }));
  const volumes = [{ name: "scratch" }, { name: "data", persistentVolumeClaim: { claimName: "data" } }];
  const rules = [{ action: "FailJob", onExitCodes: { operator: "In", values: [42] } }];
  const containers = [shell("main", script, { volumeMounts })];
  const manifests = [claim("data"), job("export", { podFailurePolicy: { rules } }, { containers, volumes })];
  expect(await node.cli(["sync", "--wait", "completed", "-"], piped(manifests))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("job/export failed: pod export-0 ended with code 42"),
  });
  for (const flags of [["--try", "1"], ["--previous"]])
    expect((await node.cli(["logs", "job/export", ...flags])).stdout).toContain("created directory");
  expect((await node.cli(["logs", "job/export", "--try", "2"])).stdout).toContain("File exists");
  expect((await node.cli(["status", "export-0"])).stdout).toMatch(/Earlier tries.*\n.*main exited with code 1\n/);
  expect((await node.cli(["sync", "--delete", "job/export"])).code).toBe(0);
  expect(await node.containers()).toEqual([]);
});

test.concurrent("generateName runs anew at each sync, and a CronJob runs when it is restarted", async () => {
  await using node = testNode();
  const { spec, runs } = counted(node, "hostname");
  const generated = piped({ ...job("", {}, spec), metadata: { generateName: "task-" } });
  for (const _ of [1, 2]) expect((await node.cli(["sync", "--wait", "completed", "-"], generated)).code).toBe(0);
  expect(runs()).toBe(2);
  expect((await node.cli(["sync", "--delete", "-"], generated)).stderr).toContain("--delete job/NAME");

  const nightly = await node.cli(["sync", "-"], piped(cronJob("nightly", { schedule: "0 3 * * *" }, {}, spec)));
  expect(nightly.stdout).toMatch(/cronjob\/nightly scheduled: next at \S+T03:00:00Z/);
  expect(nightly.stderr).toContain("schedules need an agent");
  expect((await node.cli(["logs", "cj/nightly"])).stderr).toContain("cronjob/nightly has no pod now");
  for (const _ of [1, 2]) expect((await node.cli(["restart", "--wait", "completed", "nightly"])).code).toBe(0);
  expect((await node.cli(["logs", "cronjob/nightly"])).stdout).toBe("nightly-run2-0\n");
  expect((await node.cli(["logs", "job/nightly-run1"])).stdout).toBe("nightly-run1-0\n");
  expect((await node.cli(["status", "cj/nightly"])).stdout).toMatch(/Runs:\n.*\n +nightly-run1 +Complete/);
  const table = (await node.cli(["status", "--workloads", "-A"])).stdout;
  expect(table).toMatch(/default +cronjob\/nightly +Scheduled .* ago +in \d/);
  expect(table.match(/job\/task-\w{5} +Complete +1\/1/g)).toHaveLength(2);
  expect(JSON.parse((await node.cli(["status", "--workloads", "nightly", "-o", "json"])).stdout)).toMatchObject({
    items: [{ kind: "CronJob", name: "nightly", condition: "Scheduled" }],
  });
});

test.concurrent("a retagged image or an edited ConfigMap makes pods stale, and restart --stale takes just those", async () => {
  await using node = testNode();
  const repo = `localhost/${node.name}`;
  await node.engine.getImage(BUSYBOX).tag({ repo, tag: "1" });
  const settings = (colour) => configMap("settings", { colour });
  const app = web("1", { replicas: 1, envFrom: [{ configMapRef: { name: "settings" } }] });
  const built = pod("built", { containers: [idle("main", { image: `${repo}:1` })] });
  const first = await node.cli(["sync", "-"], piped([settings("red"), app, built, pod("plain")]));
  expect(first).toMatchObject({ code: 0, stderr: expect.not.stringContaining("stale") });
  const before = await uidsOf(node);
  try {
    const edited = await node.cli(["sync", "-"], piped(settings("blue")));
    expect(edited.stderr).toMatch(/web-0 is stale: ConfigMap settings has changed.*podwright restart --stale/);
    const source = await node.engine.createContainer({ Image: BUSYBOX, Cmd: ["true"] });
    await source.commit({ repo, tag: "1" }).finally(() => source.remove());
    expect((await node.cli(["status"])).stderr).toContain(`built is stale: ${repo}:1 now names another image`);

    await node.startAgent();
    expect((await node.cli(["restart", "--stale"])).code).toBe(0);
    expect((await uidsOf(node)).map((uid) => before.includes(uid))).toEqual([false, true, false]);
    expect((await node.cli(["exec", "web-0", "--", "sh", "-c", "echo $colour"])).stdout).toBe("blue\n");
    expect(await node.cli(["restart", "--stale"])).toMatchObject({ code: 0, stdout: "" });
  } finally {
    await node.cli(["sync", "--delete", "pod/built"]);
    await node.engine.getImage(`${repo}:1`).remove({ force: true });
  }
});
