import type { Container } from "../model/pod";
import type { PodContext } from "../model/pod-setup";
import { extendsEngineResolver } from "./resolv-conf";

/**
 * Tells whether a container can be created only once its sandbox runs. Volumes are mounted through the sandbox's
 * process, and variables may hold its address. The hosts file can get the address later as its last line, but not if
 * hostAliases must follow that line.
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
