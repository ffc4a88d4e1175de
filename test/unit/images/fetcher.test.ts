import { afterEach, beforeEach, describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { HELPER_TIMEOUT_MS } from "../../../core/images/docker-config";
import { ImageFetcher } from "../../../core/images/fetcher";
import { ImageAccess } from "../../../core/images/image-access";
import { STALL_TIMEOUT_MS } from "../../../core/images/shared-pulls";
import { digest } from "../../../core/lib/digest";
import { Failure } from "../../../core/lib/errors";
import type { EventNote } from "../../../core/model/event";
import type { Secret } from "../../../core/model/manifest";
import type { Container, Pod } from "../../../core/model/pod";
import type { PullProgress } from "../../../core/model/runtime";
import { eventually } from "../../support/eventually";
import { FakeClock } from "../../support/fake-clock";
import { FakeRuntime } from "../../support/fake-runtime";

const APP = "r.example/app:1";

let clock: FakeClock;
let runtime: FakeRuntime;
let fetcher: ImageFetcher;
let home: string;
let secrets: Secret[];

beforeEach(() => {
  clock = new FakeClock();
  runtime = new FakeRuntime(clock);
  runtime.images.pullable.add(APP);
  home = mkdtempSync(join(tmpdir(), "home-"));
  fetcher = new ImageFetcher({ runtime, clock, env: { HOME: home, PATH: `${home}:/usr/bin:/bin` } });
  secrets = [];
});

afterEach(() => rmSync(home, { recursive: true }));

/** `outcome` is the image or the error. */
function start(fields: Partial<Container> = {}, pullSecrets: string[] = [], needsOwnLogin = false) {
  const container = { name: "main", image: APP, ...fields };
  const pod: Pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { namespace: "default", name: "web", uid: "1" },
    spec: { containers: [container], imagePullSecrets: pullSecrets.map((name) => ({ name })) },
  };
  const events: EventNote[] = [];
  const progress: PullProgress[] = [];
  const controller = new AbortController();
  const outcome = fetcher
    .fetch({
      pod,
      container,
      needsOwnLogin,
      objects: {
        secret: ({ namespace, name }) =>
          secrets.find(({ metadata }) => metadata.name === name && metadata.namespace === namespace),
        configMap: () => undefined,
        claim: () => undefined,
      },
      signal: controller.signal,
      onEvent: (note) => events.push(note),
      onProgress: (update) => progress.push(update),
    })
    .catch((error: Error) => error);
  return { outcome, events, progress, controller, reasons: () => events.map(({ reason }) => reason) };
}

async function fetched(...args: Parameters<typeof start>) {
  const started = start(...args);
  return { ...started, outcome: await started.outcome };
}

const pulls = () =>
  runtime.calls.flatMap((call) => (call.method === "pull" ? [{ image: call.args[0], ...call.args[1] }] : []));
const passwords = () => pulls().map(({ credentials }) => credentials?.password);
const pulling = (count: number) => eventually(() => pulls()[count - 1]);
const auths = (password: string) => ({ "r.example": { auth: btoa(`ann:${password}`) } });
const PULLED = { fromRegistry: true };

function addSecret(name: string, type: string, key: string, text: string, namespace = "default") {
  secrets.push({ kind: "Secret", metadata: { namespace, name }, type, data: { [key]: btoa(text) } });
}

function addLogin(name: string, password: string, namespace = "default") {
  const text = JSON.stringify({ auths: auths(password) });
  addSecret(name, "kubernetes.io/dockerconfigjson", ".dockerconfigjson", text, namespace);
}

function writeConfig(config: object | string) {
  mkdirSync(join(home, ".docker"), { recursive: true });
  writeFileSync(join(home, ".docker/config.json"), typeof config === "string" ? config : JSON.stringify(config));
}

