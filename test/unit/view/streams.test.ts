import { expect, test } from "bun:test";
import { PassThrough } from "node:stream";
import { Failure } from "../../../core/lib/errors";
import type { ContainerID } from "../../../core/model/container-id";
import type { ContainerState } from "../../../core/model/pod";
import type { DialRequest, ProcessSession } from "../../../core/model/runtime";
import type { PodView } from "../../../core/model/view";
import { containerStreams } from "../../../core/view/streams";
import { pod, webServer } from "../../support/pods";

const WEB = { namespace: "default", name: "web" };
const REQUEST = { command: ["ls"], stdin: false, tty: false };
const NEVER = new AbortController().signal;
const SILENT_PORT = 81;
const systemError = (code: string) => Object.assign(new Error(code), { code });

function setUp(state: ContainerState = { running: {} }, errors: Record<string, Error> = {}) {
  const status = {
    phase: "Running",
    podIP: "10.0.0.5",
    containerStatuses: [{ name: "app", state, containerID: "x://c1" }],
  };
  const view = {
    pod: { ...pod("web", { containers: [webServer("app", 8080)] }), status },
    source: { kind: "file" },
    sandbox: { runtime: "x", id: "s1" },
  } as PodView;
  const calls: string[] = [];
  const start = async ({ id }: ContainerID) => {
    calls.push(id);
    return {} as ProcessSession;
  };
  const dial = async ({ sandbox, host, port }: DialRequest) => {
    calls.push(`${sandbox.id} ${host} ${port}`);
    if (port === SILENT_PORT) await new Promise(() => {});
    if (errors[host]) throw errors[host];
    return new PassThrough();
  };
  return {
    view,
    calls,
    ...containerStreams({ runtime: { exec: start, attach: start, dial }, locate: async () => view }),
  };
}

test("exec and attach reach the container that runs now", async () => {
  const { exec, attach, calls } = setUp();
  await exec({ ...WEB, container: "app" }, REQUEST);
  await attach({ ...WEB, container: "app" }, REQUEST);
  expect(calls).toEqual(["c1", "c1"]);
});

test.each<[string, ContainerState, string, string]>([
  ["app", { waiting: { reason: "CrashLoopBackOff" } }, "failed", "not running: it is waiting (CrashLoopBackOff)"],
  ["app", { terminated: { exitCode: 3 } }, "failed", "not running: it ended with exit code 3"],
  ["ap", { running: {} }, "not-found", 'no container "ap". It has: app'],
])("exec in %s when %j says why not", async (container, state, kind, words) => {
  const failure = setUp(state).exec({ ...WEB, container }, REQUEST);
  await expect(failure).rejects.toMatchObject({ kind, message: expect.stringContaining(words) });
});

test("connect tries both loopback addresses, then the pod's own", async () => {
  const { connect, calls } = setUp(undefined, {
    "127.0.0.1": systemError("ECONNREFUSED"),
    "::1": systemError("EADDRNOTAVAIL"),
  });
  await connect(WEB, 80, NEVER);
  expect(calls).toEqual(["s1 127.0.0.1 80", "s1 ::1 80", "s1 10.0.0.5 80"]);
});

test("a refusal names the ports that the pod declares", async () => {
  const refused = systemError("ECONNREFUSED");
  const { connect } = setUp(undefined, {
    "127.0.0.1": refused,
    "::1": systemError("ENETUNREACH"),
    "10.0.0.5": refused,
  });
  await expect(connect(WEB, 80, NEVER)).rejects.toThrow(
    "nothing listens on port 80 of pod web. Its manifest names: 8080",
  );
});

test("connect gives up at once without an engine", async () => {
  const { connect, calls } = setUp(undefined, { "127.0.0.1": new Failure("no-engine", "away") });
  await expect(connect(WEB, 80, NEVER)).rejects.toMatchObject({ kind: "no-engine" });
  expect(calls).toHaveLength(1);
});

test("each connection goes to the sandbox of the moment", async () => {
  const { connect, calls, view } = setUp();
  await connect(WEB, 80, NEVER);
  view.sandbox = undefined;
  await expect(connect(WEB, 80, NEVER)).rejects.toThrow("pod web is not running");
  view.sandbox = { runtime: "x", id: "s2" };
  await connect(WEB, 80, NEVER);
  expect(calls).toEqual(["s1 127.0.0.1 80", "s2 127.0.0.1 80"]);
});

test("a burst of connections is dialled a few at a time, and holds up no other port", async () => {
  const { connect, calls } = setUp();
  for (let count = 0; count < 100; count++) connect(WEB, SILENT_PORT, NEVER);
  await Promise.all(Array.from({ length: 100 }, () => connect(WEB, 80, NEVER)));
  expect(calls.filter((call) => call.endsWith(` ${SILENT_PORT}`))).toHaveLength(4);
});
