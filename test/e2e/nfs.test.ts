import { expect } from "bun:test";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mountsUnder } from "../../scripts/lab/folders";
import { claim } from "../support/claims";
import { rootTest } from "../support/needs";
import { nfsStandIn } from "../support/nfs-stand-in";
import { testNode } from "../support/node";
import { configMap, oneShot, shell } from "../support/pods";

rootTest("a Pod uses a share through a claim and inline, and the node's removal leaves its files", async () => {
  await using node = testNode();
  const { exported, env, calls } = nfsStandIn(node.dir);
  writeFileSync(join(exported, "file"), "kept");
  const nfs = { server: "127.0.0.1", path: exported };
  const spec = { nfs, mountOptions: ["hard", "bg,nfsvers=4.1", "x-a=$(b);c"], persistentVolumeReclaimPolicy: "Delete" };
  const volumes = [
    { name: "claimed", persistentVolumeClaim: { claimName: "data" } },
    { name: "inline", nfs: { ...nfs, readOnly: true } },
    { name: "config", configMap: { name: "config" } },
  ];
  const volumeMounts = [
    { name: "claimed", mountPath: "/part", subPath: "a/b" },
    { name: "inline", mountPath: "/whole" },
    { name: "config", mountPath: "/config" },
    { name: "inline", mountPath: "/config/nested", subPath: "file" },
  ];
  const containers = [shell("main", "cat /config/nested > /part/copy && ! touch /whole/new", { volumeMounts })];
  const file = node.write("app.yaml", [
    { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "share" }, spec },
    claim("data"),
    configMap("config", { a: "b" }),
    oneShot("app", "", { containers, volumes }),
  ]);

  const planned = await node.cli(["sync", "--dry-run", file], { env });
  expect([planned.code, calls()]).toEqual([0, []]);
  expect(await node.cli(["sync", "--wait", "completed", file], { env })).toMatchObject({ code: 0 });
  const source = `127.0.0.1:${exported}`;
  expect(calls()).toEqual([`${source} -o retry=0,hard,nfsvers=4.1,x-a=$(b);c`, `${source} -o retry=0,ro`]);

  expect(await node.cli(["sync", "--delete", "--all", "--volumes", "--yes"], { env })).toMatchObject({ code: 0 });
  expect([mountsUnder(node.stateDir), readdirSync(join(node.stateDir, "pods"))]).toEqual([[], []]);
  expect(readFileSync(join(exported, "a/b/copy"), "utf8")).toBe("kept");
});

rootTest("no container starts while the server refuses, and status says why", async () => {
  await using node = testNode();
  const { exported, down, env } = nfsStandIn(node.dir);
  writeFileSync(down, "");
  const volumes = [{ name: "data", nfs: { server: "127.0.0.1", path: exported } }];
  const containers = [shell("main", "true", { volumeMounts: [{ name: "data", mountPath: "/data" }] })];
  node.write("app.yaml", oneShot("app", "", { initContainers: [shell("init", "true")], containers, volumes }));
  await node.startAgent([], { env });
  const cause = `NFS share 127.0.0.1:${exported}: mount.nfs: Connection refused`;
  await node.waitForPod("app", ({ status }) =>
    status.initContainerStatuses?.[0]?.state?.waiting?.message?.includes(cause),
  );
  expect(await node.containers()).toHaveLength(1);

  // A changed object ends the pod's wait for its next attempt.
  rmSync(down);
  node.write("other.yaml", configMap("other", {}));
  await node.waitForPod("app", ({ status }) => status.phase === "Succeeded");
});
