import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isReady } from "../../core/model/pod";
import { RELEASED_VERSIONS, releasedBinary } from "../../scripts/lab/past-releases";
import { run } from "../../scripts/tool";
import { eventually } from "../support/eventually";
import { rootTest } from "../support/needs";
import { type TestNode, testNode } from "../support/node";
import { IDLE, idle, oneShot, pod, shell } from "../support/pods";

const ready = ({ status }) => isReady(status);
const running = async (node: TestNode) =>
  (await node.containers()).flatMap(({ Id, State }) => (State === "running" ? Id : [])).sort();

const onClaim = (name, spec = {}) => [
  { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name } },
  pod(name, {
    containers: [
      shell("main", `echo run >>/data/runs; ${IDLE}`, { volumeMounts: [{ name: "d", mountPath: "/data" }] }),
    ],
    volumes: [{ name: "d", persistentVolumeClaim: { claimName: name } }],
    ...spec,
  }),
];

/** As the manual has it: all but `pods/`. */
async function backUp({ stateDir }: TestNode, to: string) {
  mkdirSync(to, { recursive: true });
  await run("sh", "-c", 'tar -C "$1" --exclude=./pods -cf - . | tar -C "$2" -xf -', "sh", stateDir, to);
}

async function mountTmpfs(path: string, options = "size=64m") {
  mkdirSync(path, { recursive: true });
  await run("mount", "-t", "tmpfs", "-o", options, "tmpfs", path);
}

