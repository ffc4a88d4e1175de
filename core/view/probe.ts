import { SECOND, withDeadline } from "../lib/clock";
import { Failure } from "../lib/errors";
import { parseContainerID } from "../model/container-id";
import { allContainerStatuses, containerNamed, type Probe } from "../model/pod";
import type { HandlerTarget } from "../model/probe";
import type { NodeState, NodeView, PodLocator, PodView } from "../model/view";
import { withConnection } from "../probes/connection";
import type { HandlerDeps, ProbeResult } from "../probes/handler";
import { addressOf, runProbe } from "../probes/run-probe";

const LOOPBACK_ADDRESSES = ["127.0.0.1", "::1"];
const LOOPBACK_TIMEOUT_MS = 2 * SECOND;

interface ProbeOnceDeps extends HandlerDeps, Pick<NodeState, "maskSecrets"> {
  locate: PodLocator;
}

/** Runs a probe once with the agent's own code, and looks for the mistake behind a failure. It records nothing. */
export function probeOnce({ locate, maskSecrets, ...tools }: ProbeOnceDeps): NodeView["probe"] {
  return async ({ container, ...pod }, probe) => {
    const view = await locate(pod);
    const target = targetIn(view, container);
    const run = await runProbe(tools, probe, target);
    const { result, at, durationMs } = run;
    const output = maskSecrets(view.pod, [run.output, run.body].filter(Boolean).join("\n").trim());
    const hint = result === "success" ? undefined : await hintFor(tools, probe, target, run);
    return { outcome: { result, output, at, durationMs }, ...(hint && { hint }) };
  };
}

function targetIn({ pod, sandbox }: PodView, name: string): HandlerTarget {
  const container = containerNamed(pod, name);
  const status = allContainerStatuses(pod.status).find((each) => each.name === name);
  const id = status?.state?.running && parseContainerID(status.containerID ?? "");
  if (!id || !sandbox) throw new Failure("failed", `container ${name} is not running, so it cannot be probed`);
  return { container, id, sandbox, podIP: pod.status.podIP ?? "" };
}

async function hintFor(
  tools: HandlerDeps,
  probe: Probe,
  target: HandlerTarget,
  { code }: ProbeResult,
): Promise<string | undefined> {
  if (code === "no-such-command")
    return "The image has no such command. It is run without a shell: for a script, use sh -c.";
  if (code === "connection-refused") return refusalHint(tools, probe, target);
  if (code === "not-tls") return "The server speaks plain HTTP. Use scheme: HTTP.";
  return undefined;
}

async function refusalHint(tools: HandlerDeps, probe: Probe, target: HandlerTarget): Promise<string | undefined> {
  const { host, port } = addressOf(probe, target);
  // After a redirect, the port that refused is another one.
  if (host !== target.podIP || (await listens(tools, target, host, port))) return undefined;
  for (const loopback of LOOPBACK_ADDRESSES) {
    if (!(await listens(tools, target, loopback, port))) continue;
    return (
      `The server listens only on ${loopback}. Probes and other pods connect to the pod's address, ${host}: ` +
      "make it listen on 0.0.0.0."
    );
  }
  const declared = (target.container.ports ?? []).map(({ containerPort }) => containerPort);
  const others = declared.length > 0 && !declared.includes(port) ? ` The container names ${declared.join(", ")}.` : "";
  return `Nothing in the pod listens on port ${port}.${others}`;
}

function listens(tools: HandlerDeps, { sandbox }: HandlerTarget, host: string, port: number): Promise<boolean> {
  return withDeadline(tools.clock, { what: "connecting", timeoutMs: LOOPBACK_TIMEOUT_MS }, (signal) =>
    withConnection(tools, { sandbox, host, port }, signal, async () => true),
  ).catch(() => false);
}
