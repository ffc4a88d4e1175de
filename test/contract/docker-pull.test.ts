import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { compareVersions } from "../../core/model/engine";
import type { PullProgress, RegistryCredentials } from "../../core/model/runtime";
import { docker } from "../support/engine";
import { basicAuth, startRegistry, type TestRegistry } from "../support/registry";
import { identityOf, sandboxConfig } from "../support/runtime-configs";
import { never, newOwner, PATIENCE_MS, realRuntime, rejectionOf, removeAll } from "./bench";

const containerdStore = JSON.stringify((await docker.info()).DriverStatus).includes("containerd");
/** Whether the engine can tell a pull from a build. */
const knowsOrigins = !containerdStore || compareVersions((await docker.version()).ApiVersion, "1.53") >= 0;

setDefaultTimeout(PATIENCE_MS);

const login = { username: "user", password: "s3cret?>>" };
const owner = newOwner();
const runtime = realRuntime(owner);
let registry: TestRegistry;

beforeAll(async () => {
  registry = await startRegistry(login);
});
afterAll(async () => {
  await removeAll(runtime);
  await registry.dispose();
});

function pull(reference: string, credentials?: RegistryCredentials, signal = never) {
  const progress: PullProgress[] = [];
  return runtime
    .pull(reference, { credentials, signal, onProgress: (step) => progress.push(step) })
    .then(() => progress);
}

/** The registry with no login, where `meddle` may answer a request in its place. */
function openProxy(meddle: (path: string, answer: Response) => Response | Promise<Response> = (_, answer) => answer) {
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch({ url, method, headers }) {
      const { pathname } = new URL(url);
      const sent = { accept: headers.get("accept") ?? "*/*", authorization: `Basic ${basicAuth(login)}` };
      return meddle(pathname, await fetch(`http://${registry.host}${pathname}`, { method, headers: sent }));
    },
  });
  return { host: `127.0.0.1:${server.port}`, [Symbol.asyncDispose]: () => server.stop(true) };
}

const isLayer = (path: string, { headers }: Response) =>
  path.includes("/blobs/") && Number(headers.get("content-length")) > 100_000;

test("pulls with credentials, tells its progress, and takes no tag as latest alone", async () => {
  const [latest, other] = await Promise.all([
    registry.push("team/app", "latest", { paddingBytes: 200_000 }),
    registry.push("team/app", "other"),
  ]);
  const name = `${registry.host}/team/app`;
  const credentials = { server: registry.host, ...login };
  const refusal = await rejectionOf(pull(name, { ...credentials, password: "wrong-one" }));
  expect(refusal.message).toMatch(/unauthorized|authentication/i);
  expect(refusal.message).not.toContain("wrong-one");

  const last = (await pull(name, credentials)).at(-1);
  // That store reports ten times a second, and so perhaps never.
  if (!containerdStore) expect(last?.totalBytes).toBeGreaterThan(200_000);
  expect(last?.doneBytes).toBe(last?.totalBytes);
  expect(await runtime.image(name)).toMatchObject({ fromRegistry: knowsOrigins, user: "" });
  expect(await runtime.image(latest.byDigest)).toEqual(await runtime.image(name));
  expect(await runtime.image(other.byTag)).toBeUndefined();
  expect((await rejectionOf(pull(`${name}:absent`, credentials))).kind).toBe("not-found");
});

// Never beside another pull: the engine shares the download of a layer, and its failure with it.
test("a pull that fails midway rejects", async () => {
  await registry.push("midway", "1", { paddingBytes: 200_000 });
  const gone = () => Response.json({ errors: [{ code: "BLOB_UNKNOWN", message: "blob unknown" }] }, { status: 404 });
  await using proxy = openProxy((path, answer) => (isLayer(path, answer) ? gone() : answer));
  expect((await rejectionOf(pull(`${proxy.host}/midway:1`))).message).toMatch(/blob|could not fetch content/);
  expect(await runtime.image(`${proxy.host}/midway:1`)).toBeUndefined();
});

test("a pull that hangs can be given up", async () => {
  await registry.push("hung", "1", { paddingBytes: 200_000 });
  const controller = new AbortController();
  await using proxy = openProxy((path, answer) => {
    if (!isLayer(path, answer)) return answer;
    controller.abort(new Error("given up"));
    return new Response(new ReadableStream());
  });
  expect((await rejectionOf(pull(`${proxy.host}/hung:1`, undefined, controller.signal))).message).toBe("given up");
});

test("a pause image is pulled if it is absent", async () => {
  await registry.push("pause", "1");
  await using proxy = openProxy();
  const pauseImage = `${proxy.host}/pause:1`;
  const config = sandboxConfig(identityOf({ podName: "custom", container: SANDBOX_NAME }));
  const missing = await rejectionOf(realRuntime(owner, { pauseImage: `${proxy.host}/pause:2` }).createSandbox(config));
  expect(missing.message).toContain("--pause-image");

  const sandbox = await realRuntime(owner, { pauseImage }).createSandbox(config);
  const [used, pulled] = [await runtime.inspect(sandbox), await runtime.image(pauseImage)];
  await runtime.remove(sandbox);
  await docker.getImage(pauseImage).remove();
  expect(pulled).toMatchObject({ id: used?.imageID, fromRegistry: knowsOrigins });
});

test("a name never matches an image by the beginning of its ID", async () => {
  const [{ Id = "" } = {}] = await docker.listImages();
  expect((await runtime.image(Id))?.id).toBe(Id);
  expect(await runtime.image(Id.slice("sha256:".length, 19))).toBeUndefined();
});

async function pulledID(reference: string) {
  await pull(reference, { server: registry.host, ...login });
  return (await runtime.image(reference))?.id ?? "";
}

// These two run in turn, since one's removal of an image can fail the other's listing or pull.
test("removes an image only when every name and no container is left to account for", async () => {
  const { byTag } = await registry.push("removal", "1");
  const id = await pulledID(byTag);
  const repo = `${registry.host}/second`;
  const names = [byTag, `${repo}:1`];
  await docker.getImage(id).tag({ repo, tag: "1" });
  expect(await runtime.removeImage(id, [byTag])).toBe(false);
  const stranger = await docker.createContainer({ Image: id, HostConfig: { NetworkMode: "none" } });
  expect(await runtime.removeImage(id, names).finally(() => stranger.remove())).toBe(false);
  expect((await docker.getImage(id).inspect()).RepoTags.toSorted()).toEqual(names);
  expect(await runtime.removeImage(id, names)).toBe(true);
  expect((await runtime.listImages()).map((image) => image.id)).not.toContain(id);
});

test("removes an image that was pulled by digest or has lost its tag, and leaves the tag", async () => {
  const { byTag } = await registry.push("moved", "1", { version: "old" });
  const old = await pulledID(byTag);
  await registry.push("moved", "1", { version: "new" });
  const current = await pulledID(byTag);
  expect(await runtime.removeImage(old, [byTag])).toBe(true);
  expect([await runtime.image(old), (await runtime.image(byTag))?.id]).toEqual([undefined, current]);

  const { byDigest } = await registry.push("pinned", "1");
  expect(await runtime.removeImage(await pulledID(byDigest), [byDigest])).toBe(true);
  expect(await runtime.image(byDigest)).toBeUndefined();
});
