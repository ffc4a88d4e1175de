import type { Owner } from "../../core/model/container-config";
import { keepsEnding } from "../../core/model/crashing";
import { type Container, containerStatusNamed, type Pod } from "../../core/model/pod";

export interface DebugOptions {
  image: string;
  command: string[];
  stdin: boolean;
  tty: boolean;
  user: Partial<Owner>;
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
      ...(user.uid !== undefined && { runAsUser: user.uid }),
      ...(user.gid !== undefined && { runAsGroup: user.gid }),
    },
  };
}

/** Returns why a container's PID namespace should not be joined, if so: the debug container would die when it ends. */
export function whyNoTarget(pod: Pod, container: string, now: number): string | undefined {
  if (!containerStatusNamed(pod, container)?.state?.running) return "is not running";
  return keepsEnding(pod, container, now) ? "keeps ending" : undefined;
}

/**
 * Chooses a user that can open /proc/PID/root of the target: root, by SYS_PTRACE, or one with both of the target's IDs.
 * A pod with a `runAsUser` gets the second. A user that was `asked` for wins, and gets the target's group if it is the
 * target's user.
 */
export async function userFor(
  { spec }: Pod,
  asked: number | undefined,
  targetOwner: () => Promise<Owner>,
): Promise<Partial<Owner>> {
  if ((asked ?? spec.securityContext?.runAsUser ?? 0) === 0) return { uid: 0 };
  const owner = await targetOwner();
  return asked === undefined || asked === owner.uid ? owner : { uid: asked };
}
