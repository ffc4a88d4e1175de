import { afterAll, beforeAll, expect, test } from "bun:test";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { Container } from "../../core/model/pod";
import { BUSYBOX, docker, uniqueNodeName } from "../support/engine";
import { type ShownPod, type TestNode, testNode } from "../support/node";
import { oneShot, secret, shell } from "../support/pods";
import { basicAuth, removeImage, startRegistry, type TestRegistry } from "../support/registry";

const LOGIN = { username: "ann", password: "correct:horse-battery" };
const WRONG = { username: "ann", password: "wrong-staple" };

let open: TestRegistry;
let guarded: TestRegistry;

beforeAll(async () => {
  [open, guarded] = await Promise.all([startRegistry(), startRegistry(LOGIN)]);
});

afterAll(() => Promise.all([open.dispose(), guarded.dispose()]));

function printsVersion(name: string, container: Partial<Container>, pullSecrets: string[] = []) {
  return oneShot(name, "", {
    containers: [shell("main", "cat /version", container)],
    imagePullSecrets: pullSecrets.map((name) => ({ name })),
  });
}

function pullSecret(name: string, login: typeof LOGIN) {
  const config = JSON.stringify({ auths: { [guarded.host]: login } });
  return secret(name, { ".dockerconfigjson": config }, "kubernetes.io/dockerconfigjson");
}

function sync(node: TestNode, objects: object | object[], env = {}) {
  return node.cli(["sync", node.write("synced.yaml", objects), "--wait", "completed"], { env });
}

async function versionOf(node: TestNode, pod: string) {
  return (await node.cli(["logs", pod])).stdout;
}

function writeDockerConfig(node: TestNode, config: object) {
  mkdirSync(node.env.DOCKER_CONFIG, { recursive: true });
  writeFileSync(join(node.env.DOCKER_CONFIG, "config.json"), JSON.stringify(config));
}

