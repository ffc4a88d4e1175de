import { beforeAll, expect, test } from "bun:test";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { isReady } from "../../core/model/pod";
import { run } from "../../scripts/tool";
import { claim } from "../support/claims";
import { pod } from "../support/pods";
import { ask, containerIdOf, inPod, isGone, MANIFESTS, patiently, podNamed, waitForPod, write } from "./installed";
import { EXPORT, firewall, inline, installServer, mountsOfPod, SQUASHED, using, waitForMessage } from "./nfs-server";

/** A shell would split this name, and run a part of it. */
const ODD = "a b,$(touch x);'c'";

function bound(name: string, mountOptions: string[]) {
  const accessModes = ["ReadWriteMany"];
  const spec = { ...inline(), accessModes, mountOptions, persistentVolumeReclaimPolicy: "Delete" };
  const volume = { apiVersion: "v1", kind: "PersistentVolume", metadata: { name }, spec };
  return [volume, claim(name, { volumeName: name, accessModes })];
}

const claimed = (claimName: string) => ({ persistentVolumeClaim: { claimName } });
const agentPid = () => run("systemctl", "show", "--property=MainPID", "--value", "podwright");

beforeAll(async () => {
  await installServer();
  mkdirSync(`${EXPORT}/${ODD}`);
  writeFileSync(`${EXPORT}/${ODD}/file`, "odd");
  writeFileSync(`${EXPORT}/precious`, "kept");
  symlinkSync("/etc", `${EXPORT}/escape`);
});

test("pods share an export inline and through claims, with subPaths and mount options", async () => {
  const parts = [
    { mountPath: "/data" },
    { mountPath: "/part", subPath: "made/here" },
    { mountPath: "/file", subPath: "precious" },
  ];
  write("writer", pod("writer", { ...using(inline(), parts), securityContext: { fsGroup: 2000 } }));
  write("four", [...bound("four", ["hard", "nfsvers=4.1"]), pod("four", using(claimed("four")))]);
  write("three", [...bound("three", ["nfsvers=3,noatime", "bg"]), pod("three", using(claimed("three")))]);
  write("reader", pod("reader", using(inline(`${EXPORT}/${ODD}`, { readOnly: true }))));
  for (const name of ["writer", "four", "three", "reader"]) await waitForPod(name);

  expect(await inPod("writer", "echo hello > /part/greeting; cat /file; echo; id -G")).toMatch(/^kept\n.*\b2000\b/);
  expect(statSync(`${EXPORT}/precious`).gid).toBe(0);
  const read = "cat /data/made/here/greeting; grep ' /data ' /proc/mounts";
  expect(await inPod("four", read)).toMatch(/^hello\n.* nfs4 rw.*vers=4\.1/);
  expect(await inPod("three", read)).toMatch(/^hello\n.* nfs rw,noatime.*vers=3/);
  expect(await inPod("reader", "cat /data/file; touch /data/new 2>&1 || true")).toMatch(/^odd.*Read-only/);
});

test("a pod says why it cannot have its share", async () => {
  write("refused", [
    pod("unexported", using(inline("/srv/absent"))),
    pod("squashed", using(inline(SQUASHED), [{ mountPath: "/data", subPath: "new" }])),
    pod("escaping", using(inline(), [{ mountPath: "/data", subPath: "escape" }])),
  ]);
  await waitForMessage("unexported", /NFS share 127.0.0.1:\/srv\/absent: mount.nfs: .*(No such file|denied)/);
  await waitForMessage("squashed", /root_squash/);
  await waitForMessage("escaping", /leads outside the volume/);
  const shown = await run("podwright", "status", "unexported");
  expect(shown.replace(/\s+/g, " ")).toContain("cannot start yet: MountVolume.SetUp failed");
  rmSync(`${MANIFESTS}/refused.yaml`);
  for (const name of ["unexported", "squashed", "escaping"]) await isGone(name);
});

