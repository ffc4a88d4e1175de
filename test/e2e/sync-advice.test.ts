import { expect, test } from "bun:test";
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { IDLE, idle, manifestText, pod, secret, shell } from "../support/pods";
import { job, replicated } from "../support/workloads";

const piped = (content) => ({ stdin: manifestText(content) });
const object = (kind, name) => ({ apiVersion: "v1", kind, metadata: { name } });
const mounting = (name, source) =>
  pod(name, {
    volumes: [{ name: "v", ...source }],
    containers: [idle("main", { volumeMounts: [{ name: "v", mountPath: "/v" }] })],
  });

test.concurrent("with no agent, sync does not wait for an object that nothing will bring", async () => {
  await using node = testNode();
  const pods = [
    mounting("a", { configMap: { name: "absent" } }),
    mounting("b", { secret: { secretName: "absent" } }),
    mounting("c", { persistentVolumeClaim: { claimName: "absent" } }),
  ];
  const { code, stderr } = await node.cli(["sync", "--timeout", "0", "-"], piped(pods));
  expect(code).toBe(1);
  for (const name of ["a", "b", "c"]) expect(stderr).toMatch(new RegExp(`pod/${name} failed.*\n.*"absent" not found`));
});

test.concurrent("a crash loop shows its next restart, and no attempt is promised once nothing runs", async () => {
  await using node = testNode();
  const syncing = node.spawn(["sync", "-"], piped(pod("web", { containers: [shell("main", "echo boom; exit 1")] })));
  await syncing.waitFor(/web: Restart 2 of main is due in \d+s/);
  await syncing.stop("SIGINT");
  const { code, stderr } = await syncing.result;
  expect(code).toBe(1);
  expect(stderr).toContain("boom");
  const { stdout } = await node.cli(["status", "web"]);
  expect(stdout).toContain("To see what it wrote: podwright logs web\n");
  expect(stdout + stderr).not.toContain("Next attempt");
});

test.concurrent("a call that the default seccomp filter denies is explained, and the quoted log has no Secret", async () => {
  await using node = testNode();
  const script = "echo password $PW; grep Seccomp: /proc/self/status; unshare -U true";
  const envFrom = [{ secretRef: { name: "login" } }];
  const objects = (name, securityContext) => [
    secret("login", { PW: "SEKRET-value" }),
    job(name, { backoffLimit: 0 }, { securityContext, containers: [shell("main", script, { envFrom })] }),
  ];
  const { code, stderr } = await node.cli(["sync", "-"], piped(objects("plain", {})));
  expect(code).toBe(1);
  expect(stderr).toContain("password [hidden]");
  expect(stderr).not.toContain("SEKRET");
  expect(stderr).toContain("default seccomp filter may have denied container main");
  await node.cli(["sync", "-"], piped(objects("open", { seccompProfile: { type: "Unconfined" } })));
  expect((await node.cli(["logs", "job/open"])).stdout).toMatch(/Seccomp:\s0/);
});

test.concurrent("a pod in one file is left to its Deployment in another", async () => {
  await using node = testNode();
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-5d9c7", controller: true }];
  const made = pod("web-5d9c7-x2k4q", {}, { labels: { "pod-template-hash": "5d9c7" }, ownerReferences });
  const files = [node.write("pods.yaml", made), node.write("web.yaml", replicated("Deployment", "web"))];
  const { stdout, stderr } = await node.cli(["sync", "--dry-run", ...files]);
  expect(stdout).toContain("deployment/web");
  expect(stdout).not.toContain("x2k4q");
  expect(stderr).toContain('is left to the Deployment "web"');
});

test.concurrent("kubectl's forms work, and a wrong word gets the right one", async () => {
  await using node = testNode();
  const objects = [object("ConfigMap", "a"), object("PersistentVolumeClaim", "data")];
  expect(await node.cli(["sync", "-f", node.write("a.yaml", objects)])).toMatchObject({ code: 0 });
  const words = ["cm/a", "deployment.apps/b", "pvc/data"];
  expect((await node.cli(["sync", "--dry-run", "--delete", "--volumes", ...words])).stdout.split("\n").sort()).toEqual([
    "",
    "configmap/a would be deleted",
    "deployment/b not found",
    "persistentvolumeclaim/data would be deleted",
    "persistentvolumeclaim/data would lose any data that it has",
  ]);
  for (const [args, advice] of [
    [["sync", "--delete", "web"], "pod/web"],
    [["sync", "http://127.0.0.1:1/a.yaml"], "--manifest-url"],
    [["apply", "-f", "a.yaml"], "Did you mean sync?"],
  ] as const)
    expect(await node.cli([...args])).toMatchObject({ code: 2, stderr: expect.stringContaining(advice) });
  const nothing = await node.cli(["sync", "--dry-run", "-"], piped({ apiVersion: "v1", kind: "List", items: [] }));
  expect(nothing).toMatchObject({ code: 0, stdout: "", stderr: expect.stringContaining("nothing to do") });
});

test.concurrent("sync tells once what an agent keeps, and a link to a folder that is away deletes nothing", async () => {
  await using node = testNode();
  const [disk, link] = [join(node.dir, "disk"), join(node.dir, "link.yaml")];
  mkdirSync(disk);
  writeFileSync(join(disk, "a.yaml"), manifestText([object("ConfigMap", "a"), pod("web")]));
  symlinkSync(join(disk, "a.yaml"), link);
  await node.startAgent([link]);
  const { code, stderr } = await node.cli(["sync", link, "--max-pods", "5", "--validate", "warn"]);
  expect(code).toBe(0);
  expect(stderr.match(/stays with/g)).toHaveLength(1);
  expect(stderr).toContain("Give --max-pods to `podwright run`");

  renameSync(disk, `${disk}.away`);
  await eventually(async () => (await node.cli(["status"])).stdout.includes("Its pods are left as they are"));
  expect((await node.pod("web")).metadata.deletionTimestamp).toBeUndefined();
});

test.concurrent("a sync that fixes a crash loop's ConfigMap waits for the next run, and a delete names who needs it", async () => {
  await using node = testNode();
  const main = {
    ...shell("main", `[ "$MODE" = good ] || exit 1; ${IDLE}`),
    envFrom: [{ configMapRef: { name: "a" } }],
  };
  const sync = (MODE) =>
    node.cli(
      ["sync", "--max-restart-backoff", "2s", "-"],
      piped([{ ...object("ConfigMap", "a"), data: { MODE } }, pod("web", { containers: [main] })]),
    );
  expect(await sync("bad")).toMatchObject({ code: 1, stderr: expect.stringContaining("failed (CrashLoopBackOff)") });
  expect(await sync("good")).toMatchObject({ code: 0, stdout: expect.stringContaining("pod/web ready") });
  expect((await node.cli(["sync", "--delete", "cm/a"])).stderr).toContain("Pod default/web stays, and lacks this");
});
