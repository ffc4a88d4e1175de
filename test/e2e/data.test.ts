import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isReady } from "../../core/model/pod";
import { releasedBinary } from "../../scripts/lab/past-releases";
import { run } from "../../scripts/tool";
import { BUSYBOX, docker } from "../support/engine";
import { eventuallyPasses } from "../support/eventually";
import { engineContainer } from "../support/inside";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { configMap, IDLE, idle, manifestText, pod, shell } from "../support/pods";

setDefaultTimeout(60_000);

const node = testNode();
const repo = `localhost/${node.name}`;
const image = `${repo}:1`;
const claimFolder = (name) => join(node.stateDir, "claims/default", name);
const claim = (name) => ({ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name } });

async function podwright(args, content) {
  const { code, stdout, stderr } = await node.cli(args, { stdin: content && manifestText(content) });
  if (code !== 0) throw new Error(`${args.join(" ")} ended with code ${code}: ${stderr}`);
  return stdout;
}
const sync = (content) => podwright(["sync", "--timeout", "40s", "-"], content);
const inside = (name, script) => podwright(["exec", name, "--", "sh", "-c", script]);

beforeAll(async () => {
  const script = `mkdir -p /srv/db/data /etc/real; echo seed > /srv/db/data/rows; chown -R 1234:1234 /srv/db/data
    chmod 700 /srv/db/data; echo app:x:1234:1234::/:/bin/sh > /etc/passwd
    echo extra:x:77:app > /etc/real/group; ln -s real/group /etc/group; mkdir /run; ln -s /run /linked`;
  const builder = await docker.createContainer({ Image: BUSYBOX, Cmd: ["sh", "-c", script], NetworkDisabled: true });
  await builder.start();
  await builder.wait();
  await builder.commit({ repo, tag: "1", changes: "VOLUME /srv/db/data /srv/db/absent /linked/socket" });
  await builder.remove();
  await node.startAgent();
});

afterAll(async () => {
  await node.dispose();
  await docker.getImage(image).remove();
});

test.concurrent("an image's VOLUME below a claim is on the claim, seeded once, and runAsGroup keeps groups", async () => {
  const db = pod("db", {
    securityContext: { runAsUser: 1234, runAsGroup: 1234 },
    volumes: [{ name: "v", persistentVolumeClaim: { claimName: "db" } }],
    containers: [
      shell("main", `echo row >> /srv/db/data/rows; ${IDLE}`, {
        image,
        volumeMounts: [{ name: "v", mountPath: "/srv/db" }],
      }),
    ],
  });
  await sync([claim("db"), db]);
  await eventuallyPasses(async () => expect(await inside("db", "cat /srv/db/data/rows")).toBe("seed\nrow\n"));
  await engineContainer(await node.pod("db")).kill();
  await node.waitForPod("db", ({ status }) => isReady(status) && status.containerStatuses[0].restartCount === 1);
  await eventuallyPasses(async () =>
    expect(await inside("db", "cat /srv/db/data/rows; stat -c '%u %a' /srv/db/data; ls -A /srv/db; id -G")).toBe(
      "seed\nrow\nrow\n1234 700\nabsent\ndata\n1234 77\n",
    ),
  );
});

test.concurrent("a released version's container whose VOLUME hides a claim runs on, and its data moves there at its end", async () => {
  await using old = testNode();
  const database = (name, more = {}) => {
    const containers = [idle("main", { image, volumeMounts: [{ name: "v", mountPath: "/srv/db" }] })];
    const volumes = [{ name: "v", persistentVolumeClaim: { claimName: name } }];
    return [claim(name), pod(name, { containers, volumes, ...more })];
  };
  const names = ["db", "edited", "occupied"];
  const released = {
    command: [await releasedBinary("0.1.0")],
    stdin: manifestText(names.flatMap((one) => database(one))),
  };
  expect((await old.cli(["sync", "-"], released)).code).toBe(0);
  const before = engineContainer(await old.pod("db"));
  await old.startAgent();
  const warning = "warning: pod db: /srv/db/data in container main is not on the volume above it";
  for (const args of [["status"], ["status", "db"]])
    await eventuallyPasses(async () => expect((await old.cli(args)).stderr).toContain(warning));
  expect(engineContainer(await old.pod("db")).id).toBe(before.id);
  const run = async (name, script) => (await old.cli(["exec", name, "--", "sh", "-c", script])).stdout;
  for (const name of names) await run(name, "echo row >> /srv/db/data/rows");
  writeFileSync(join(old.stateDir, "claims/default/occupied/data/rows"), "other\n");

  await before.kill();
  await old.waitForPod("db", ({ status }) => isReady(status) && status.containerStatuses[0].restartCount === 1);
  const edits = manifestText(names.slice(1).flatMap((name) => database(name, { hostname: "new" })));
  expect((await old.cli(["sync", "-"], { stdin: edits })).code).toBe(0);
  for (const name of ["db", "edited"])
    expect(await run(name, "cat /srv/db/data/rows; stat -c '%u %a' /srv/db/data")).toBe("seed\nrow\n1234 700\n");
  expect(await run("occupied", "cat /srv/db/data/rows /srv/db/podwright-rescued-*/data/rows")).toBe(
    "other\nseed\nrow\n",
  );
  expect((await old.cli(["status"])).stderr).toBe("");
});

