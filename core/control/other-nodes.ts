import { type Clock, SECOND, withDeadline } from "../lib/clock";
import { fullName } from "../model/pod";
import type { EngineHost } from "../model/runtime";
import type { SyncChange } from "../model/sync";

const PATIENCE = { what: "listing other nodes' pods", timeoutMs: 2 * SECOND };
const NAMES_SHOWN = 3;

/** otherNodeWarnings tells of each other node on this engine that runs a pod under a name that the sync creates. */
export async function otherNodeWarnings(
  { runtime, clock }: { runtime: Pick<EngineHost, "foreignPods">; clock: Clock },
  changes: SyncChange[],
): Promise<string[]> {
  const created = new Set(changes.filter(({ kind, action }) => kind === "Pod" && action === "create").map(fullName));
  if (created.size === 0) return [];
  // An engine that is away or slow is reported by the wait that follows, and must not fail the sync here.
  const foreign = await withDeadline(clock, PATIENCE, () => runtime.foreignPods()).catch(() => []);
  const twins = foreign
    .map((pod) => ({ ...pod, name: fullName({ namespace: pod.namespace, name: pod.podName }) }))
    .filter(({ name }) => created.has(name));
  return [...Map.groupBy(twins, ({ owner }) => owner)].map(([owner, pods]) => {
    const names = [...new Set(pods.map(({ name }) => name))].sort();
    const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
    return [
      `another node, "${pods[0]?.nodeName ?? owner}", already runs ${names.slice(0, NAMES_SHOWN).join(", ")}${more} on this engine, so this sync makes a second copy.`,
      "That node has another state folder: check --state-dir, whether you use sudo, and DOCKER_HOST. From another machine, use --host.",
      "If you meant that node, remove any copy with `podwright sync --delete`, and sync there.",
    ].join(" ");
  });
}
