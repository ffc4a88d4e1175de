import { afterAll, beforeAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import { createDockerRuntime } from "../../core/docker/runtime";
import { systemClock } from "../../core/lib/clock";
import { compareVersions, MINIMUM_API_VERSION } from "../../core/model/engine";
import { EMPTY_IMAGE } from "../../core/model/image-reference";
import { NOT_STARTED_CODES, type Runtime } from "../../core/model/runtime";
import { BUSYBOX } from "../support/engine";
import { eventually } from "../support/eventually";
import { FakeRuntime } from "../support/fake-runtime";
import {
  awaitLog,
  exitOf,
  IDLE,
  logOf,
  never,
  newOwner,
  outcomeOf,
  PATIENCE_MS,
  realRuntime,
  rejectionOf,
  removeAll,
  startPod,
  type TestPod,
} from "./bench";

setDefaultTimeout(PATIENCE_MS);

/** The real engine runs the scripts below. The fake is told, by container name, what each would do. */
function fakeRuntime() {
  const fake = new FakeRuntime(systemClock);
  const output: Record<string, string> = { talker: "one\ntwo\nthree\n" };
  fake.images.add(BUSYBOX);
  fake.images.add(EMPTY_IMAGE);
  fake.behave("talker", { exitAfterMs: 0, exitCode: 3 });
  fake.behave("stubborn", { ignoresStop: true });
  fake.behave("broken", { startError: 'exec: "/missing": no such file or directory' });
  fake.onCommand(([name]) => {
    if (name === "sleep") return new Promise(() => {});
    if (name === "missing") return { exitCode: 127, output: "not found", notStarted: "no-such-command" };
    if (name === "/bin") return { exitCode: 126, output: "is a directory", notStarted: "other" };
    return name === "cat" ? { exitCode: 0, output: "" } : { exitCode: 7, output: "said\n" };
  });
  fake.intercept((call, phase) => {
    if (call.method !== "start" || phase !== "after") return;
    const container = fake.all().find(({ id }) => id.id === call.args[0].id);
    if (container) fake.writeLog(container.id, output[container.identity.container] ?? "ready\n");
  });
  return fake;
}

// Tests are not type-checked. The Docker runtime is an object of the type `Runtime`, so tsc keeps its keys complete.
test("the fake has every method of Runtime", () => {
  const methods = Object.keys(createDockerRuntime({ owner: newOwner(), clock: systemClock }));
  const fake = fakeRuntime();
  expect(methods).toContain("inspect");
  expect(methods.filter((method) => typeof fake[method] !== "function")).toEqual([]);
});

describe.each([
  ["the fake runtime", fakeRuntime, (fake, owner) => fake.addNeighbour(owner)],
  ["the real runtime", () => realRuntime(newOwner()), (_, owner) => realRuntime(owner)],
])("%s", (_, create: () => Runtime, neighbourOf) => {
  const runtime = create();
  let pod: TestPod;
  let idle: Awaited<ReturnType<TestPod["start"]>>;

  beforeAll(async () => {
    pod = await startPod(runtime, "shared");
    idle = await pod.start("idle", IDLE);
  });
  afterAll(() => removeAll(runtime));

  const stateInList = async (name: string, podUid = pod.uid) =>
    (await runtime.list(podUid)).filter(({ identity }) => identity.container === name).map(({ state }) => state);

  test("tells its version, which names its containers", async () => {
    const { name, apiVersion } = await runtime.version();
    if (name === "containerd") expect(apiVersion).toBe("v1");
    else expect(compareVersions(apiVersion, MINIMUM_API_VERSION)).toBeGreaterThanOrEqual(0);
    expect(idle.runtime).toBe(name);
    expect((await runtime.info()).architecture).toMatch(/^(amd64|arm64)$/);
  });

  test("gives a running sandbox an address, and its containers none", async () => {
    const sandbox = await runtime.inspect(pod.sandbox);
    expect(sandbox).toMatchObject({ state: "running", identity: pod.config.identity });
    expect(sandbox?.ip).toMatch(/^\d+\.\d+\.\d+\.\d+$/);
    expect(sandbox?.pid).toBeGreaterThan(0);
    expect((await runtime.inspect(idle))?.ip).toBeUndefined();
    expect(await runtime.list("another-pod")).toEqual([]);
  });

  test.concurrent("resizes a running container, but not below the least memory limit", async () => {
    const id = await pod.start("resized", IDLE);
    const { pid } = await runtime.inspect(id);
    await runtime.resize(id, { cpuShares: 512, cpuLimitMillis: 500, memoryLimitBytes: 2 ** 26 });
    await runtime.resize(id, { cpuShares: 512, cpuLimitMillis: 500, memoryLimitBytes: 2 ** 27 });
    const { features } = await runtime.info();
    const tiny = runtime.resize(id, { memoryLimitBytes: 2 ** 22 });
    if (features?.includes("smallMemoryLimits")) await tiny;
    else await expect(tiny).rejects.toMatchObject({ kind: "failed" });
    expect(await runtime.inspect(id)).toMatchObject({ state: "running", pid });
  });

  test.concurrent("creates an identity once, and another attempt beside it", async () => {
    const config = pod.configOf("twice", IDLE);
    const [first, second] = await Promise.all([runtime.createContainer(config), runtime.createContainer(config)]);
    expect(second).toEqual(first);
    expect(await runtime.createSandbox(pod.config)).toEqual(pod.sandbox);
    const details = await runtime.inspect(first);
    expect(details?.identity).toEqual(config.identity);
    expect(details).toMatchObject({ state: "created", imageID: (await runtime.image(BUSYBOX))?.id });
    expect(details?.startedAt ?? details?.exit).toBeUndefined();
    await runtime.createContainer({ ...config, identity: { ...config.identity, attempt: 1 } });
    expect(await stateInList("twice")).toEqual(["created", "created"]);
  });

  test.concurrent("starts, stops and removes, each as often as asked, and announces it", async () => {
    const own = await startPod(runtime, "watched");
    const watching = new AbortController();
    const opened = Promise.withResolvers<void>();
    let changes = 0;
    const onChange = (uid: string) => void (uid === own.uid && changes++);
    const watch = runtime.watch({ signal: watching.signal, onOpen: opened.resolve, onChange });
    await opened.promise;

    const id = await own.start("app", IDLE);
    await runtime.start(id);
    await eventually(() => changes >= 1);
    await awaitLog(runtime, id, "ready");
    const following = logOf(runtime, id, { follow: true });
    await runtime.signal(id, "stop");
    await eventually(() => changes >= 2);
    expect(await exitOf(runtime, id)).toMatchObject({ code: 0, oomKilled: false });
    expect(await following).toStartWith("ready\n");
    await runtime.signal(id, "stop");
    expect(await runtime.usage(id)).toBeUndefined();
    expect((await rejectionOf(runtime.runCommand(id, ["true"], never))).kind).toBe("failed");

    await Promise.all([runtime.remove(id), runtime.remove(id)]);
    await eventually(() => changes >= 3);
    await runtime.signal(id, "kill");
    expect(await runtime.inspect(id)).toBeUndefined();
    expect((await rejectionOf(runtime.start(id))).kind).toBe("not-found");
    expect((await rejectionOf(logOf(runtime, id))).kind).toBe("not-found");
    watching.abort();
    await watch;

    const late = await runtime.createContainer(own.configOf("late", IDLE));
    await runtime.signal(own.sandbox, "stop");
    expect((await exitOf(runtime, own.sandbox)).code).toBe(0);
    expect((await runtime.inspect(own.sandbox))?.ip).toBeUndefined();
    expect((await rejectionOf(runtime.start(late))).message).toMatch(
      /cannot join network .* non.running container|sandbox .* is not running/,
    );
    expect((await runtime.inspect(late))?.exit).toMatchObject({ code: 128, startError: expect.any(String) });
    expect(
      (await rejectionOf(runtime.dial({ sandbox: own.sandbox, host: "127.0.0.1", port: 80, signal: never }))).kind,
    ).toBe("failed");
  });

  test.concurrent("kills a container that ignores its stop signal", async () => {
    const id = await pod.start("stubborn", `trap "" TERM; echo ready; sleep 600`);
    await awaitLog(runtime, id, "ready");
    await runtime.signal(id, "stop");
    expect(await stateInList("stubborn")).toEqual(["running"]);
    await runtime.signal(id, "kill");
    expect((await exitOf(runtime, id)).code).toBe(137);
  });

  test.concurrent("keeps an exit code, its times and the log", async () => {
    const id = await pod.run("talker", "echo one; echo two; echo three; exit 3");
    const { createdAt = 0, startedAt = 0, exit, pid } = (await runtime.inspect(id)) ?? {};
    expect({ code: exit?.code, pid }).toEqual({ code: 3, pid: undefined });
    expect(startedAt).toBeGreaterThanOrEqual(createdAt);
    expect(exit?.finishedAt).toBeGreaterThanOrEqual(createdAt);
    expect(await logOf(runtime, id)).toBe("one\ntwo\nthree\n");
    expect(await logOf(runtime, id, { follow: true, tailLines: 2 })).toBe("two\nthree\n");
    expect(await logOf(runtime, id, { tailLines: 0 })).toBe("");
    expect(await logOf(runtime, id, { sinceMs: Date.now() + 60_000 })).toBe("");
    expect(await logOf(runtime, id, { sinceMs: createdAt - 1000, timestamps: true })).toMatch(
      /^(\d{4}-\S+Z [a-z]+\n){3}$/,
    );
  });

  test.concurrent("shows a container that failed to start as exited, with the cause", async () => {
    const id = await runtime.createContainer(pod.configOf("broken", "", { command: ["/missing"] }));
    expect(await rejectionOf(runtime.start(id))).toMatchObject({
      kind: "failed",
      message: expect.stringContaining("/missing"),
    });
    const details = await runtime.inspect(id);
    expect(details?.exit?.startError).toContain("/missing");
    expect(details?.exit?.code).toBeGreaterThan(0);
    expect(details?.startedAt).toBeUndefined();
    expect(await stateInList("broken")).toEqual(["exited"]);
  });

  test.concurrent("says that a missing image is not found", async () => {
    const image = "localhost/missing:1";
    expect(await runtime.image(image)).toBeUndefined();
    expect((await rejectionOf(runtime.createContainer(pod.configOf("none", IDLE, { image })))).kind).toBe("not-found");
  });

  test.concurrent("lists images, keeps one that is in use, and takes a missing one as removed", async () => {
    const id = (await runtime.image(BUSYBOX))?.id ?? "";
    expect(await runtime.removeImage(id, [BUSYBOX])).toBe(false);
    expect(await runtime.listImages()).toContainEqual({ id, names: expect.any(Array), sizeBytes: expect.any(Number) });
    expect((await runtime.image(BUSYBOX))?.id).toBe(id);
    expect(await runtime.removeImage(`sha256:${"0".repeat(64)}`, [BUSYBOX])).toBe(true);
  });

  test.concurrent("does not know another runtime's IDs", async () => {
    const foreign = { runtime: "cri-o", id: idle.id };
    expect(await runtime.inspect(foreign)).toBeUndefined();
    await runtime.remove(foreign);
    expect(await stateInList("idle")).toEqual(["running"]);
  });

  test.concurrent("runs a command, and rejects one that is given up", async () => {
    expect(await runtime.runCommand(idle, ["sh", "-c", "echo said >&2; exit 7"], never)).toEqual({
      exitCode: 7,
      output: "said\n",
    });
    const controller = new AbortController();
    const running = rejectionOf(runtime.runCommand(idle, ["sleep", "600"], controller.signal));
    controller.abort(new Error("given up"));
    expect((await running).message).toBe("given up");
  });

  test.concurrent("tells a command that could not start from one that failed", async () => {
    expect((await runtime.runCommand(idle, ["missing"], never)).notStarted).toBe("no-such-command");
    expect((await runtime.runCommand(idle, ["/bin"], never)).notStarted).toBe("other");
    expect((await runtime.runCommand(idle, ["sh", "-c", "missing"], never)).notStarted).toBeUndefined();
    const { code } = await outcomeOf(await runtime.exec(idle, { command: ["missing"], stdin: false, tty: false }));
    expect(NOT_STARTED_CODES).toContain(code);
  });

  test.concurrent("lists the running pods of other owners, and not its own", async () => {
    const nodeName = `${newOwner()}.example`;
    const owner = `${nodeName}.0123abcd`;
    const neighbour = neighbourOf(runtime, owner);
    neighbour.images?.add(BUSYBOX);
    const podsOfOwner = async (asker) => (await asker.foreignPods()).filter((one) => one.owner === owner);
    try {
      const theirs = await startPod(neighbour, "mailer");
      await theirs.start("app", IDLE);
      expect(await podsOfOwner(runtime)).toEqual([{ owner, nodeName, namespace: "default", podName: "mailer" }]);
      expect(await podsOfOwner(neighbour)).toEqual([]);
      expect(await runtime.list(theirs.uid)).toEqual([]);
      await neighbour.signal(theirs.sandbox, "kill");
      await exitOf(neighbour, theirs.sandbox);
      await eventually(async () => (await podsOfOwner(runtime)).length === 0);
    } finally {
      await removeAll(neighbour);
    }
  });

  test("keeps its own image while a container uses it", async () => {
    await runtime.createContainer(pod.configOf("own", "", { image: (await runtime.image(EMPTY_IMAGE)).id }));
    expect(await runtime.removeHelpers()).toBe(false);
    expect((await runtime.inspect(pod.sandbox))?.state).toBe("running");
  });

  test.concurrent("passes input and its end to an exec", async () => {
    const session = await runtime.exec(idle, { command: ["cat"], stdin: true, tty: false });
    session.stdin?.end("through");
    expect(await outcomeOf(session)).toEqual({ stdout: "through", stderr: "", code: 0 });
  });

  test.concurrent("rejects the exit code of a session that is closed", async () => {
    const session = await runtime.exec(idle, { command: ["cat"], stdin: true, tty: false });
    session.close();
    expect((await rejectionOf(session.exitCode)).message).toContain("closed");
  });

  test.concurrent("ends a followed log when its signal aborts", async () => {
    const controller = new AbortController();
    let seen = "";
    for await (const chunk of await runtime.logs(idle, { follow: true, signal: controller.signal })) {
      seen += Buffer.from(chunk);
      controller.abort();
    }
    expect(seen).toBe("ready\n");
  });

  test.concurrent("reports a closed port as refused", async () => {
    const dial = runtime.dial({ sandbox: pod.sandbox, host: "127.0.0.1", port: 9, signal: never });
    expect((await rejectionOf(dial)).code).toBe("ECONNREFUSED");
  });

  test.concurrent("measures usage, and a sandbox's network", async () => {
    const [app, sandbox] = await Promise.all([runtime.usage(idle), runtime.usage(pod.sandbox)]);
    expect(app?.memory.workingSetBytes).toBeGreaterThan(0);
    expect(app?.processes).toBeGreaterThan(0);
    expect(app?.network).toBeUndefined();
    expect(sandbox?.network?.map(({ name }) => name)).toEqual(["eth0"]);
  });
});
