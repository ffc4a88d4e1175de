import { expect } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isReady } from "../../core/model/pod";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { IDLE, pod, secret, shell } from "../support/pods";
import { inTerminal } from "../support/terminal";

const ALL = ["sync", "--delete", "--all"];
const rules = () =>
  Bun.spawnSync(["iptables-save"]).stdout.toString() + Bun.spawnSync(["ip", "route"]).stdout.toString();

rootTest("sync --delete --all removes what the node made, and no more", async () => {
  await using node = testNode();
  await using neighbour = testNode();
  const db = shell("db", `echo rows >/data/rows; ${IDLE}`, {
    volumeMounts: [
      { name: "data", mountPath: "/data", subPath: "db" },
      { name: "key", mountPath: "/key" },
    ],
  });
  const volumes = [
    { name: "data", persistentVolumeClaim: { claimName: "data" } },
    { name: "key", secret: { secretName: "key" } },
  ];
  node.write("followed.yaml", [
    {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name: "data" },
      spec: { accessModes: ["ReadWriteOnce"] },
    },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: "db" },
      spec: { selector: { app: "db" }, ports: [{ port: 5432 }] },
    },
    secret("key", { key: "value" }),
    pod("db", { containers: [db], volumes }, { labels: { app: "db" } }),
  ]);
  const agent = await node.startAgent();
  await Promise.all([
    node.cli(["sync", node.write("../synced.yaml", pod("other", {}, { namespace: "prod" }))]),
    neighbour.cli(["sync", neighbour.write("pod.yaml", pod("db"))]),
    node.waitForPod("db", ({ status }) => isReady(status)),
  ]);
  const [{ clusterIP }] = JSON.parse((await node.cli(["status", "--services", "-o", "json"])).stdout).items;
  const [{ Id }] = await node.containers();
  const { State } = await node.engine.getContainer(Id).inspect();
  const enginePid = /^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${State.Pid}/status`, "utf8"))[1];
  const engineNamespace = Bun.spawn(
    ["nsenter", "-m", "-t", enginePid, "sh", "-c", "read _; cat /proc/self/mountinfo"],
    { stdin: "pipe" },
  );
  expect(rules()).toContain(clusterIP);
  expect(await node.cli(ALL)).toMatchObject({ code: 1, stderr: expect.stringContaining("an agent is running") });
  await agent.stop();

  expect((await node.cli([...ALL, "--dry-run"])).stdout).toContain("pod/other (namespace prod) would be deleted");
  const refused = inTerminal(node, [...ALL, "--volumes"]);
  await refused.waitFor(/default\/data.*\[y\/N\]/s);
  refused.type("\n");
  expect((await refused.result).code).toBe(1);
  // The third pod is the name server.
  expect(await node.containers()).toHaveLength(6);

  const agreed = inTerminal(node, ALL);
  await agreed.waitFor(/\[y\/N\]/);
  agreed.type("y\n");
  expect(await agreed.result).toMatchObject({
    code: 0,
    text: expect.stringMatching(/pod\/db deleted.*sandbox image stays/s),
  });
  expect([await node.containers(), readdirSync(join(node.stateDir, "pods"))]).toEqual([[], []]);
  expect(rules()).not.toContain(clusterIP.replace(/\.\d+\.\d+$/, "."));
  engineNamespace.stdin.end();
  const mounts = await engineNamespace.stdout.text();
  expect(mounts).toContain(" /proc ");
  expect(mounts).not.toContain(node.stateDir);
  expect(readFileSync(join(node.stateDir, "claims/default/data/db/rows"), "utf8")).toBe("rows\n");
  expect((await neighbour.containers()).map(({ State }) => State)).toEqual(["running", "running"]);

  expect((await inTerminal(node, [...ALL, "--volumes", "--yes"]).result).code).toBe(0);
  expect(existsSync(join(node.stateDir, "claims/default/data"))).toBe(false);
  expect(JSON.parse((await node.cli(["status", "-A", "-o", "json"])).stdout).items).toEqual([]);
});

rootTest("sync --delete --all leaves no state folder of its own, and keeps one that came while it asked", async () => {
  await using node = testNode();
  rmSync(node.stateDir, { recursive: true, force: true });
  expect([(await node.cli(ALL)).code, existsSync(node.stateDir)]).toEqual([0, false]);

  const asking = inTerminal(node, ALL);
  await asking.waitFor(/\[y\/N\]/);
  const claim = join(node.stateDir, "claims/default/data");
  mkdirSync(claim, { recursive: true });
  writeFileSync(join(claim, "rows"), "rows");
  asking.type("y\n");
  expect(await asking.result).toMatchObject({ code: 0, text: expect.stringContaining("the data of 1 claim stays") });
  expect(readFileSync(join(claim, "rows"), "utf8")).toBe("rows");
});
