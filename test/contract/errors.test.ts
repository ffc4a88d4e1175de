import { afterAll, beforeAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import { type Clock, SECOND, systemClock } from "../../core/lib/clock";
import { failureCodeOf, isUnanswered } from "../../core/lib/errors";
import type { ContainerID } from "../../core/model/container-id";
import type { Runtime } from "../../core/model/runtime";
import { BUSYBOX } from "../support/engine";
import { FakeRuntime, type Method } from "../support/fake-runtime";
import {
  exitOf,
  IDLE,
  never,
  newOwner,
  PATIENCE_MS,
  realRuntime,
  rejectionOf,
  removeAll,
  startPod,
  type TestPod,
} from "./bench";

setDefaultTimeout(PATIENCE_MS);

function fake() {
  const [runtime, away] = [new FakeRuntime(systemClock), new FakeRuntime(systemClock)];
  runtime.images.add(BUSYBOX);
  away.setAway(true);
  return { runtime, away, timeOutNext: (method: Method) => runtime.timeOutNext(method, "before") };
}

function docker() {
  let hurried = false;
  const clock: Clock = {
    ...systemClock,
    after(delayMs, callback) {
      if (!hurried || delayMs < 30 * SECOND) return systemClock.after(delayMs, callback);
      hurried = false;
      queueMicrotask(callback);
      return () => {};
    },
  };
  const timeOutNext = () => {
    hurried = true;
  };
  const away = realRuntime(newOwner(), { host: "unix:///nonexistent/docker.sock" });
  return { runtime: realRuntime(newOwner(), { clock }), away, timeOutNext };
}

describe.each([
  ["the fake runtime", fake],
  ["the real runtime", docker],
])("the errors of %s", (_, create) => {
  const { runtime, away, timeOutNext } = create();
  let pod: TestPod;
  let created: ContainerID;
  let removed: ContainerID;

  beforeAll(async () => {
    pod = await startPod(runtime, "errors");
    created = await runtime.createContainer(pod.configOf("created", IDLE));
    removed = await runtime.createContainer(pod.configOf("removed", IDLE));
    await runtime.remove(removed);
  });
  afterAll(() => removeAll(runtime));

  const streams = { stdin: false, tty: false };
  const calls: Partial<Record<Method, (on: Runtime, id: ContainerID) => Promise<unknown>>> = {
    info: (on) => on.info(),
    list: (on) => on.list(),
    inspect: (on, id) => on.inspect(id),
    createSandbox: (on) => on.createSandbox(pod.config),
    createContainer: (on) => on.createContainer(pod.configOf("another", IDLE)),
    start: (on, id) => on.start(id),
    signal: (on, id) => on.signal(id, "kill"),
    remove: (on, id) => on.remove(id),
    image: (on) => on.image(BUSYBOX),
    listImages: (on) => on.listImages(),
    removeImage: (on) => on.removeImage(`sha256:${"0".repeat(64)}`, []),
    logs: (on, id) => on.logs(id, { signal: never }),
    exec: (on, id) => on.exec(id, { command: ["true"], ...streams }),
    attach: (on, id) => on.attach(id, streams),
    runCommand: (on, id) => on.runCommand(id, ["true"], never),
    dial: (on, sandbox) => on.dial({ sandbox, host: "127.0.0.1", port: 9, signal: never }),
    exchange: (on, sandbox) => on.exchange({ sandbox, host: "127.0.0.1", port: 9, signal: never }),
    usage: (on, id) => on.usage(id),
    diskUsage: (on, id) => on.diskUsage(id),
    logFile: (on, id) => on.logFile(id),
    files: (on, id) => on.files(id),
    mountsInUse: (on) => on.mountsInUse(),
    foreignPods: (on) => on.foreignPods(),
    removeHelpers: (on) => on.removeHelpers(),
  };
  const methods = Object.keys(calls) as Method[];
  const failure = async (method: Method, on: Runtime, id: ContainerID) => {
    const error = await rejectionOf(calls[method](on, id));
    return { kind: error.kind, code: failureCodeOf(error), unanswered: isUnanswered(error) };
  };

  test.each(methods)("%s with no engine", async (method) => {
    expect(await failure(method, away, created)).toEqual({ kind: "no-engine", unanswered: true });
  });

  test.each(methods)("%s past its deadline", async (method) => {
    timeOutNext(method);
    expect(await failure(method, runtime, created)).toEqual({
      kind: "failed",
      code: "engine-timeout",
      unanswered: true,
    });
  });

  test("usage is no error for a sandbox that is removed meanwhile", async () => {
    const { sandbox } = await startPod(runtime, "vanishing");
    // Docker samples once a second, so one reading is still waiting when the sandbox goes.
    const readToTheEnd = async () => (await runtime.usage(sandbox)) && readToTheEnd();
    const [last] = await Promise.all([readToTheEnd(), runtime.remove(sandbox)]);
    expect(last).toBeUndefined();
  });

  test.each<Method>(["start", "logs", "exec", "attach", "runCommand", "dial", "exchange", "files"])(
    "%s on a container that is gone",
    async (method) => {
      expect(await failure(method, runtime, removed)).toEqual({ kind: "not-found", unanswered: false });
    },
  );

  test.each<Method>(["exec", "runCommand", "dial", "exchange"])("%s on one that does not run", async (method) => {
    expect(await failure(method, runtime, created)).toEqual({ kind: "failed", unanswered: false });
  });

  test("attach on one that has ended", async () => {
    const ended = await runtime.createContainer(pod.configOf("ended", IDLE));
    await runtime.start(ended);
    await runtime.signal(ended, "kill");
    await exitOf(runtime, ended);
    expect(await failure("attach", runtime, ended)).toEqual({ kind: "failed", unanswered: false });
  });
});
