import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { BUSYBOX } from "../support/engine";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { IDLE, idle, manifestText, oneShot, pod, shell } from "../support/pods";

const idsOf = async (node) => (await node.containers()).map(({ Id }) => Id).sort();
const piped = (content) => ({ stdin: manifestText(content) });

test.concurrent("with no agent, sync does the work once, and a later agent adopts it untouched", async () => {
  await using node = testNode();
  const file = node.write("web.yaml", pod("web"));
  expect(await node.cli(["sync", "--dry-run", file])).toMatchObject({
    code: 0,
    stdout: "pod/web would be created: it does not exist yet\n",
  });
  expect(existsSync(node.stateDir)).toBe(false);

  const created = await node.cli(["sync", node.manifestsDir]);
  expect(created).toMatchObject({ code: 0, stdout: "pod/web created\npod/web ready\n" });
  expect(created.stderr).toContain("nothing will restart");
  const ids = await idsOf(node);
  const again = await node.cli(["sync", file, "-o", "json"]);
  expect(again.stderr).toContain("pod/web unchanged");
  expect(JSON.parse(again.stdout)).toMatchObject({
    kind: "PodList",
    items: [{ metadata: { name: "web" }, status: { phase: "Running" } }],
  });

  await node.startAgent();
  expect(await idsOf(node)).toEqual(ids);
  const otherApp = ["sync", "-", "-n", "other", "--app", "other"];
  const handed = await node.cli(otherApp, piped(pod("second")));
  expect(handed).toMatchObject({ code: 0, stdout: "pod/second created\npod/second ready\n" });
  expect(handed.stderr).not.toContain("nothing will restart");
  const pruned = await node.cli([...otherApp, "--prune", "--wait", "completed"], piped(oneShot("job", "true")));
  expect(pruned.stdout).toContain("pod/second deleted");
  expect(await idsOf(node)).toEqual(expect.arrayContaining(ids));
  node.remove("web.yaml");
  await eventually(async () => (await node.containers()).length === 1);
});

test.concurrent("a failed pod is explained with its last log lines, and a bad edit leaves the old pod", async () => {
  await using node = testNode();
  const failed = await node.cli(["sync", "-"], piped(oneShot("job", "seq 100; printf 'no \\033[31mluck\\n'; exit 3")));
  expect(failed.code).toBe(1);
  expect(failed.stderr).toContain("exited with code 3");
  expect(failed.stderr).toContain("    100\n    no \\x1b[31mluck\n");
  expect(failed.stderr).not.toContain("    50\n");

  await node.cli(["sync", "-"], piped(pod("web")));
  const ids = await idsOf(node);
  const edit = pod("web", { containers: [idle("main", { image: "localhost/absent:1", imagePullPolicy: "Never" })] });
  const refused = await node.cli(["sync", "-"], piped(edit));
  expect(refused.code).toBe(1);
  expect(refused.stdout).toContain(
    `pod/web replacing: spec.containers[0].image changed from ${BUSYBOX} to localhost/absent:1`,
  );
  expect(refused.stderr).toMatch(/ErrImageNeverPull[\s\S]*earlier version of web is left/);
  expect(await idsOf(node)).toEqual(ids);
});

test.concurrent("--wait started does not wait for readiness, and --timeout ends the wait for it", async () => {
  await using node = testNode();
  const readinessProbe = { exec: { command: ["false"] }, initialDelaySeconds: 0 };
  const file = node.write("web.yaml", pod("web", { containers: [idle("main", { readinessProbe })] }));
  expect(await node.cli(["sync", file, "--wait", "started"])).toMatchObject({
    code: 0,
    stdout: "pod/web created\npod/web started\n",
  });
  expect(await node.cli(["sync", file, "--timeout", "1s"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("was not ready after 1s"),
  });
});

test.concurrent("a second --delete shortens a stop that another sync has under way", async () => {
  await using node = testNode();
  const stubborn = shell("main", "trap 'echo not yet' TERM; while :; do sleep 3600 & wait $!; done");
  const file = node.write("web.yaml", pod("web", { containers: [stubborn] }));
  await node.cli(["sync", file]);
  const slow = node.cli(["sync", "--delete", "--grace-period", "600", file]);
  await node.waitForPod("web", ({ metadata }) => metadata.deletionGracePeriodSeconds === 600);
  expect((await node.cli(["status"])).stdout).toMatch(/web +0\/1 +Terminating/);
  expect((await node.cli(["sync", "--delete", "--grace-period", "900", "--timeout", "1s", file])).code).toBe(1);
  expect((await node.pod("web")).metadata.deletionGracePeriodSeconds).toBe(600);
  expect(await node.cli(["sync", "--delete", "--grace-period", "1", "pod/web"])).toMatchObject({ code: 0 });
  expect(await slow).toMatchObject({ code: 0, stdout: "pod/web deleting\npod/web deleted\n" });
  expect(await node.containers()).toEqual([]);
  expect(await node.cli(["sync", "--delete", file])).toMatchObject({ code: 0, stdout: "pod/web not found\n" });
});

test.concurrent("a waiting sync gives way to an agent, and finishes through it", async () => {
  await using node = testNode();
  const job = oneShot("job", "until [ -e /tmp/go ]; do sleep 0.1; done");
  const waiting = node.spawn(["sync", "--wait", "completed", "-"], piped(job));
  await waiting.waitFor(/Started container/);
  await node.startAgent();
  await node.cli(["exec", "job", "--", "touch", "/tmp/go"]);
  expect(await waiting.result).toMatchObject({ code: 0, stdout: "pod/job created\npod/job completed\n" });
});

test.concurrent("syncs that start together all get their pods", async () => {
  await using node = testNode();
  const names = ["a", "b", "c"];
  const results = await Promise.all(
    names.map((name) => node.cli(["sync", "-"], piped(pod(name, { containers: [shell("main", IDLE)] })))),
  );
  expect(results.map(({ code, stdout }) => [code, stdout.split("\n").at(-2)])).toEqual(
    names.map((name) => [0, `pod/${name} ready`]),
  );
  expect(await node.containers()).toHaveLength(6);
});

test("a sync that a later one has superseded ends at once, and says so", async () => {
  await using node = testNode();
  const unready = pod("web", { containers: [idle("main", { readinessProbe: { exec: { command: ["false"] } } })] });
  for (const [args, content] of [
    [["sync", "-"], pod("web")],
    [["sync", "--delete", "-"], pod("web")],
  ]) {
    const waiting = node.spawn(["sync", "--timeout", "30s", "-"], piped(unready));
    await waiting.waitFor(/Started container/);
    expect((await node.cli(args, piped(content))).code).toBe(0);
    expect(await waiting.result).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("error: pod/web was replaced or deleted by a later change"),
    });
  }
});
