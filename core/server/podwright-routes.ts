import { type Clock, sleep } from "../lib/clock";
import { Failure } from "../lib/errors";
import { isObject } from "../lib/json";
import { VERSION } from "../lib/version";
import type { ContainerID } from "../model/container-id";
import type { LogOptions } from "../model/log-options";
import type { ObjectName, Probe } from "../model/pod";
import type { ReachRequest } from "../model/reach";
import { DEBUG_STEPS, type DebugRequest, type NodeControl, type RestartRequest, type SyncRequest } from "../model/sync";
import type { ContainerRef, NodeView } from "../model/view";
import { isWorkloadKind } from "../model/workload";
import { fileRoutes } from "./file-routes";
import { type Call, type Reply, type Route, readJson } from "./router";
import { OWN_API } from "./wire";

export interface PodwrightRoutesDeps {
  view: NodeView;
  control: NodeControl;
  clock: Clock;
}

const SMALL_BODY_BYTES = 1024 * 1024;

// A snapshot costs more the more pods it has, so a busy node folds more changes into each.
const WATCH_PAUSE_MS_PER_POD = 1;

/**
 * Returns the routes that podwright's commands need beyond the kubelet's. They change what runs: serve them to the
 * owner only.
 */
export function podwrightRoutes({ view, control, clock }: PodwrightRoutesDeps): Route[] {
  const route = (method: string, name: string, handle: Route["handle"]): Route => ({
    methods: [method],
    path: `${OWN_API}/${name}`,
    handle,
  });

  async function* snapshotLines(signal: AbortSignal): AsyncGenerator<string> {
    for await (const snapshot of view.watch(signal)) {
      yield `${JSON.stringify(snapshot)}\n`;
      await sleep(clock, snapshot.pods.length * WATCH_PAUSE_MS_PER_POD, signal);
    }
  }

  return [
    route("GET", "ping", () => ({ json: { version: VERSION } })),
    route("GET", "snapshot", async () => ({ json: await view.snapshot() })),
    route("GET", "pod", async ({ query }) => ({
      json: { view: await view.pod({ namespace: query.get("namespace") ?? "", name: query.get("name") ?? "" }) },
    })),
    route("GET", "watch", ({ signal }) => stream("application/x-ndjson", snapshotLines(signal))),
    route("GET", "events", async ({ query }) => ({ json: await view.events(query.get("podUid") ?? undefined) })),
    route("GET", "history", async () => ({ json: await view.history() })),
    route("GET", "report", async () => ({ json: await view.report() })),
    route("GET", "inventory", async () => ({ json: await view.inventory() })),
    route("GET", "stale", async () => ({ json: await view.stale() })),
    route("POST", "logs", async (call) => {
      const { target, value } = await readTargeted<LogOptions>(call, "options");
      return stream("application/octet-stream", await view.logs(target, value, call.signal));
    }),
    route("POST", "probe", async (call) => {
      const { target, value } = await readTargeted<Probe>(call, "probe");
      return { json: await view.probe(target, value) };
    }),
    route("POST", "reach", async ({ request }) => {
      const body = await readJson(request, SMALL_BODY_BYTES);
      if (isReachCall(body)) return { json: await view.reach(body.pod, body.request) };
      throw new Failure(
        "usage",
        'the body needs "pod" (namespace, name) and "request" (host, port, protocol, timeoutMs)',
      );
    }),
    route("POST", "usage", async ({ request }) => {
      const body = await readJson(request, SMALL_BODY_BYTES);
      if (isListOf(body, (id) => hasText(id, "runtime", "id")))
        return { json: await view.usage(body as ContainerID[]) };
      throw new Failure("usage", "the body is not a list of container IDs (runtime, id)");
    }),
    ...fileRoutes(view),
    route("POST", "debug", async ({ request }) => {
      const body = await readJson(request, SMALL_BODY_BYTES);
      if (!isDebugRequest(body)) throw new Failure("usage", 'the body is not a debug request. Use "podwright debug".');
      await control.debug(body);
      return { json: {} };
    }),
    route("POST", "sync", async ({ request, query }) => {
      const body = await readJson(request);
      // Commands before 0.3.0 do not check the agent's version, and their requests would be misread as deletions.
      if (query.get("version") !== VERSION)
        throw new Failure(
          "usage",
          `the agent is podwright ${VERSION}. Sync with that version, or restart it with yours.`,
        );
      if (isSyncRequest(body)) return { json: await control.sync(body) };
      throw new Failure("usage", 'the body is not a sync request. Use "podwright sync".');
    }),
    route("POST", "restart", async ({ request }) => {
      const body = await readJson(request);
      if (isRestartRequest(body)) return { json: await control.restart(body) };
      throw new Failure("usage", 'the body is not a restart request. Use "podwright restart".');
    }),
  ];
}

function stream(type: string, stream: AsyncIterable<Uint8Array | string>): Reply {
  return { type, stream, failureInTrailer: true };
}

type JsonObject = Record<string, unknown>;

function hasText(value: unknown, ...fields: string[]): value is JsonObject {
  return isObject(value) && fields.every((field) => typeof value[field] === "string");
}

function isListOf(value: unknown, test: (item: unknown) => boolean): boolean {
  return Array.isArray(value) && value.every(test);
}

async function readTargeted<T>({ request }: Call, field: string): Promise<{ target: ContainerRef; value: T }> {
  const body = await readJson(request, SMALL_BODY_BYTES);
  if (isObject(body) && hasText(body.target, "namespace", "name", "container") && isObject(body[field])) {
    return { target: body.target as unknown as ContainerRef, value: body[field] as T };
  }
  throw new Failure("usage", `the body needs "target" (namespace, name, container) and "${field}"`);
}

/**
 * Checks only the request's outline: the command that sends it has validated the manifests, and has the agent's own
 * rights.
 */
function isSyncRequest(body: unknown): body is SyncRequest {
  const isPod = ({ metadata, spec }: JsonObject): boolean =>
    hasText(metadata, "uid") && isObject(spec) && isListOf(spec.containers, (container) => hasText(container, "name"));
  const isNodeObject = (object: unknown): boolean =>
    hasText(object, "kind") &&
    hasText(object.metadata, "namespace", "name") &&
    (object.kind !== "Pod" || isPod(object)) &&
    (!isWorkloadKind(String(object.kind)) || isObject(object.spec));
  const isDeclaration = (declaration: unknown): boolean =>
    hasText(declaration, "kind", "namespace", "name") && (!declaration.object || isNodeObject(declaration.object));
  return (
    isObject(body) &&
    ["apply", "prune", "delete", "rollback"].some((mode) => mode === body.mode) &&
    typeof body.dryRun === "boolean" &&
    isListOf(body.files, (file) => hasText(file, "origin") && isListOf(file.declarations, isDeclaration))
  );
}

function isReachCall(body: unknown): body is { pod: ObjectName; request: ReachRequest } {
  if (!isObject(body) || !hasText(body.pod, "namespace", "name") || !hasText(body.request, "host", "protocol"))
    return false;
  return Number.isInteger(body.request.port) && Number.isInteger(body.request.timeoutMs);
}

function isRestartRequest(body: unknown): body is RestartRequest {
  return isObject(body) && isListOf(body.targets, (target) => hasText(target, "kind", "namespace", "name"));
}

function isDebugRequest(body: unknown): body is DebugRequest {
  return (
    hasText(body, "podUid") &&
    DEBUG_STEPS.some((step) => step === body.step) &&
    hasText(body.container, "name", "image")
  );
}
