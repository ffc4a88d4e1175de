import { expect, test } from "bun:test";
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { archiveBusybox } from "../../scripts/lab/busybox";
import { writeImage } from "../../scripts/lab/image-archives";
import { run } from "../../scripts/tool";
import { BUSYBOX, containerd, criEndpoint } from "../support/engine";
import { eventually } from "../support/eventually";
import { type TestNode, testNode } from "../support/node";
import { idle, manifestText, pod, secret, webServer } from "../support/pods";

const sync = (node: TestNode, objects, ...flags: string[]) =>
  node.cli(["sync", "-", ...flags], { stdin: manifestText(objects) });
const inPod = async (node: TestNode, name: string, script: string) =>
  (await node.cli(["exec", name, "--", "sh", "-c", `${script} 2>&1`])).stdout.trim();

test.concurrent("in a user namespace, root is nobody on the node, and volumes, probes and cp work", async () => {
  await using node = testNode();
  const folder = join(node.dir, "data");
  mkdirSync(folder);
  const volumes = [
    { name: "host", hostPath: { path: folder } },
    { name: "keys", secret: { secretName: "keys", defaultMode: 0o400 } },
  ];
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${name}` }));
  const readinessProbe = { httpGet: { port: 8080 }, initialDelaySeconds: 0, periodSeconds: 1 };
  const spec = { hostUsers: false, volumes, containers: [webServer("main", 8080, { volumeMounts, readinessProbe })] };
  const objects = [secret("keys", { word: "swordfish" }), pod("one", spec), pod("two", spec)];
  expect(await sync(node, objects, "--timeout=40s")).toMatchObject({ code: 0 });

  const maps = await Promise.all(["one", "two"].map((name) => inPod(node, name, "cat /proc/self/uid_map")));
  const [one, two] = maps.map((text) => text.split(/\s+/).map(Number));
  for (const [inside, outside, length] of [one, two])
    expect([inside, outside >= 65536, length]).toEqual([0, true, 65536]);
  expect(Math.abs(one[1] - two[1])).toBeGreaterThanOrEqual(65536);

  expect(await inPod(node, "one", "cat /keys/word >/host/copy")).toBe("");
  expect([readFileSync(join(folder, "copy"), "utf8"), statSync(join(folder, "copy")).uid]).toEqual(["swordfish", 0]);

  writeFileSync(join(node.dir, "sent"), "hello");
  for (const target of ["/www/sent", "/host/sent"]) {
    expect(await node.cli(["cp", "sent", `one:${target}`])).toMatchObject({ code: 0, stderr: "" });
    expect(await inPod(node, "one", `stat -c %u:%g ${target}`)).toBe("0:0");
  }
});

test.concurrent("an image volume is read-only, and a pod waits for its image", async () => {
  await using node = testNode();
  const withImage = (name: string, reference: string) =>
    pod(name, {
      volumes: [{ name: "tools", image: { reference, pullPolicy: "Never" } }],
      containers: [idle("main", { volumeMounts: [{ name: "tools", mountPath: "/tools" }] })],
    });
  await node.startAgent();
  node.write("pods.yaml", [withImage("has", BUSYBOX), withImage("lacks", "localhost/absent:1")]);
  const stateOf = ({ status }) => status.containerStatuses?.[0].state;
  await node.waitForPod("has", (shown) => stateOf(shown)?.running);
  expect(await inPod(node, "has", "/tools/bin/busybox touch /tools/file")).toContain("Read-only file system");
  const lacks = await node.waitForPod("lacks", (shown) => stateOf(shown)?.waiting?.reason === "ErrImageNeverPull");
  expect(stateOf(lacks).waiting.message).toContain("localhost/absent:1");
});

test.concurrent("a manifest's pod may have resources of its own, and a small memory limit gets no warning", async () => {
  await using node = testNode();
  const containers = [idle("main", { resources: { limits: { memory: "5632Ki" } } }), idle("other")];
  const sized = pod("sized", { resources: { limits: { cpu: "500m", memory: "64Mi" } }, containers });
  for (const flags of [["--dry-run"], []]) {
    const { code, stderr } = await sync(node, sized, ...flags);
    expect([code, stderr]).toEqual([0, expect.not.stringContaining("warning")]);
  }
  const [top] = JSON.parse((await node.cli(["top", "sized", "-o", "json"])).stdout).items;
  expect([top.memoryBytes.limit, top.cpuMillis.limit]).toEqual([64 * 2 ** 20, 500]);
});

test.concurrent("a rollback returns to the image that ran, after another was imported under its tag", async () => {
  await using node = testNode();
  const repo = `localhost/${node.name}`;
  const layer = readFileSync(await archiveBusybox(node.dir));
  const load = (version: string) => {
    const archive = writeImage(join(node.dir, "image.tar"), [`${repo}:1`], layer, {
      Env: ["PATH=/bin", `V=${version}`],
    });
    return run(
      "ctr",
      "--address",
      criEndpoint.replace("unix://", ""),
      "--namespace",
      "k8s.io",
      "images",
      "import",
      archive,
    );
  };
  await load("one");
  const isKnown = async () =>
    (await containerd.call("ImageStatus", { image: { image: `${repo}:1` } }, { what: "asking" })).image;
  await eventually(isKnown);
  expect(
    await sync(node, pod("web", { containers: [idle("main", { image: `${repo}:1` })] }), "--app=shop"),
  ).toMatchObject({ code: 0 });
  await load("two");
  await eventually(async () => (await node.cli(["status"])).stderr.includes("stale"));
  expect(await node.cli(["restart", "--stale"])).toMatchObject({ code: 0 });
  expect(await inPod(node, "web", "echo $V")).toBe("two");
  expect(await node.cli(["rollback", "shop"])).toMatchObject({ code: 0 });
  expect(await inPod(node, "web", "echo $V")).toBe("one");
});
