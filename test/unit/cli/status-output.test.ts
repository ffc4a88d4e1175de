import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { parse } from "yaml";
import { painterFor } from "../../../cli/output";
import { parseTrial } from "../../../cli/probe/trial-flags";
import { parseSelector } from "../../../cli/selector";
import { diagnose } from "../../../cli/status/diagnosis";
import { buildPage } from "../../../cli/status/page";
import type { Page, Query } from "../../../cli/status/query";
import { serialize } from "../../../cli/status/serialize";
import { summarize } from "../../../cli/status/summary";
import { MOST_QUEUED, watchStatus } from "../../../cli/status/watch";
import { timestamp } from "../../../core/lib/clock";
import type { PodEvent } from "../../../core/model/event";
import type { Container, ContainerState, ContainerStatus, PodStatus } from "../../../core/model/pod";
import type { ProbeState } from "../../../core/model/probe";
import type { NodeView, PodView, Snapshot } from "../../../core/model/view";
import { FakeClock } from "../../support/fake-clock";

const NOW = Date.parse("2030-01-01T00:00:00Z");
const before = (seconds: number) => timestamp(NOW - seconds * 1000);
const plain = painterFor({ isTTY: false });

type Member = Partial<ContainerStatus> & { spec?: Partial<Container> };
const running = (more: Member = {}): Member => ({
  state: { running: { startedAt: before(60) } },
  ready: true,
  started: true,
  ...more,
});
const waiting = (reason: string, more: Member = {}): Member => ({ state: { waiting: { reason } }, ...more });
const exit = (exitCode: number, reason?: string): ContainerState => ({
  terminated: { exitCode, reason, finishedAt: before(20) },
});
const ended = (exitCode: number, reason?: string, more: Member = {}): Member => ({
  state: exit(exitCode, reason),
  ...more,
});
const sidecar = (member: Member): Member => ({ ...member, spec: { restartPolicy: "Always" } });
const crashing = waiting("CrashLoopBackOff", { restartCount: 4, lastState: exit(1, "Error") });
const initializing = waiting("PodInitializing");

interface Sketch extends Partial<PodView> {
  apps?: Member[];
  inits?: Member[];
  status?: PodStatus;
  metadata?: object;
}

function viewOf({ apps = [running()], inits = [], status, metadata, ...more }: Sketch = {}): PodView {
  const specs = (prefix: string, members: Member[]) =>
    members.map(({ spec }, i) => ({ name: `${prefix}${i}`, image: "app:1", ...spec }));
  const statuses = (prefix: string, members: Member[]) =>
    members.map(({ spec: _, ...rest }, i) => ({
      name: `${prefix}${i}`,
      image: "",
      imageID: "",
      ready: false,
      restartCount: 0,
      ...rest,
    }));
  return {
    pod: {
      apiVersion: "v1",
      kind: "Pod",
      metadata: {
        name: "web",
        namespace: "default",
        uid: crypto.randomUUID(),
        creationTimestamp: before(300),
        ...metadata,
      },
      spec: { containers: specs("c", apps), initContainers: specs("i", inits), nodeName: "box" },
      status: {
        phase: "Running",
        podIP: "10.0.0.2",
        containerStatuses: statuses("c", apps),
        initContainerStatuses: statuses("i", inits),
        ...status,
      },
    },
    source: { kind: "file", origin: "/pods/web.yaml" },
    stopped: false,
    probes: [],
    retryAt: {},
    pulls: {},
    ...more,
  };
}

function probeState(more: Partial<ProbeState>): ProbeState {
  return { container: "c0", id: { runtime: "fake", id: "1" }, type: "readiness", verdict: false, streak: 0, ...more };
}

const snapshotOf = (more: Partial<Snapshot>): Snapshot => ({
  agentRunning: true,
  pods: [],
  services: [],
  workloads: [],
  problems: [],
  ...more,
});
const queryOf = (more: Partial<Query>): Query => ({
  topic: "pods",
  names: [],
  namespace: "default",
  selector: undefined,
  wide: false,
  ...more,
});

function pageOf(query: Partial<Query>, snapshot: Partial<Snapshot>, events: PodEvent[] = [], paint = plain) {
  const node = {
    inventory: async () => ({ objects: [] }),
    history: async () => ({ pods: [], notes: [] }),
    events: async () => events,
    report: () => Promise.reject(new Error("not asked for")),
  };
  return buildPage(queryOf(query), { node, snapshot: snapshotOf(snapshot), now: NOW, paint });
}