/** A registry whose answers trickle until `hurry` is called. */
async function slowMirror(registry: TestRegistry) {
  const STEP = 64 * 1024;
  let slow = true;
  const server = createServer(async ({ url, method, headers }, response) => {
    const answer = await fetch(`http://${registry.host}${url}`, { method, headers: { accept: headers.accept ?? "" } });
    const bytes = await answer.bytes();
    response.writeHead(answer.status, answer.headers.toJSON());
    for (let offset = 0; offset < bytes.length; offset += STEP) {
      if (slow && offset > 0) await Bun.sleep(100);
      response.write(bytes.subarray(offset, offset + STEP));
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    hurry() {
      slow = false;
    },
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

test.concurrent("sync shows a pull's progress, between Pulling and Pulled", async () => {
  await open.push("big", "1", { paddingBytes: 8 * 2 ** 20 });
  using mirror = await slowMirror(open);
  const image = `${mirror.host}/big:1`;
  await using _pulled = { [Symbol.asyncDispose]: () => removeImage(image) };
  await using node = testNode();
  const running = node.spawn(["sync", node.write("big.yaml", printsVersion("big", { image })), "--wait", "completed"]);
  await running.waitFor(/big:1": \d\d?% of /);
  mirror.hurry();
  const { code, stderr } = await running.result;
  expect(stderr).toMatch(/Pulling image "\S+"\n.*% of .*Successfully pulled image/s);
  expect(code).toBe(0);
  expect(await versionOf(node, "big")).toBe("1");
});

test.concurrent("when a tag moves, Always follows it, IfNotPresent does not, and a digest stays", async () => {
  await using node = testNode();
  const old = await open.push("moving", "stable", { version: "old" });
  expect(await sync(node, printsVersion("first", { image: old.byTag }))).toMatchObject({ code: 0 });
  await open.push("moving", "stable", { version: "new" });
  expect(await sync(node, printsVersion("cached", { image: old.byTag }))).toMatchObject({ code: 0 });
  const pods = [
    printsVersion("always", { image: old.byTag, imagePullPolicy: "Always" }),
    printsVersion("pinned", { image: old.byDigest.replace("@", ":stable@"), imagePullPolicy: "Always" }),
  ];
  expect(await sync(node, pods)).toMatchObject({ code: 0 });
  const versions = await Promise.all(["cached", "always", "pinned"].map((pod) => versionOf(node, pod)));
  expect(versions).toEqual(["old", "new", "old"]);
});

test.concurrent("no tag pulls latest and no other, and a digest needs no tag", async () => {
  await using node = testNode();
  const [latest, other] = await Promise.all([open.push("plain", "latest"), open.push("plain", "other")]);
  const pods = [
    printsVersion("bare", { image: `${open.host}/plain` }),
    printsVersion("exact", { image: other.byDigest }),
  ];
  expect(await sync(node, pods)).toMatchObject({ code: 0 });
  expect([await versionOf(node, "bare"), await versionOf(node, "exact")]).toEqual(["latest", "other"]);
  expect((await docker.getImage(latest.byTag).inspect()).RepoTags).toEqual([latest.byTag]);
  await expect(docker.getImage(other.byTag).inspect()).rejects.toMatchObject({ statusCode: 404 });
});

test.concurrent("an image made on the engine runs as latest, with no pull", async () => {
  const image = `${open.host}/${uniqueNodeName()}`;
  await docker.getImage(BUSYBOX).tag({ repo: image, tag: "latest" });
  await using _tagged = { [Symbol.asyncDispose]: () => removeImage(image) };
  await using node = testNode();
  const { code, stderr } = await sync(node, oneShot("local", "", { containers: [shell("main", "true", { image })] }));
  expect(stderr).toContain("it is not known to come from a registry");
  expect(code).toBe(0);
});

test.concurrent("a private registry refuses no login and a wrong one, and no password is shown or stored", async () => {
  await using node = testNode();
  const { byTag: image } = await guarded.push("refused", "1");
  const { code, stdout, stderr } = await sync(node, [
    pullSecret("stale", WRONG),
    printsVersion("anonymous", { image }, ["absent"]),
    printsVersion("mistaken", { image }, ["stale"]),
  ]);
  expect(stderr).toContain("anonymous: Unable to retrieve some image pull secrets (absent)");
  expect(stderr).toMatch(/mistaken: Failed to pull image .*[Uu]nauthorized.*login from secret "stale"/);
  expect(code).toBe(1);
  const databases = readdirSync(node.stateDir, { withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = databases.map(({ name }) => readFileSync(join(node.stateDir, name), "latin1")).join();
  expect(stored).toContain("mistaken");
  const everything = [stdout, stderr, (await node.cli(["status", "mistaken"])).stdout, stored].join();
  expect([WRONG.password, basicAuth(WRONG)].filter((text) => everything.includes(text))).toEqual([]);
});

test.concurrent("a private registry opens to a secret, to config.json and to a credential helper", async () => {
  await using node = testNode();
  const pull = async (name: string, secrets: ReturnType<typeof secret>[] = []) => {
    const { byTag: image } = await guarded.push("private", name);
    const names = secrets.map(({ metadata }) => metadata.name);
    const env = { PATH: `${node.dir}:${process.env.PATH}` };
    expect(await sync(node, [...secrets, printsVersion(name, { image }, names)], env)).toMatchObject({ code: 0 });
    expect(await versionOf(node, name)).toBe(name);
  };
  await pull("by-secret", [pullSecret("stale", WRONG), pullSecret("fresh", LOGIN)]);

  writeDockerConfig(node, { auths: { [guarded.host]: { auth: basicAuth(LOGIN) } } });
  await pull("by-file");

  const answer = JSON.stringify({ Username: LOGIN.username, Secret: LOGIN.password });
  const script = `#!/bin/sh\n[ "$1 $(cat)" = "get ${guarded.host}" ] && echo '${answer}'\n`;
  writeFileSync(join(node.dir, "docker-credential-test"), script, { mode: 0o755 });
  writeDockerConfig(node, { credHelpers: { [guarded.host]: "test" } });
  await pull("by-helper");
});

test.concurrent("a missing image gives ErrImagePull, with the registry's answer", async () => {
  await using node = testNode();
  const waiting = ({ status }: ShownPod) => status.containerStatuses?.[0]?.state?.waiting;
  const image = `${open.host}/late:1`;
  await node.startAgent();
  node.write("late.yaml", printsVersion("late", { image }));
  const failed = await node.waitForPod("late", (pod) => waiting(pod)?.reason === "ErrImagePull");
  expect(failed.status.phase).toBe("Pending");
  expect(waiting(failed)?.message).toContain("not found");
});
