import { afterAll, beforeAll, expect, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isReady } from "../../core/model/pod";
import { BUSYBOX, containerd, docker, runtimeName } from "../support/engine";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { idle, manifestText, pod, shell } from "../support/pods";

const node = testNode();
beforeAll(() => node.startAgent());
afterAll(() => node.dispose());

const FOR_EVER = "while :; do sleep 3600 & wait $!; done";

/** A pod whose containers write to a diary that outlives them. */
function withDiary(on, name, spec) {
  const folder = join(on.dir, name);
  mkdirSync(folder);
  const mounted = (container) => ({ ...container, volumeMounts: [{ name: "diary", mountPath: "/diary" }] });
  const volumes = [{ name: "diary", hostPath: { path: folder } }];
  const manifest = pod(name, {
    ...spec,
    volumes,
    containers: spec.containers.map(mounted),
    initContainers: spec.initContainers?.map(mounted),
  });
  const lines = () =>
    existsSync(join(folder, "log")) ? readFileSync(join(folder, "log"), "utf8").trim().split("\n") : [];
  const sync = async (...args) =>
    expect(await on.cli(["sync", "-", ...args], { stdin: manifestText(manifest) })).toMatchObject({ code: 0 });
  return { lines, sync };
}

const write = (text) => `echo ${text} >>/diary/log`;
const noting = (name, more) =>
  shell(
    name,
    `trap '${write(`${name} stops`)}; exit 0' TERM; touch /tmp/up; ${write(`${name} starts`)}; ${FOR_EVER}`,
    more,
  );

test.concurrent("init containers, sidecars and the app start in order and stop in reverse", async () => {
  const sidecar = (name) =>
    noting(name, {
      restartPolicy: "Always",
      startupProbe: { exec: { command: ["grep", "-q", name, "/diary/log"] }, periodSeconds: 1, failureThreshold: 30 },
    });
  const { lines, sync } = withDiary(node, "order", {
    initContainers: [shell("init", write("init")), sidecar("one"), sidecar("two")],
    containers: [noting("app")],
  });
  await sync();
  await eventually(() => lines().length === 4);
  await sync("--delete");
  expect(lines()).toEqual(["init", "one starts", "two starts", "app starts", "app stops", "two stops", "one stops"]);
});

test.concurrent("hooks run by exec, httpGet and sleep, and preStop comes before the signal", async () => {
  const cgi = `mkdir -p /www/cgi-bin; printf '#!/bin/sh\\n${write("web is called")}; echo; echo ok' >/www/cgi-bin/bye; chmod +x /www/cgi-bin/bye`;
  const web = shell("web", `trap '${write("web stops")}; exit 0' TERM; ${cgi}; httpd -p 80 -h /www; ${FOR_EVER}`, {
    lifecycle: { postStart: { sleep: { seconds: 1 } }, preStop: { httpGet: { port: 80, path: "/cgi-bin/bye" } } },
  });
  const hook = (text) => ({
    exec: { command: ["sh", "-c", `until [ -e /tmp/up ]; do sleep 0.1; done; ${write(text)}`] },
  });
  const app = noting("app", { lifecycle: { postStart: hook("app is greeted"), preStop: hook("app is warned") } });
  const { lines, sync } = withDiary(node, "hooks", { containers: [web, app] });
  await sync();
  await sync("--delete");
  expect(lines().filter((line) => line.startsWith("web"))).toEqual(["web is called", "web stops"]);
  expect(lines().filter((line) => /^app (is|stops)/.test(line))).toEqual([
    "app is greeted",
    "app is warned",
    "app stops",
  ]);
});

test.concurrent("hung hooks block neither logs nor deletion", async () => {
  const hang = { exec: { command: ["sleep", "3600"] } };
  const main = shell("main", `trap 'exit 0' TERM; echo up; ${FOR_EVER}`, {
    lifecycle: { postStart: hang, preStop: hang },
  });
  node.write("hung.yaml", pod("hung", { containers: [main], terminationGracePeriodSeconds: 1 }));
  await eventually(async () => (await node.cli(["logs", "hung"])).stdout === "up\n");
  expect(isReady((await node.pod("hung")).status)).toBe(false);
  node.remove("hung.yaml");
  await eventually(async () => (await node.cli(["status", "hung"])).stderr.includes("not found"));
});

test.concurrent("the image's stop signal is sent once, and the deadline survives kill -9", async () => {
  await using own = testNode();
  const image = `localhost/${own.name}:usr1`;
  const source = await docker.createContainer({ Image: BUSYBOX, Cmd: ["true"], StopSignal: "SIGUSR1" });
  await source.commit({ repo: `localhost/${own.name}`, tag: "usr1" });
  await source.remove();
  try {
    const main = shell(
      "main",
      `trap '${write("USR1")}' USR1; trap '${write("TERM")}' TERM; ${write("up")}; ${FOR_EVER}`,
      { image },
    );
    const { lines, sync } = withDiary(own, "stop", { containers: [main] });
    const agent = await own.startAgent();
    await sync();
    await eventually(() => lines().includes("up"));
    const deleting = sync("--delete", "--grace-period", "600");
    await eventually(() => lines().includes("USR1"));
    const { deletionTimestamp } = (await own.pod("stop")).metadata;
    await agent.stop("SIGKILL");
    await own.startAgent();
    expect((await own.pod("stop")).metadata.deletionTimestamp).toBe(deletionTimestamp);
    await Promise.all([deleting, sync("--delete", "--grace-period", "1")]);
    expect(lines()).toEqual(["up", "USR1"]);
  } finally {
    await docker.getImage(image).remove({ force: true });
  }
});

test.concurrent("a status has the kubelet's shape", async () => {
  node.write("shape.yaml", pod("shape", { containers: [idle()] }));
  const { status } = await node.waitForPod("shape", (shown) => isReady(shown.status));
  const time = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/);
  const types = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
  expect(status).toEqual({
    observedGeneration: 1,
    phase: "Running",
    conditions: types.map((type) => ({
      type,
      observedGeneration: 1,
      status: "True",
      lastProbeTime: null,
      lastTransitionTime: time,
    })),
    hostIP: expect.any(String),
    hostIPs: [{ ip: status.hostIP }],
    podIP: expect.stringMatching(/^\d+\.\d+\.\d+\.\d+$/),
    podIPs: [{ ip: status.podIP }],
    startTime: time,
    containerStatuses: [
      {
        name: "main",
        state: { running: { startedAt: time } },
        lastState: {},
        ready: true,
        restartCount: 0,
        image: BUSYBOX,
        imageID: containerd ? expect.stringMatching(/^sha256:/) : (await docker.getImage(BUSYBOX).inspect()).Id,
        containerID: expect.stringMatching(`^${runtimeName}://[0-9a-f]{64}$`),
        started: true,
        resources: {},
      },
    ],
    qosClass: "BestEffort",
  });
});
