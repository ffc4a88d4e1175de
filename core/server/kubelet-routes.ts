import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { Failure, failureCodeOf, isFailure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { SANDBOX_NAME } from "../model/container-config";
import { validateLogOptions } from "../model/log-options";
import { containersWithEphemeral } from "../model/pod";
import type { NodeView } from "../model/view";
import { decodeLogQuery, queryBoolean } from "./log-query";
import { type MetricsDeps, metricsRoutes } from "./metrics-routes";
import { type Call, HttpFailure, type Reply, type Route } from "./router";

export interface KubeletDeps extends MetricsDeps {
  /** `kubeletConfig` has the settings in force, in the form of a KubeletConfiguration. */
  kubeletConfig: object;
  logger: Logger;
}

// Each of these routes also has a form with the pod's UID after its name.
const STREAMING_PATHS = ["/exec/*/*/*", "/attach/*/*/*", "/portForward/*/*"].flatMap((path) => [path, `${path}/*`]);

/** The routes that an API server, metrics-server or Prometheus expects of a kubelet. */
export function kubeletRoutes(deps: KubeletDeps): Route[] {
  const { view } = deps;
  const get = (path: string, handle: Route["handle"]): Route => ({ methods: ["GET"], path, handle });
  return [
    {
      methods: ["GET", "HEAD"],
      path: "/healthz",
      handle() {
        const problem = deps.health();
        return problem === undefined ? { text: "ok" } : { status: 500, text: `${problem}\n` };
      },
    },
    get("/pods", async () => podList((await view.snapshot()).pods.map(({ pod }) => pod))),
    get("/runningpods", () => runningPods(deps)),
    get("/containerLogs/*/*/*", (call) => logs(view, call)),
    {
      methods: ["GET", "POST"],
      path: "/stats/summary",
      async handle({ query }) {
        const { statsSummary } = await import("../stats/summary");
        return { json: await statsSummary(deps, queryBoolean(query, "only_cpu_and_memory")) };
      },
    },
    ...metricsRoutes(deps),
    get("/configz", () => ({ json: { kubeletconfig: deps.kubeletConfig } })),
    ...STREAMING_PATHS.map(
      (path): Route => ({ methods: ["GET", "POST"], path, handle: (call) => refusePlain(view, call) }),
    ),
  ];
}

/** Returns the handler of a listener's `upgrade` event, which serves exec, attach and port forwarding. */
export function kubeletUpgrades(
  deps: KubeletDeps,
): (request: IncomingMessage, socket: Duplex, head: Buffer) => Promise<void> {
  return async (request, socket, head) => {
    // Until the handler has loaded, nothing else listens, and an unheard error would end the agent.
    socket.on("error", () => socket.destroy());
    try {
      const { handleUpgrade } = await import("./streaming/routes");
      await handleUpgrade(request, socket, head, deps);
    } catch (error) {
      deps.logger.warn("A streaming request failed", { error: messageOf(error) });
      socket.destroy();
    }
  };
}

function podList(items: object[]): Reply {
  return { json: { kind: "PodList", apiVersion: "v1", metadata: {}, items } };
}

/** Lists the pods that the engine runs now, whether or not they should run. */
async function runningPods({ runtime, view }: KubeletDeps): Promise<Reply> {
  const [containers, { pods }] = await Promise.all([runtime.list(), view.snapshot()]);
  const running = containers.filter(({ state }) => state === "running").map(({ identity }) => identity);
  return podList(
    [...Map.groupBy(running, ({ podUid }) => podUid)].map(([uid, identities]) => {
      const known = pods.find(({ pod }) => pod.metadata.uid === uid);
      const specs = known ? containersWithEphemeral(known.pod) : [];
      return {
        metadata: { name: identities[0]?.podName, namespace: identities[0]?.namespace, uid },
        spec: {
          containers: identities
            .filter(({ container }) => container !== SANDBOX_NAME)
            .map(({ container }) => ({ name: container, image: specs.find(({ name }) => name === container)?.image })),
        },
        status: {},
      };
    }),
  );
}

async function logs(view: NodeView, { params, query, signal }: Call): Promise<Reply> {
  const [namespace = "", name = "", container = ""] = params;
  const options = decodeLogQuery(query);
  try {
    validateLogOptions(options);
    return { type: "text/plain", stream: await view.logs({ namespace, name, container }, options, signal) };
  } catch (error) {
    if (isFailure(error, "usage")) throw new HttpFailure(422, error);
    // A failure with a code is the engine's fault. Any other is the caller's, such as asking before there is a log.
    throw isFailure(error, "failed") && !failureCodeOf(error) ? new HttpFailure(400, error) : error;
  }
}

async function refusePlain(view: NodeView, { params: [namespace = "", name = ""] }: Call): Promise<never> {
  if (!(await view.pod({ namespace, name })))
    throw new Failure("not-found", `pod "${name}" not found in namespace "${namespace}"`);
  throw new Failure("usage", 'this route streams: ask with "Connection: Upgrade" and "Upgrade: SPDY/3.1"');
}