test.each<[string, Sketch]>([
  ["1/1 Running 0", {}],
  ["0/1 Running 0", { apps: [running({ ready: false })] }],
  ["1/2 CrashLoopBackOff 4", { apps: [running(), crashing] }],
  ["0/1 Completed 0", { apps: [ended(0, "Completed")] }],
  ["1/2 NotReady 0", { apps: [ended(0, "Completed"), running()] }],
  ["0/2 Error 0", { apps: [ended(0, "Completed"), ended(1, "Error")] }],
  ["0/1 ExitCode:7 0", { apps: [ended(7)] }],
  ["0/1 OutOfDisk 0", { status: { phase: "Failed", reason: "OutOfDisk", containerStatuses: [] } }],
  [
    "0/1 Init:1/2 2",
    { inits: [ended(0, "Completed", { restartCount: 2 }), running({ ready: false })], apps: [initializing] },
  ],
  ["0/1 Init:0/1 0", { inits: [initializing], apps: [initializing] }],
  ["0/1 Init:CrashLoopBackOff 4", { inits: [crashing], apps: [initializing] }],
  ["0/1 Init:ExitCode:2 0", { inits: [ended(2)], apps: [initializing] }],
  ["1/2 Init:1/2 0", { inits: [sidecar(running()), running()], apps: [initializing] }],
  ["2/2 Running 1", { inits: [ended(0, "Completed", { restartCount: 5 }), sidecar(running({ restartCount: 1 }))] }],
  [
    "1/2 Init:CrashLoopBackOff 4",
    { inits: [sidecar(crashing)], status: { conditions: [{ type: "Initialized", status: "True" }] } },
  ],
  ["1/1 Terminating 0", { metadata: { deletionTimestamp: before(0) } }],
  [
    "0/1 Error 0",
    { metadata: { deletionTimestamp: before(0) }, status: { phase: "Failed" }, apps: [ended(137, "Error")] },
  ],
])("kubectl's columns: %s", (columns, sketch) => {
  const { ready, total, status, restarts } = summarize(viewOf(sketch).pod);
  expect(`${ready}/${total} ${status} ${restarts}`).toBe(columns);
});

describe("the list", () => {
  const pods = [
    viewOf({ metadata: { name: "database", labels: { app: "db" } }, apps: [crashing] }),
    viewOf(),
    viewOf({ metadata: { namespace: "shop" } }),
  ];

  test("is laid out like kubectl's", async () => {
    expect((await pageOf({}, { pods })).lines).toEqual([
      "NAME       READY   STATUS             RESTARTS      AGE",
      "database   0/1     CrashLoopBackOff   4 (20s ago)   5m",
      "web        1/1     Running            0             5m",
    ]);
    expect(
      (await pageOf({ namespace: undefined, wide: true, selector: parseSelector("!app") }, { pods })).lines,
    ).toEqual([
      "NAMESPACE   NAME   READY   STATUS    RESTARTS   AGE   IP         NODE   NOMINATED NODE   READINESS GATES",
      "default     web    1/1     Running   0          5m    10.0.0.2   box    <none>           <none>",
      "shop        web    1/1     Running   0          5m    10.0.0.2   box    <none>           <none>",
    ]);
  });

  test("colour moves no column", async () => {
    const coloured = (await pageOf({}, { pods }, [], painterFor({ isTTY: true }, {}))).lines;
    expect(coloured[1]).toContain("\x1b[31m");
    expect(coloured.map((line) => Bun.stripANSI(line))).toEqual((await pageOf({}, { pods })).lines);
  });

  test("one name is a Pod, and anything else a PodList", async () => {
    expect((await pageOf({ names: ["web"] }, { pods })).data).toBe(pods[1]?.pod);
    expect((await pageOf({ namespace: "none" }, { pods })).data).toMatchObject({ kind: "PodList", items: [] });
  });

  test("tells of broken manifests, waiting edits, no agent and no engine", async () => {
    const successor = viewOf({ apps: [waiting("ErrImageNeverPull")] });
    const problems = [{ origin: "a.yaml", line: 3, field: "spec", message: "is required" }];
    const page = await pageOf(
      {},
      { pods: [viewOf({ successor })], problems, agentRunning: false, engineError: "no engine" },
    );
    expect(page.problems).toEqual([{ text: "a.yaml:3: spec: is required", isWarning: false }]);
    expect(page.notices.map(({ text }) => text).join("|")).toMatch(
      /edit of web.*app:1.*\|no agent.*\|no engine\n.*last seen/,
    );
  });

  test("services show ready and not-ready addresses apart", async () => {
    const addresses = { ready: [{ ip: "10.0.0.2", pod: "db-0" }], notReady: [] };
    const openPorts = [{ port: 30432, protocol: "TCP", servicePort: 5432 }];
    const given = { type: "NodePort", clusterIP: "10.96.0.7", selector: {}, portMappings: [], openPorts, problems: [] };
    const services = [{ namespace: "default", name: "db", ports: ["5432/TCP"], ...addresses, ...given }];
    expect((await pageOf({ topic: "services" }, { services })).lines).toEqual([
      "NAME   PORTS      READY             NOT READY   TYPE       ADDRESS     OPEN",
      "db     5432/TCP   10.0.0.2 (db-0)   <none>      NodePort   10.96.0.7   30432->5432/TCP",
    ]);
    for (const name of ["db", "svc/db", "service/db"])
      expect((await pageOf({ topic: "services", names: [name], namesOnly: true }, { services })).lines).toEqual([
        "service/db",
      ]);
  });
});