describe.concurrent("a node's folders", () => {
  test("removing the lock files and the socket lets in no second agent", async () => {
    await using node = testNode();
    const first = await node.startAgent();
    for (const name of ["agent.lock", "work.lock"]) rmSync(join(node.stateDir, name));
    const refusal = { code: 1, stderr: expect.stringContaining("another agent is running") };
    const second = node.spawn(["run"]);
    await second.waitFor(/error|Starting/);
    expect(second.log()).toEqual(refusal.stderr);
    expect((await node.request("/healthz")).ok).toBe(true);
    for (const name of ["agent.lock", "work.lock", "agent.sock"]) rmSync(join(node.stateDir, name));
    expect(await node.cli(["sync", "--delete", "pod/web"])).toMatchObject(refusal);
    expect(first.running).toBe(true);
  });

  test("a copy is refused beside its original, and is a node of its own under another name", async () => {
    await using node = testNode();
    await using copy = testNode();
    await node.cli(["sync", node.write("web.yaml", pod("web"))]);
    await backUp(node, copy.stateDir);
    const originals = await running(node);
    const sameName = { env: { PODWRIGHT_NODE_NAME: node.name } };
    const refusal = { code: 2, stderr: expect.stringContaining(`and ${node.stateDir} are copies of node`) };
    expect(await copy.cli(["sync", "--delete", "pod/web"], sameName)).toMatchObject(refusal);
    await node.startAgent();
    expect(await copy.cli(["run"], sameName)).toMatchObject(refusal);

    await copy.startAgent();
    await eventually(async () => (await running(copy)).length === 2);
    expect(await copy.cli(["sync", "--delete", "pod/web"])).toMatchObject({ code: 0 });
    expect(await copy.containers()).toEqual([]);
    expect(await running(node)).toEqual(originals);
  });

  test("a backup that is restored where its node was is refused while that runs elsewhere", async () => {
    await using node = testNode();
    await node.cli(["sync", "--delete", "pod/none"]);
    const [backup, moved] = [join(node.dir, "backup"), join(node.dir, "moved")];
    await backUp(node, backup);
    renameSync(node.stateDir, moved);
    await node.spawn(["run", "--state-dir", moved]).waitFor(/Starting/);
    renameSync(backup, node.stateDir);
    expect(await node.cli(["sync", "--delete", "pod/none"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`and ${moved} are copies`),
    });
  });

  test("a backup takes over when its original has gone, under a new name too", async () => {
    await using node = testNode();
    await node.cli(["sync", node.write("all.yaml", [pod("web"), ...onClaim("db")])]);
    await node.cli(["sync", "--wait", "completed", node.write("once.yaml", oneShot("once", "true"))]);
    const [web, once] = [await node.pod("web"), await node.pod("once")];
    const renamed = { env: { PODWRIGHT_NODE_NAME: `${node.name}.new` } };
    expect(await node.cli(["run"], renamed)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("holds the pods"),
    });

    const backup = join(node.dir, "backup");
    await using other = testNode();
    for (const to of [backup, other.stateDir]) await backUp(node, to);
    renameSync(node.stateDir, join(node.dir, "lost"));
    renameSync(backup, node.stateDir);
    await node.startAgent([], renamed);
    const db = await node.waitForPod("db", (db) => ready(db) && db.status.containerStatuses[0].restartCount === 1);
    expect(db.spec.nodeName).toBe(`${node.name}.new`);
    expect((await node.cli(["exec", "db", "--", "cat", "/data/runs"])).stdout).toBe("run\nrun\n");
    expect((await node.pod("web")).status.containerStatuses).toEqual(web.status.containerStatuses);
    expect(await running(node)).toHaveLength(4);

    // Another machine has none of the containers.
    await node.dispose();
    await other.startAgent();
    await other.waitForPod("db", (db) => ready(db) && db.status.containerStatuses[0].restartCount === 1);
    expect((await other.cli(["exec", "db", "--", "cat", "/data/runs"])).stdout).toBe("run\nrun\n");
    expect((await other.pod("once")).status).toEqual(once.status);
    expect(await running(other)).not.toEqual([]);
  });

  for (const version of [undefined, ...RELEASED_VERSIONS]) {
    rootTest(
      `a folder of ${version ?? "today's version"} moves: a rename restarts nothing, and another disk is told of`,
      async () => {
        const first = version ? { command: [await releasedBinary(version)] } : {};
        await using node = testNode();
        const file = node.write("all.yaml", [...onClaim("db"), ...onClaim("job", { restartPolicy: "Never" })]);
        await node.cli(["sync", file], first);
        const before = await running(node);
        const at = (stateDir) => ({ env: { PODWRIGHT_STATE_DIR: stateDir } });

        const copy = join(node.dir, "copy");
        await backUp(node, copy);
        expect(await node.cli(["sync", file], at(copy))).toMatchObject({ code: 2 });

        const renamed = join(node.dir, "renamed");
        renameSync(node.stateDir, renamed);
        const synced = await node.cli(["sync", file], { ...first, ...at(renamed) });
        expect([synced.code, await running(node)]).toEqual([0, before]);

        await mountTmpfs(join(node.dir, "disk"));
        const moved = join(node.dir, "disk/state");
        await run("mv", renamed, moved);
        const agent = node.spawn(["run"], at(moved));
        const runsOf = (claim) => readFileSync(join(moved, "claims/default", claim, "runs"), "utf8");
        await eventually(() => runsOf("db") === "run\nrun\n", { context: () => agent.log() });
        expect(agent.log()).toMatch(/WARN default\/db StateFolderMoved: .* restarted/);
        const { stdout } = await node.cli(["status"], at(moved));
        expect(stdout).toContain("pod default/job: has lost its volumes");
        expect(stdout).not.toContain("pod default/db");
        expect([runsOf("job"), (await running(node)).filter((id) => before.includes(id)).length]).toEqual(["run\n", 2]);
      },
    );
  }

  rootTest("an unmounted share is away, also when the agent starts, whatever its mount point holds", async () => {
    await using node = testNode();
    const share = join(node.dir, "share");
    mkdirSync(share);
    node.write("stale.yaml", pod("stale"));
    node.write("../share/web.yaml", pod("web"));
    const mount = () => run("mount", "--bind", share, node.manifestsDir);
    const status = async () => (await node.cli(["status"])).stdout;
    const away = `is away: nothing is mounted at ${node.manifestsDir}`;
    await mount();
    const agent = await node.startAgent();
    await node.waitForPod("web", ready);
    const before = await running(node);

    await run("umount", "--lazy", node.manifestsDir);
    await agent.waitFor(new RegExp(away));
    await agent.stop();
    await node.startAgent();
    expect(await status()).toContain(away);
    await mount();
    await eventually(async () => !(await status()).includes(away));
    expect(await running(node)).toEqual(before);
    node.remove("web.yaml");
    await eventually(async () => (await node.containers()).length === 0);
  });

  rootTest("with no inodes left, an agent starts and a sync deletes the pod that has them", async () => {
    await using node = testNode();
    await mountTmpfs(node.stateDir, "size=64m,nr_inodes=120");
    const flags = ["--low-diskspace-threshold-mb", "2"];
    const hog = pod("hog", {
      containers: [idle("main", { volumeMounts: [{ name: "e", mountPath: "/e" }] })],
      volumes: [{ name: "e", emptyDir: {} }],
    });
    let agent = await node.startAgent(flags);
    await node.cli(["sync", node.write("../hog.yaml", hog)]);
    const before = await running(node);
    const volume = join(node.stateDir, "pods", (await node.pod("hog")).metadata.uid, "volumes/e");
    const takeAll = () =>
      expect(() => {
        for (let count = 0; count <= 120; count++) writeFileSync(join(volume, crypto.randomUUID()), "");
      }).toThrow("ENOSPC");
    for (const signal of ["SIGKILL", "SIGTERM", "SIGTERM"] as const) {
      takeAll();
      await agent.stop(signal);
      takeAll();
      agent = await node.startAgent(flags);
    }
    expect(await running(node)).toEqual(before);
    await agent.stop("SIGKILL");
    takeAll();
    expect(await node.cli(["sync", "--delete", "pod/hog"])).toMatchObject({ code: 0 });
    expect(existsSync(volume)).toBe(false);
  });
});