test.concurrent("mounts in a ConfigMap's sub-folder outlast a refresh and an edit", async () => {
  const nested = pod("nested", {
    volumes: [
      { name: "conf", configMap: { name: "conf", items: [{ key: "a", path: "sub/a" }] } },
      { name: "other", configMap: { name: "other" } },
      { name: "scratch", emptyDir: {} },
    ],
    containers: [
      idle("main", {
        volumeMounts: [
          { name: "conf", mountPath: "/conf" },
          { name: "other", mountPath: "/other" },
          { name: "other", mountPath: "/conf/sub/b", subPath: "b" },
          { name: "scratch", mountPath: "/conf/sub/deep/scratch" },
        ],
      }),
    ],
  });
  const expectFiles = (text) =>
    eventuallyPasses(async () =>
      expect(await inside("nested", "cat /other/b /conf/sub/a /conf/sub/b /conf/sub/deep/scratch/c")).toBe(text),
    );
  await sync([configMap("conf", { a: "a1" }), configMap("other", { b: "b1" }), nested]);
  await inside("nested", "printf c > /conf/sub/deep/scratch/c");
  await sync(configMap("other", { b: "b2" }));
  await expectFiles("b2a1b1c");
  await sync(configMap("conf", { a: "a2" }));
  await expectFiles("b2a2b1c");
});

test.concurrent("--delete --volumes statefulset/NAME removes the data of its claims", async () => {
  const labels = { app: "set" };
  const containers = [idle("main", { volumeMounts: [{ name: "data", mountPath: "/d" }] })];
  await sync({
    apiVersion: "apps/v1",
    kind: "StatefulSet",
    metadata: { name: "set" },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers } },
      volumeClaimTemplates: [{ metadata: { name: "data" } }],
    },
  });
  expect(existsSync(claimFolder("data-set-0"))).toBe(true);
  const { code, stderr } = await node.cli(["sync", "--delete", "--volumes", "statefulset/set"]);
  expect([code, existsSync(claimFolder("data-set-0"))]).toEqual([0, false]);
  expect(stderr).toContain("removed the data of claim default/data-set-0");
});

test.concurrent("--delete --volumes that times out says that the data stays, and how to remove it", async () => {
  const containers = [shell("main", "trap '' TERM; sleep 3600", { volumeMounts: [{ name: "data", mountPath: "/d" }] })];
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "slow" } }];
  await sync([claim("slow"), pod("slow", { containers, volumes })]);
  const remove = ["sync", "--delete", "--volumes"];
  const { code, stderr } = await node.cli([
    ...remove,
    "--grace-period",
    "60",
    "--timeout",
    "2s",
    "pod/slow",
    "pvc/slow",
  ]);
  expect([code, existsSync(claimFolder("slow"))]).toEqual([1, true]);
  expect(stderr).toContain("run: podwright sync --delete --volumes -n default pvc/slow");
  await podwright(["sync", "--delete", "--grace-period", "0", "pod/slow"]);
  await podwright([...remove, "-n", "default", "pvc/slow"]);
  expect(existsSync(claimFolder("slow"))).toBe(false);
});

test("a claim that someone else's container mounts is kept", async () => {
  mkdirSync(claimFolder("backed-up"), { recursive: true });
  const backup = await docker.createContainer({
    Image: BUSYBOX,
    name: `${node.name}-backup`,
    Cmd: ["sleep", "60"],
    HostConfig: { Binds: [`${claimFolder("backed-up")}:/d`], NetworkMode: "none" },
  });
  try {
    await backup.start();
    const { code, stderr } = await node.cli(["sync", "--delete", "--volumes", "pvc/backed-up"]);
    expect([code, existsSync(claimFolder("backed-up"))]).toEqual([1, true]);
    expect(stderr).toContain(`because container ${node.name}-backup uses it`);
  } finally {
    await backup.remove({ force: true });
  }
});

rootTest("a claim on a disk of its own stays mounted, and its data is said to be kept", async () => {
  const folder = claimFolder("disk");
  mkdirSync(folder, { recursive: true });
  await run("mount", "-t", "tmpfs", "disk", folder);
  writeFileSync(join(folder, "rows"), "precious");
  const { code, stderr } = await node.cli(["sync", "--delete", "--volumes", "pvc/disk"]);
  expect([code, readdirSync(folder)]).toEqual([1, ["rows"]]);
  expect(stderr).toContain(`is kept, because ${folder} is a mount point`);
});