describe("the diagnosis", () => {
  const readinessProbe = { httpGet: { port: 80, path: "/up" } };
  const unready = running({ ready: false, spec: { readinessProbe } });
  const last = { result: "failure" as const, output: "503", at: NOW - 2000, durationMs: 1 };

  test.each<[string, Sketch]>([
    ["", {}],
    ["", { apps: [ended(0, "Completed")], status: { phase: "Succeeded" } }],
    ["Container c0 exited with code 1. Next attempt in 1m20s.", { apps: [crashing], retryAt: { c0: NOW + 79_100 } }],
    [
      "Container c0 was killed for using more than its memory limit of 32Mi.",
      { apps: [ended(137, "OOMKilled", { spec: { resources: { limits: { memory: "32Mi" } } } })] },
    ],
    [
      "Container c0 is not ready: its readiness probe is first due in 7s.",
      { apps: [unready], probes: [probeState({ nextAt: NOW + 7000 })] },
    ],
    [
      "Container c0 is not ready: its readiness probe failed 2s ago, 4 in a row (threshold 3). It said: 503. Next probe in 8s.",
      { apps: [unready], probes: [probeState({ last, streak: 4, nextAt: NOW + 8000 })] },
    ],
    [
      "Container c0 is running, but its liveness probe failed 2s ago, 2 in a row; at 3 the container is killed. It said: 503.",
      {
        apps: [running({ spec: { livenessProbe: readinessProbe } })],
        probes: [probeState({ type: "liveness", verdict: true, last, streak: 2 })],
      },
    ],
    [
      "Container c0 waits for its image app:1, which is being pulled (1Mi of 4Mi).",
      { apps: [waiting("ContainerCreating")], pulls: { "app:1": { doneBytes: 2 ** 20, totalBytes: 2 ** 22 } } },
    ],
    [
      "Container c0 waits for its image app:1, which is being pulled (11.8Mi of 94.2Mi).",
      { apps: [waiting("ContainerCreating")], pulls: { "app:1": { doneBytes: 12_345_678, totalBytes: 98_765_432 } } },
    ],
    ["The pod is stopping. Whatever still runs is killed in 30s.", { metadata: { deletionTimestamp: before(-30) } }],
  ])("says %j", (words, sketch) => {
    expect(diagnose(viewOf(sketch), NOW).join("\n")).toBe(words);
  });
});

test("no control character from a pod reaches the terminal", async () => {
  const evil = "a\x1b[2J\r\u009b\u202e\x07\nb";
  const probe = { exec: { command: [evil] } };
  const last = { result: "failure" as const, output: evil, at: NOW, durationMs: 1 };
  const view = viewOf({
    metadata: { labels: { a: evil } },
    source: { kind: "file", origin: evil },
    apps: [
      running({ ready: false, spec: { image: evil, args: [evil], readinessProbe: probe } }),
      { state: { terminated: { exitCode: 1, reason: evil, message: evil } } },
    ],
    probes: [probeState({ last })],
    successor: viewOf({ source: { kind: "file", origin: evil }, status: { message: evil } }),
  });
  const event = { type: "Warning" as const, reason: "Unhealthy", message: evil, count: 2, firstAt: NOW, lastAt: NOW };
  const events = [{ ...event, podUid: view.pod.metadata.uid, namespace: "default", podName: "web" }];
  const snapshot = { pods: [view], problems: [{ origin: evil, message: evil }] };
  for (const query of [{}, { names: ["web"] }, { topic: "events" as const }]) {
    const { lines, problems, data } = await pageOf(query, snapshot, events);
    const documents = await Promise.all([serialize(data, "json"), serialize(data, "yaml")]);
    expect(lines.join()).toContain("a\\x1b[2J");
    expect([...lines, ...problems, ...documents.flatMap((text) => text.split("\n"))].join()).not.toMatch(
      /[\p{Cc}\u202e]/u,
    );
  }
});

