import { MINUTE, SECOND } from "../../core/lib/clock";
import { type Container, containerStatusNamed, type Pod } from "../../core/model/pod";

/** A container whose last run was shorter than this will probably end during the debugging. */
const SHORT_RUN_MS = MINUTE;
/** The container counts as recovered once its present run has outlasted the last one by this much. */
const RECOVERED_AFTER_MS = 10 * SECOND;

export interface DebugOptions {
  image: string;
  command: string[];
  stdin: boolean;
  tty: boolean;
  user?: number;
  target?: string;
}

export function debugContainer({ image, command, stdin, tty, user, target }: DebugOptions): Container {
  return {
    name: `debugger-${crypto.randomUUID().slice(0, 5)}`,
    image,
    imagePullPolicy: "IfNotPresent",
    // Each `$` is escaped, or `$(...)` and `$$` would be expanded as in a manifest before the shell sees them.
    ...(command.length > 0 && { command: command.map((word) => word.replaceAll("$", () => "$$")) }),
    stdin,
    stdinOnce: stdin,
    tty,
    ...(target && { targetContainerName: target }),
    // The capability opens /proc/PID/root of another user's process.
    securityContext: {
      runAsNonRoot: false,
      capabilities: { add: ["SYS_PTRACE"] },
      ...(user !== undefined && { runAsUser: user }),
    },
  };
}

/** Returns why a container's PID namespace should not be joined, if so: the debug container would die when it ends. */
export function whyNoTarget(pod: Pod, container: string, now: number): string | undefined {
  const { state, lastState } = containerStatusNamed(pod, container) ?? {};
  if (!state?.running) return "is not running";
  const { startedAt = "", finishedAt = "" } = lastState?.terminated ?? {};
  const lastRunMs = Date.parse(finishedAt) - Date.parse(startedAt);
  const thisRunMs = now - Date.parse(state.running.startedAt ?? "");
  return lastRunMs < SHORT_RUN_MS && thisRunMs < lastRunMs + RECOVERED_AFTER_MS ? "keeps ending" : undefined;
}
