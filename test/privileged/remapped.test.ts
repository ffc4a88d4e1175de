import { expect } from "bun:test";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Docker from "dockerode";
import { importBusybox } from "../../scripts/lab/busybox";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { run } from "../../scripts/tool";
import { BUSYBOX } from "../support/engine";
import { rootTest } from "../support/needs";
import { TestNode } from "../support/node";
import { manifestText, oneShot, secret, shell } from "../support/pods";

/** The files are covered only in the tests' own mount namespace. */
async function remappingEngine() {
  await using covers = new AsyncDisposableStack();
  const ranges = join(mkdtempSync(join(tmpdir(), "ranges-")), "ranges");
  writeFileSync(ranges, "daemon:200000:65536\n");
  for (const file of ["/etc/subuid", "/etc/subgid"]) {
    await run("mount", "--bind", ranges, file);
    covers.defer(async () => void (await run("umount", file)));
  }
  // The containerd image store cannot remap.
  return await PrivateEngine.create(["--userns-remap=daemon"], { kind: "newer" });
}

rootTest("under userns-remap, pods own their volumes, and only what needs the host's users has them", async () => {
  await using engine = await remappingEngine();
  await importBusybox(engine.host, BUSYBOX);
  await using node = new TestNode(new Docker({ socketPath: engine.host.replace("unix://", "") }));
  Object.assign(node.env, { DOCKER_HOST: engine.host });
  const script = "awk '{ print $2 }' /proc/self/uid_map";
  const volumeMounts = [
    { name: "key", mountPath: "/key" },
    { name: "data", mountPath: "/data" },
    { name: "data", mountPath: "/part", subPath: "part" },
  ];
  const volumes = [
    { name: "key", secret: { secretName: "key", defaultMode: 0o400 } },
    { name: "data", emptyDir: {} },
  ];
  const pods = [
    oneShot("plain", "", {
      containers: [shell("main", `${script}; chown 70 /data /part; cat /key/value`, { volumeMounts })],
      volumes,
    }),
    oneShot("grouped", "", {
      securityContext: { runAsUser: 70, fsGroup: 80 },
      containers: [shell("main", "stat -c %g /data; cat /key/value", { volumeMounts })],
      volumes,
    }),
    oneShot("privileged", "", { containers: [shell("main", script, { securityContext: { privileged: true } })] }),
    ...["hostNetwork", "hostPID", "hostIPC"].map((field) => oneShot(field.toLowerCase(), script, { [field]: true })),
  ];
  const stdin = manifestText([secret("key", { value: "hidden" }), ...pods]);
  expect(
    await node.cli(["sync", "--wait", "completed", "--timeout", "30s", "--host-ipc-sources=file", "-"], { stdin }),
  ).toMatchObject({
    code: 0,
  });
  const logs = await Promise.all(pods.map(async ({ metadata }) => (await node.cli(["logs", metadata.name])).stdout));
  expect(logs).toEqual(["200000\nhidden", "80\nhidden", "0\n", "0\n", "0\n", "0\n"]);
  expect((await node.cli(["status", "--node"])).stdout).toMatch(/User namespace +warning +the engine has userns-remap/);
});
