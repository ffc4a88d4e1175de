import { KUBE_DNS, usesClusterNames } from "../model/dns";
import { isSystem } from "../model/manifest";
import { fullName } from "../model/pod";
import { anyRunning } from "../model/record";
import type { SyncChange } from "../model/sync";
import type { NodeObjects } from "./node-objects";

const MOST_NAMED = 3;

/** nameServerNotes tells of the pods that an earlier release started, which will not use the name server that this sync starts. */
export function nameServerNotes({ records }: NodeObjects, changes: SyncChange[], system: SyncChange[]): string[] {
  if (!system.some((change) => change.action === "create" && fullName(change) === fullName(KUBE_DNS))) return [];
  const replaced = new Set(
    changes.filter(({ kind, action }) => kind === "Pod" && action !== "unchanged").map(fullName),
  );
  const names = records
    .all()
    .filter((record) => anyRunning(record) && !record.deletion && !isSystem(record) && usesClusterNames(record.pod))
    .filter(({ awaitsNameServer }) => !awaitsNameServer)
    .map(({ pod }) => fullName(pod.metadata))
    .filter((name) => !replaced.has(name));
  if (names.length === 0) return [];
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  const listed = `${names.sort().slice(0, MOST_NAMED).join(", ")}${more}`;
  return [
    `pods that an earlier version started find Services only in /etc/hosts, and by DNS once you restart them: ${listed}`,
  ];
}
