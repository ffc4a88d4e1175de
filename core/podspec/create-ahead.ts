import type { Container } from "../model/pod";
import type { PodContext } from "../model/pod-setup";
import { extendsEngineResolver } from "./resolv-conf";

/**
 * Whether a container can be created only once its sandbox runs: volumes are mounted through the sandbox's process, and
 * variables may hold its address. The hosts file can take the address later, as its last line, which aliases would precede.
 */
export function needsRunningSandbox({ pod, node }: PodContext, { env = [] }: Container): boolean {
  const { volumes = [], hostAliases = [] } = pod.spec;
  return (
    volumes.length > 0 ||
    hostAliases.length > 0 ||
    extendsEngineResolver(pod, node) ||
    env.some(({ valueFrom }) => valueFrom?.fieldRef?.fieldPath.startsWith("status.podIP"))
  );
}
