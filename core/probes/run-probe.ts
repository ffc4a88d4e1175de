import { SECOND, steadyNow, TimeoutError, withDeadline } from "../lib/clock";
import { formatDuration } from "../lib/duration";
import { Failure, isFailure, messageOf } from "../lib/errors";
import type { Probe } from "../model/pod";
import type { HandlerTarget, ProbeOutcome } from "../model/probe";
import { probeSettings } from "../podspec/probe-settings";
import { dialTargetOf, exchangeWith, hostAndPort } from "./connection";
import { commandOf, probeExec } from "./exec";
import { type HandlerDeps, NoResponse, type ProbeResult, portOf } from "./handler";
import { probeHttp, urlOf } from "./http";

export type ProbeRun = ProbeResult & ProbeOutcome;

const CONFIRM_TIMEOUT_MS = 2 * SECOND;
const KILL_PATIENCE_MS = 10 * SECOND;

/**
 * Runs a probe once. It rejects when the signal aborts, and when a bad result would say nothing about the container's
 * health: with a `no-engine` Failure if the engine is away or hangs, with a `not-found` one if the container has ended.
 */
export async function runProbe(
  tools: HandlerDeps,
  probe: Probe,
  target: HandlerTarget,
  signal?: AbortSignal,
): Promise<ProbeRun> {
  const { clock } = tools;
  const [at, begun] = [clock.now(), steadyNow(clock)];
  let attempt: Promise<ProbeResult> | undefined;
  try {
    const probeResult = await runWithTimeout(tools, probe, target, signal, (inTime) => {
      attempt = runHandler(tools, probe, target, inTime);
      return attempt;
    });
    const durationMs = steadyNow(clock) - begun;
    if (probeResult.result !== "success") await confirmRunning(tools, target, signal);
    return { ...probeResult, at, durationMs };
  } finally {
    // A command that timed out is still being killed. Neither the next probe nor our own exit may come before that.
    const killing = { what: "killing the command", timeoutMs: KILL_PATIENCE_MS, signal };
    if (probe.exec) await withDeadline(clock, killing, async () => attempt).catch(() => {});
  }
}

async function runWithTimeout(
  tools: HandlerDeps,
  probe: Probe,
  target: HandlerTarget,
  signal: AbortSignal | undefined,
  attempt: (signal: AbortSignal) => Promise<ProbeResult>,
): Promise<ProbeResult> {
  const { clock, runtime } = tools;
  const timeoutMs = probeSettings(probe).timeoutSeconds * SECOND;
  // A timeout is the container's fault only if the engine answered meanwhile. Asking afterwards would miss a stall
  // that has just ended, so a probe that is slow asks halfway through.
  let engineAnswered = false;
  const cancelQuestion = clock.after(timeoutMs / 2, () => {
    runtime.inspect(target.id).then(
      () => {
        engineAnswered = true;
      },
      () => {},
    );
  });
  try {
    return await withDeadline(clock, { what: "the probe", timeoutMs, signal }, attempt);
  } catch (error) {
    if (signal?.aborted || isFailure(error, "no-engine")) throw error;
    if (error instanceof NoResponse) return { result: "failure", output: error.message, code: error.code };
    if (!(error instanceof TimeoutError)) return { result: "error", output: messageOf(error) };
    if (!engineAnswered) throw engineStalled();
    return { result: "failure", output: timeoutMessage(probe, target, formatDuration(timeoutMs)) };
  } finally {
    cancelQuestion();
  }
}

async function runHandler(
  tools: HandlerDeps,
  probe: Probe,
  target: HandlerTarget,
  signal: AbortSignal,
): Promise<ProbeResult> {
  if (probe.exec) return probeExec(tools, probe.exec, target, signal);
  if (probe.httpGet) return probeHttp(tools, probe.httpGet, target, signal);
  if (probe.grpc) return (await import("./grpc")).probeGrpc(tools, probe.grpc, target, signal);
  if (!probe.tcpSocket) throw new Error("the probe has none of exec, httpGet, tcpSocket and grpc");
  await exchangeWith(tools, dialTargetOf(target, addressOf(probe, target)), signal);
  return { result: "success", output: "" };
}

/** Returns the host and port that an HTTP, TCP or gRPC probe connects to. */
export function addressOf(probe: Probe, { container, podIP }: HandlerTarget): { host: string; port: number } {
  const action = probe.httpGet ?? probe.tcpSocket;
  return { host: action?.host || podIP, port: portOf(container, action?.port ?? probe.grpc?.port ?? 0) };
}

function timeoutMessage(probe: Probe, target: HandlerTarget, limit: string): string {
  if (probe.exec) return `command timed out: "${commandOf(probe.exec, target).join(" ")}" timed out after ${limit}`;
  if (probe.httpGet) return `Get "${urlOf(probe.httpGet, target)}": context deadline exceeded (timeout ${limit})`;
  if (probe.grpc) return `timeout: health rpc did not complete within ${limit}`;
  return `dial tcp ${hostAndPort(addressOf(probe, target))}: i/o timeout`;
}

async function confirmRunning(
  { runtime, clock }: HandlerDeps,
  { id, container }: HandlerTarget,
  signal: AbortSignal | undefined,
): Promise<void> {
  const deadline = { what: "the engine", timeoutMs: CONFIRM_TIMEOUT_MS, signal };
  const details = await withDeadline(clock, deadline, () => runtime.inspect(id)).catch((error: unknown) => {
    throw error instanceof TimeoutError ? engineStalled() : error;
  });
  if (details?.state !== "running") throw new Failure("not-found", `container ${container.name} is no longer running`);
}

function engineStalled(): Failure {
  return new Failure("no-engine", "the engine is not answering, so the probe says nothing about the container");
}