describe("YAML", () => {
  test.each(["yes", "n", "off", "~", "0644", "0o644", "0X1F", "1e3", "1_000", "1:30", "2001-01-01", "<<", ".5"])(
    "quotes the string %s",
    async (text) => expect(await serialize({ a: text }, "yaml")).toBe(`a: "${text}"`),
  );

  test("reads back the same", async () => {
    const text = fc.string({ unit: fc.constantFrom(..."a0 \n\t\r:#-'\"\\\u0085\u2028é") });
    const property = fc.asyncProperty(fc.array(text), async (args) => {
      expect(parse(`${await serialize({ args }, "yaml")}\n`, { version: "1.1" })).toEqual({ args });
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

test("a watch waits for a slow reader, and keeps only the latest snapshots for it", async () => {
  const clock = new FakeClock(NOW);
  const stop = new AbortController();
  const reader = Promise.withResolvers<void>();
  let shown = 0;
  const node: Partial<NodeView> = {
    stale: async () => [],
    async *watch() {
      for (let count = 0; count < 500; count++) {
        yield snapshotOf({ pods: [viewOf()] });
        await new Promise<void>((resolve) => clock.after(1, resolve));
      }
      await new Promise<void>((resolve) => clock.after(100, resolve));
      stop.abort();
    },
  };
  const watching = watchStatus({
    query: queryOf({}),
    display: { show: () => void shown++ },
    written: () => reader.promise,
    paint: plain,
    clock,
    signal: stop.signal,
    open: async () => node as NodeView,
  });
  await clock.advance(550);
  expect(shown).toBe(1);
  reader.resolve();
  await clock.advance(5000);
  await watching;
  expect(shown).toBe(1 + MOST_QUEUED);
});

test("a watch outlives its pod and its agent", async () => {
  const clock = new FakeClock(NOW);
  const stop = new AbortController();
  const pages: Page[] = [];
  const sessions = [
    [snapshotOf({ pods: [viewOf()] }), snapshotOf({})],
    [snapshotOf({ pods: [viewOf()], agentRunning: false })],
  ];
  const nodeOf = (snapshots: Snapshot[]): Partial<NodeView> => ({
    events: async () => [],
    inventory: async () => ({ objects: [] }),
    history: async () => ({ pods: [], notes: [] }),
    async *watch() {
      for (const snapshot of snapshots) {
        yield snapshot;
        await new Promise<void>((resolve) => clock.after(10, resolve));
      }
      if (sessions.length === 0) stop.abort();
      else throw new Error("the agent hung up");
    },
  });
  const watching = watchStatus({
    query: queryOf({ names: ["web"] }),
    display: { show: (page) => void pages.push(page) },
    paint: plain,
    clock,
    signal: stop.signal,
    open: async () => nodeOf(sessions.shift() ?? []) as NodeView,
  });
  await clock.advance(5000);
  await watching;
  expect(pages.map(({ items, notices }) => [items.size, notices[0]?.text.slice(0, 8)])).toEqual([
    [1, undefined],
    [0, 'pod "web'],
    [1, "no agent"],
  ]);
  expect(clock.pendingTimers).toBe(0);
});

describe("a probe on the command line", () => {
  const container = { name: "app", ports: [{ name: "admin", containerPort: 9000 }] };
  const none = { http: undefined, https: undefined, tcp: undefined, grpc: undefined, header: [] };
  const read = (flags: object, command?: string[]) => parseTrial({ ...none, ...flags }, command)?.(container);

  test.each([
    [{ http: "/up?a=b/c" }, { httpGet: { scheme: "HTTP", port: 9000, path: "/up?a=b/c" } }],
    [
      { https: ":8443", header: ["Host: a:1"] },
      { httpGet: { scheme: "HTTPS", port: 8443, httpHeaders: [{ name: "Host", value: "a:1" }] } },
    ],
    [{ tcp: "admin" }, { tcpSocket: { port: 9000 } }],
    [{ grpc: "50051/db.Main" }, { grpc: { port: 50051, service: "db.Main" } }],
  ])("%j", (flags, probe) => expect(read(flags)).toMatchObject(probe));

  test.each([
    { tcp: "0" },
    { tcp: "65536" },
    { tcp: "80/x" },
    { http: "healthz" },
    { http: "http://a/b" },
    { tcp: "1", grpc: "2" },
    { header: ["a: b"] },
    { http: "/", header: ["a: b\nc"] },
  ])("%j is refused", (flags) => expect(() => read(flags)).toThrow(expect.objectContaining({ kind: "usage" })));
});
