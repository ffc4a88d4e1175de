import type { HTTPGetAction } from "kubernetes-types/core/v1";
import { SECOND, sleep } from "../lib/clock";
import { isUnanswered, messageOf } from "../lib/errors";
import { truncate } from "../lib/text";
import type { LifecycleHandler } from "../model/pod";
import type { HandlerTarget } from "../model/probe";
import type { Mask } from "../podspec/secret-mask";
import { type HandlerDeps, HOOK_USER_AGENT, MAX_KEPT_CHARACTERS } from "./handler";
import { httpGet } from "./http";
import { NotTls } from "./http-exchange";

const INTERRUPTED = "the hook was stopped before it finished";

/**
 * Runs a postStart or preStop hook, and resolves with what went wrong, if anything did. It has no time limit but the
 * signal. It rejects only when the engine does not answer, which is no fault of the hook.
 */
export async function runHook(
  tools: HandlerDeps & { mask: Mask },
  handler: LifecycleHandler,
  target: HandlerTarget,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (signal.aborted) return INTERRUPTED;
  const aborted = Promise.withResolvers<string>();
  const onAbort = (): void => aborted.resolve(INTERRUPTED);
  signal.addEventListener("abort", onAbort);
  try {
    await Promise.race([aborted.promise, perform(tools, handler, target, signal)]);
    return signal.aborted ? INTERRUPTED : undefined;
  } catch (error) {
    if (isUnanswered(error)) throw error;
    return truncate(tools.mask(messageOf(error)), MAX_KEPT_CHARACTERS);
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}

async function perform(
  tools: HandlerDeps,
  handler: LifecycleHandler,
  target: HandlerTarget,
  signal: AbortSignal,
): Promise<void> {
  if (handler.sleep) return sleep(tools.clock, handler.sleep.seconds * SECOND, signal);
  if (handler.httpGet) return call(tools, handler.httpGet, target, signal);
  if (!handler.exec) throw new Error("a hook needs one of exec, httpGet and sleep");
  // Unlike a probe's command, a hook's is not searched for $(VAR).
  const { command = [] } = handler.exec;
  const { exitCode, output } = await tools.runtime.runCommand(target.id, command, signal);
  const said = output.trim() && `: ${output.trim()}`;
  if (exitCode !== 0) throw new Error(`command '${truncate(command.join(" "), 200)}' exited with ${exitCode}${said}`);
}

/** As on the kubelet, any reply will do, and a server that does not speak TLS is asked again without it. */
async function call(
  tools: HandlerDeps,
  action: HTTPGetAction,
  target: HandlerTarget,
  signal: AbortSignal,
): Promise<void> {
  try {
    await httpGet(tools, { action, target, userAgent: HOOK_USER_AGENT }, signal);
  } catch (error) {
    if (!(error instanceof NotTls)) throw error;
    const httpHeaders = action.httpHeaders?.filter(({ name }) => name.toLowerCase() !== "authorization");
    const plain = { ...action, scheme: "HTTP", httpHeaders };
    await httpGet(tools, { action: plain, target, userAgent: HOOK_USER_AGENT }, signal);
  }
}