test("a server that hangs holds up only its own pods, also across a killed agent", async () => {
  const [four, reader] = [await podNamed("four"), await podNamed("reader")];
  await firewall("-I");
  await run("docker", "kill", containerIdOf(four));
  write("late", pod("late", using(inline())));
  await waitForMessage("four", /does not answer/);
  await waitForMessage("late", /does not answer|timed out/);

  await run("systemctl", "kill", "--kill-whom=main", "--signal=KILL", "podwright");
  write("bystander", pod("bystander"));
  await waitForPod("bystander");
  const pid = await agentPid();
  expect((await ask("/stats/summary")).pods.length).toBeGreaterThan(0);
  expect(await run("podwright", "status", "--claims")).toMatch(/four +InUse .*127.0.0.1:\/srv\/share/);
  expect(await run("podwright", "cp", "bystander:/etc/hosts", "/tmp/hosts")).toBe("");

  rmSync(`${MANIFESTS}/reader.yaml`);
  await isGone("reader");
  expect(mountsOfPod(reader.metadata.uid)).toEqual([]);
  expect(isReady((await podNamed("late")).status)).toBe(false);

  await firewall("-D");
  for (const name of ["late", "four", "writer"]) {
    await waitForPod(name);
    expect(await inPod(name, "cat /data/precious")).toBe("kept");
  }
  expect(await agentPid()).toBe(pid);
});

test("a pod with unwritten data is deleted while the server hangs, and others carry on", async () => {
  const script = `exec 3> /data/log; while :; do echo line >&3; sleep 1; done`;
  const spec = using(inline());
  const containers = spec.containers.map((container) => ({ ...container, command: ["sh", "-c", script] }));
  write("dirty", pod("dirty", { ...spec, containers, terminationGracePeriodSeconds: 1 }));
  await waitForPod("dirty");
  await patiently(async () => existsSync(`${EXPORT}/log`), "the pod to open its file");
  await firewall("-I");
  rmSync(`${MANIFESTS}/dirty.yaml`);
  await patiently(
    async () => (await podNamed("dirty"))?.metadata.deletionTimestamp ?? !(await podNamed("dirty")),
    "the deletion",
  );
  write("bystander", pod("bystander", {}, { labels: { edited: "yes" } }));
  await waitForPod("bystander", ({ metadata, status }) => metadata.labels?.edited && isReady(status));
  expect(await run("podwright", "status")).toContain("bystander");
  await firewall("-D");
  await isGone("dirty");
  expect(existsSync(`${EXPORT}/log`)).toBe(true);
});

test("a container restarts on an export that was deleted and made again", async () => {
  mkdirSync(`${EXPORT}/replaced`);
  write("stale", pod("stale", using(inline(`${EXPORT}/replaced`))));
  const before = await waitForPod("stale");
  rmSync(`${EXPORT}/replaced`, { recursive: true });
  await Bun.write(`${EXPORT}/replaced/file`, "new");
  await run("docker", "kill", containerIdOf(before));
  await waitForPod("stale", (now) => isReady(now.status) && containerIdOf(now) !== containerIdOf(before));
  expect(await inPod("stale", "cat /data/file")).toBe("new");
  rmSync(`${MANIFESTS}/stale.yaml`);
  await isGone("stale");
});

test("a share that was unmounted is mounted again, after a restart of the engine", async () => {
  const before = await podNamed("late");
  await run("umount", "--lazy", `/var/lib/podwright/pods/${before.metadata.uid}.shares`);
  await run("systemctl", "restart", "docker");
  await waitForPod("late", (now) => isReady(now.status) && containerIdOf(now) !== containerIdOf(before));
  expect(await inPod("late", "cat /data/precious")).toBe("kept");
});

test("deleting pods, claims and a whole node deletes nothing on the share", async () => {
  const files = () => readdirSync(EXPORT, { recursive: true }).filter((name) => !String(name).startsWith("escape/"));
  const before = files();
  for (const name of ["four", "three", "late", "bystander"]) rmSync(`${MANIFESTS}/${name}.yaml`);
  for (const name of ["four", "three", "late", "bystander"]) await isGone(name);

  // This second node has no agent.
  const other = ["--state-dir", "/var/lib/other", "--node-name", "other"];
  const objects = [
    ...bound("alone", []),
    pod("alone", using(claimed("alone"), [{ mountPath: "/d", subPath: "made" }])),
  ];
  writeFileSync("/tmp/alone.yaml", objects.map((object) => JSON.stringify(object)).join("\n---\n"));
  await run("podwright", "sync", "/tmp/alone.yaml", ...other);
  await firewall("-I");
  await run("podwright", "sync", "--delete", "--all", "--volumes", "--yes", ...other);
  await firewall("-D");
  expect(readFileSync("/proc/self/mountinfo", "utf8")).not.toContain("/var/lib/other");
  expect(readdirSync("/var/lib/other/pods")).toEqual([]);
  expect(files()).toEqual(before);
  expect(existsSync(`${EXPORT}/made/here/greeting`)).toBe(true);
  // It stays for the next boot.
  await waitForPod("writer");
});