function writeHelper(name: string, script: string) {
  writeFileSync(join(home, `docker-credential-${name}`), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
}

function demandPassword(password: string) {
  runtime.intercept((call, phase) => {
    if (call.method !== "pull" || phase !== "before") return;
    const given = call.args[1].credentials;
    if (given?.password === password) return;
    throw new Failure("failed", `denied: ${given?.password} in ${btoa(`${given?.username}:${given?.password}`)}`);
  });
}

describe("pull policy", () => {
  test("an absent image is pulled, between Pulling and Pulled", async () => {
    const { outcome, events, progress } = await fetched();
    expect(outcome).toMatchObject(PULLED);
    expect(events).toEqual([
      { type: "Normal", reason: "Pulling", message: `Pulling image "${APP}"`, container: "main" },
      { type: "Normal", reason: "Pulled", message: `Successfully pulled image "${APP}" in 0s`, container: "main" },
    ]);
    expect(progress).toEqual([{ doneBytes: 1000, totalBytes: 1000 }]);
    expect(clock.pendingTimers).toBe(0);
  });

  test.each(["IfNotPresent", "Never", undefined])("under %p a present image is used", async (imagePullPolicy) => {
    const image = runtime.images.add(APP, PULLED);
    const { outcome, events } = await fetched({ imagePullPolicy });
    expect(outcome).toEqual(image);
    expect(events).toMatchObject([
      { reason: "Pulled", message: `Container image "${APP}" already present on machine` },
    ]);
    expect(pulls()).toEqual([]);
  });

  test("Never does not pull an absent image", async () => {
    const { outcome, events } = await fetched({ imagePullPolicy: "Never" });
    const message = `Container image "${APP}" is not present with pull policy of Never`;
    expect(outcome).toMatchObject({ reason: "ErrImageNeverPull", message });
    expect(events).toMatchObject([{ type: "Warning", reason: "ErrImageNeverPull", message }]);
    expect(pulls()).toEqual([]);
  });

  test("no tag means latest, pulled every time, and a failure is not hidden by the old copy", async () => {
    runtime.images.add("app:latest", PULLED);
    const { outcome, events } = await fetched({ image: "app" });
    expect(pulls()).toMatchObject([{ image: "app:latest" }]);
    expect(outcome).toMatchObject({ reason: "ErrImagePull", message: "manifest for app:latest not found" });
    expect(events[1]).toMatchObject({
      type: "Warning",
      reason: "Failed",
      message: 'Failed to pull image "app": manifest for app:latest not found',
    });
  });

  test("an image built locally is pulled only when the manifest says Always", async () => {
    const image = runtime.images.add("app:latest", { fromRegistry: false });
    const { outcome, events } = await fetched({ image: "app" });
    expect(outcome).toEqual(image);
    expect(events).toMatchObject([
      { reason: "Pulled", message: expect.stringContaining("not known to come from a registry") },
    ]);
    expect((await fetched({ image: "app", imagePullPolicy: "Always" })).reasons()).toEqual(["Pulling", "Failed"]);
  });

  test("an invalid name never reaches the engine", async () => {
    const { outcome, reasons } = await fetched({ image: "a b" });
    expect(outcome).toMatchObject({
      reason: "InvalidImageName",
      message: `Failed to apply default image tag "a b": couldn't parse image name "a b": invalid reference format`,
    });
    expect(reasons()).toEqual(["InspectFailed"]);
    expect(runtime.calls).toEqual([]);
  });

  test.each(["image", "pull"] as const)("an engine that goes away during %s is not the image's fault", async (call) => {
    const away = new Failure("no-engine", "away");
    runtime.failNext(call, away);
    expect((await fetched()).outcome).toBe(away);
  });
});

describe("one pull at a time", () => {
  const joined = ({ progress }: { progress: PullProgress[] }) => eventually(() => progress.length > 0);
  const HALF = { doneBytes: 1, totalBytes: 2 };

  test("waiters share a pull and its progress, and one may leave", async () => {
    const release = runtime.hang("pull");
    const first = start();
    const pull = await pulling(1);
    pull.onProgress(HALF);
    const second = start();
    await joined(second);
    first.controller.abort();
    expect(await first.outcome).toBe(first.controller.signal.reason);
    expect(pull.signal.aborted).toBe(false);
    release();
    expect(await second.outcome).toMatchObject(PULLED);
    expect(pulls()).toHaveLength(1);
    expect([first.reasons(), second.reasons()]).toEqual([["Pulling"], ["Pulling", "Pulled"]]);
    expect(first.progress).toEqual([HALF]);
  });

  test("the last to leave ends the pull, and the next starts afresh", async () => {
    const release = runtime.hang("pull");
    const only = start();
    const pull = await pulling(1);
    only.controller.abort();
    await only.outcome;
    expect([pull.signal.aborted, clock.pendingTimers]).toEqual([true, 0]);
    release();
    expect((await fetched()).outcome).toMatchObject(PULLED);
  });

  test("a pod with another login waits its turn, and gets its own answer", async () => {
    addLogin("right", "s3cret");
    const release = runtime.hang("pull");
    demandPassword("s3cret");
    const allowed = start({}, ["right"]);
    (await pulling(1)).onProgress(HALF);
    const anonymous = start();
    await joined(anonymous);
    expect(pulls()).toHaveLength(1);
    release();
    expect(await allowed.outcome).toMatchObject(PULLED);
    expect(await anonymous.outcome).toMatchObject({ reason: "ErrImagePull" });
  });

  test("another image does not wait", async () => {
    runtime.hang("pull");
    start();
    start({ image: "other:1" });
    await pulling(2);
    expect(pulls().map(({ image }) => image)).toContainAllValues([APP, "other:1"]);
  });

  test("a pull that is silent behind another waits while that one makes progress", async () => {
    for (const _ of [1, 2]) runtime.hang("pull");
    start();
    const busy = await pulling(1);
    const { outcome } = start({ image: "other:1" });
    const queued = await pulling(2);
    for (let step = 0; step < 3; step++) {
      await clock.advance(STALL_TIMEOUT_MS - 1);
      busy.onProgress({ doneBytes: step, totalBytes: 9 });
    }
    expect(queued.signal.aborted).toBe(false);
    await clock.advance(STALL_TIMEOUT_MS);
    expect(await outcome).toMatchObject({ reason: "ErrImagePull" });
  });

  test("a slow pull goes on, and a silent one fails", async () => {
    runtime.hang("pull");
    const { outcome } = start();
    const pull = await pulling(1);
    for (let step = 0; step < 3; step++) {
      await clock.advance(STALL_TIMEOUT_MS - 1);
      pull.onProgress({ doneBytes: step, totalBytes: 9 });
    }
    expect(pull.signal.aborted).toBe(false);
    await clock.advance(STALL_TIMEOUT_MS);
    expect(await outcome).toMatchObject({ reason: "ErrImagePull", message: "the pull made no progress for 5m0s" });
    expect(pull.signal.aborted).toBe(true);
  });
});

describe("logins", () => {
  test("secrets of both types are tried in turn, then the helper, then the config file", async () => {
    addLogin("new", "first");
    addSecret("old", "kubernetes.io/dockercfg", ".dockercfg", JSON.stringify(auths("second")));
    writeHelper("store", `echo '{"Username":"ann","Secret":"third"}'`);
    writeConfig({ credsStore: "store", auths: auths("fourth") });
    demandPassword("fourth");
    const { reasons } = await fetched({}, ["new", "old"]);
    expect(passwords()).toEqual(["first", "second", "third", "fourth"]);
    expect(reasons()).toEqual(["Pulling", "Pulled"]);
  });

  test("a failure names each login, and shows none even if the registry does", async () => {
    addLogin("stale", "hunter2");
    writeConfig({ auths: auths("letmein") });
    demandPassword("other");
    const { outcome, events } = await fetched({}, ["stale"]);
    const denied = "denied: [hidden] in [hidden] (with the login from";
    const message = `${denied} secret "stale"); ${denied} ${home}/.docker/config.json)`;
    expect(outcome).toMatchObject({ reason: "ErrImagePull", message });
    expect(events.at(-1)?.message).toBe(`Failed to pull image "${APP}": ${message}`);
  });

  test("missing and unusable secrets are warnings", async () => {
    addLogin("elsewhere", "hunter2", "other-namespace");
    addSecret("plain", "Opaque", ".dockerconfigjson", "{}");
    addSecret("broken", "kubernetes.io/dockerconfigjson", ".dockerconfigjson", "{hunter2");
    const { outcome, events } = await fetched({}, ["elsewhere", "plain", "broken", "absent"]);
    expect(outcome).toMatchObject(PULLED);
    expect(passwords()).toEqual([undefined]);
    expect(events.filter(({ reason }) => reason === "FailedToRetrieveImagePullSecret").map((e) => e.message)).toEqual([
      'Image pull secret "plain" is not used: its type is Opaque, and must be kubernetes.io/dockerconfigjson',
      'Image pull secret "broken" is not used: its key .dockerconfigjson must be JSON with an "auths" object',
      "Unable to retrieve some image pull secrets (elsewhere, absent); attempting to pull the image may not succeed.",
    ]);
  });

  test("no helper runs when a secret works", async () => {
    addLogin("right", "s3cret");
    writeHelper("store", `touch ${home}/ran`);
    writeConfig({ credsStore: "store" });
    expect((await fetched({}, ["right"])).outcome).toMatchObject(PULLED);
    expect(existsSync(join(home, "ran"))).toBe(false);
  });

  test("a registry's own helper beats the store, is asked by Docker's name for it, and may give a token", async () => {
    const server = "https://index.docker.io/v1/";
    writeHelper("hub", `echo "{\\"Username\\":\\"<token>\\",\\"Secret\\":\\"$1 $(cat)\\"}"`);
    writeConfig({ credsStore: "absent", credHelpers: { [server]: "hub" } });
    await fetched({ image: "busybox:1" });
    expect(pulls().map(({ credentials }) => credentials)).toEqual([{ server, identityToken: `get ${server}` }]);
  });

  test("DOCKER_CONFIG replaces ~/.docker", async () => {
    writeConfig({ auths: auths("home") });
    writeFileSync(join(home, "config.json"), JSON.stringify({ auths: auths("chosen") }));
    fetcher = new ImageFetcher({ runtime, clock, env: { HOME: home, DOCKER_CONFIG: home } });
    await fetched();
    expect(passwords()).toEqual(["chosen"]);
  });

  test("a helper that knows no login is no problem", async () => {
    writeHelper("store", "echo credentials not found in native keychain; exit 1");
    writeConfig({ credsStore: "store", auths: { "r.example": {} } });
    expect((await fetched()).reasons()).toEqual(["Pulling", "Pulled"]);
    expect(passwords()).toEqual([undefined]);
  });

  test.each([
    ["a broken file", '{"auths": hunter2', "", "is not a JSON object"],
    ["a huge file", " ".repeat(2 ** 20 + 1), "", "at most 1 MiB"],
    ["an absent helper", '{"credsStore":"absent"}', "", "not on podwright's PATH"],
    ["a helper named by a path", '{"credsStore":"x/../../bin/sh"}', "", "not on podwright's PATH"],
    ["a failing helper", '{"credsStore":"store"}', "echo hunter2; exit 7", "exit code 7"],
    ["a babbling helper", '{"credsStore":"store"}', "echo hunter2", "did not answer in JSON"],
  ])("%s is a warning, and the pull goes on", async (_name, config, script, problem) => {
    writeConfig(config);
    writeHelper("store", script);
    const { events, reasons } = await fetched();
    expect(reasons()).toEqual(["Pulling", "FailedToRetrieveCredentials", "Pulled"]);
    expect(events[1]?.message).toContain(problem);
    expect(events[1]?.message).not.toContain("hunter2");
  });

  test("a helper that hangs is killed", async () => {
    writeHelper("store", `echo $$ > ${home}/pid; exec sleep 600`);
    writeConfig({ credsStore: "store" });
    const { outcome, events } = start();
    const pid = await eventually(() => Number(readFileSync(join(home, "pid"), "utf8")) || undefined);
    await clock.advance(HELPER_TIMEOUT_MS);
    expect(await outcome).toMatchObject(PULLED);
    expect(events[1]?.message).toBe("docker-credential-store took longer than 30s");
    await eventually(() => !existsSync(`/proc/${pid}`));
  });
});

describe("a cluster's pod and an image that a login pulled", () => {
  let stored: string;
  const REFUSED = { reason: "ErrImagePull" };
  const tenant = async (pullSecrets: string[], fields: Partial<Container> = {}) =>
    (await fetched(fields, pullSecrets, true)).outcome;

  function restartAgent() {
    const store = {
      setting: () => JSON.parse(stored),
      putSetting: (_name: string, value: unknown) => {
        stored = JSON.stringify(value);
      },
      keyedDigest: digest,
    };
    const access = new ImageAccess({ runtime, store, logger: console });
    fetcher = new ImageFetcher({ runtime, access, clock, env: { HOME: home } });
  }

  beforeEach(() => {
    stored = "null";
    restartAgent();
    addLogin("right", "hush");
    addLogin("copy", "hush");
    addLogin("wrong", "guess");
  });

  test("the same login needs no pull, and any other is put to the registry, also after a restart", async () => {
    demandPassword("hush");
    expect(await tenant(["right"])).toMatchObject(PULLED);
    restartAgent();
    expect(await tenant(["wrong", "copy"])).toMatchObject(PULLED);
    expect(await tenant([])).toMatchObject(REFUSED);
    expect(await tenant(["wrong"])).toMatchObject(REFUSED);
    expect(await tenant([], { imagePullPolicy: "Never" })).toMatchObject({ reason: "ErrImageNeverPull" });
    expect((await fetched()).outcome).toMatchObject(PULLED);
    expect(passwords()).toEqual(["hush", undefined, "guess"]);
    expect(stored).not.toContain("hush");
  });

  test("its ID or another name is no way around the registry", async () => {
    await tenant(["right"]);
    const id = runtime.images.get(APP)?.id;
    runtime.images.add("other:1", { id });
    for (const image of [id, "other:1"]) expect(await tenant([], { image })).toMatchObject(REFUSED);
  });

  test("once the registry has served it to the node, every pod may use it", async () => {
    await tenant(["right"]);
    writeConfig({ auths: auths("node") });
    for (const pullSecrets of [[], [], ["wrong"]]) expect(await tenant(pullSecrets)).toMatchObject(PULLED);
    expect(passwords()).toEqual(["hush", "node"]);
  });

  test("an image that every pod could use stays so, whoever pulls it again", async () => {
    runtime.images.add(APP);
    await tenant(["right"], { imagePullPolicy: "Always" });
    expect(await tenant([], { imagePullPolicy: "Never" })).toMatchObject(PULLED);
  });

  test.each([false, true])("it is restricted before its pull has returned (after a crash: %p)", async (crashes) => {
    runtime.intercept((call, phase) =>
      call.method === "pull" && phase === "after" ? new Promise(() => {}) : undefined,
    );
    start({}, ["right"], true);
    await eventually(() => runtime.images.get(APP));
    if (crashes) restartAgent();
    expect(await tenant([], { imagePullPolicy: "Never" })).toMatchObject({ reason: "ErrImageNeverPull" });
  });

  test("an image that has gone is forgotten at the next pull", async () => {
    await tenant(["right"]);
    runtime.images.remove(APP);
    runtime.images.pullable.add("other:1");
    await tenant([], { image: "other:1" });
    expect(JSON.parse(stored)).toEqual({ restricted: {}, pulls: [] });
  });
});
