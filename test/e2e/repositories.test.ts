import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { claim, hostVolume, mounting } from "../support/claims";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { idle, oneShot, pod, shell } from "../support/pods";
import { job } from "../support/workloads";

test("a release runs its install hooks in order on a PersistentVolume, whose files outlast it", async () => {
  await using node = testNode();
  const media = join(node.dir, "media");
  mkdirSync(media);
  writeFileSync(join(media, "film"), "");
  const hook = (name, events, script) => ({
    ...job(name, { backoffLimit: 0 }, mounting("data", shell("main", script))),
    metadata: { name, annotations: { "helm.sh/hook": events } },
  });
  node.write("volume.yaml", [hostVolume("media", media), claim("data", { volumeName: "media" })]);
  node.write("hooks/all.yaml", [
    hook("index", "post-install", "cp /data/copy /data/index"),
    hook("prepare", "pre-install", "cp /data/film /data/copy"),
    hook("wipe", "pre-delete", "rm /data/film"),
  ]);
  const synced = await node.cli(["sync", "-R", "--wait", "completed", node.manifestsDir]);
  expect(synced).toMatchObject({ code: 0, stderr: expect.stringContaining('Job "wipe" is skipped') });
  const deleted = await node.cli(["sync", "-R", "--delete", "--volumes", node.manifestsDir]);
  expect(deleted).toMatchObject({ code: 0, stderr: expect.stringContaining(`stay in ${media}`) });
  expect(readdirSync(media).sort()).toEqual(["copy", "film", "index"]);
});

rootTest("a folder that kompose has converted runs", async () => {
  await using node = testNode();
  const synced = await node.cli(["sync", join(import.meta.dir, "../fixtures/converted")]);
  expect(synced).toMatchObject({ code: 0, stderr: expect.stringContaining("compose.yaml: is skipped") });
  expect((await node.cli(["exec", "web-0", "--", "wget", "-qO-", "web"])).stdout).toBe("converted");
});

test("with no agent, a plan warns of another program's port and a small limit, on which a sync gives up", async () => {
  await using node = testNode();
  await using server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response() });
  const resources = { limits: { memory: "5Mi" } };
  const small = node.write("small.yaml", oneShot("small", "", { containers: [idle("main", { resources })] }));
  const containers = [idle("main", { ports: [{ containerPort: 80, hostPort: server.port }] })];
  node.write("web.yaml", pod("web", { containers, nodeSelector: { disk: "ssd" } }));
  node.write("more/db.yaml", pod("db"));
  const { code, stderr } = await node.cli(["sync", "--dry-run", "--node-labels", "disk=ssd", node.manifestsDir]);
  expect([code, ...stderr.trim().split("\n")]).toEqual([
    0,
    expect.stringContaining("passed over 1 sub-folder with manifests (more)"),
    expect.stringContaining("would be at revision 1"),
    "warning: 2 things would stand in the way:",
    expect.stringContaining("Docker needs 6Mi"),
    expect.stringContaining("is taken by a process on this machine"),
  ]);
  expect(await node.cli(["sync", small])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Docker needs 6Mi"),
  });
});
