import { type Clock, MINUTE } from "../lib/clock";
import { runProgram } from "../lib/run-program";
import { fullName, type ObjectName, WORKLOAD_ANNOTATION } from "../model/pod";
import { FRONT_DOOR } from "../model/route";
import { isOnServer } from "../model/share";
import { traitsOf } from "../model/source-traits";
import { claimsOf } from "../podspec/references";
import { Catalog } from "../sources/catalog";
import { readStore } from "../store/sqlite-store";
import { SYSTEM_NAMESPACE } from "../system/objects";
import { claimsWithFolders } from "../volumes/claims";
import { StatePaths } from "../volumes/state-paths";
import { claimBinderOf } from "./node-claims";

export interface ClaimReport extends ObjectName {
  /** `Leftover` is data that no manifest names any more. A `Pending` claim has no folder yet. */
  state: "InUse" | "Unused" | "Leftover" | "Pending";
  path?: string;
  /** The PersistentVolume that it is bound to. Without one its folder is podwright's own. */
  volume?: string;
  /** This PersistentVolume has named its own folder, a part of it or a folder above, so `--volumes` leaves that alone. */
  keptFor?: string;
  /** As the manifest has it. Nothing enforces it. */
  requested?: string;
  /** `pod/db-0`, and `cronjob/backup` between its runs. */
  usedBy: string[];
}

export interface ClaimSize {
  bytes: number;
  /** Some of it could not be read. */
  partial: boolean;
}

/** The claims of manifests, from the state folder alone. It needs neither an agent nor an engine. */
export function listClaims(stateDir: string): ClaimReport[] {
  using store = readStore(stateDir);
  const catalog = new Catalog(store, () => false);
  // Only stored bindings are read, so the node's name and labels do not matter.
  const binder = claimBinderOf(catalog, { stateDir, store, node: { name: "", labels: {} }, records: () => [] });
  const paths = new StatePaths(stateDir);
  const withFolders = claimsWithFolders(paths);
  const pods = store.records().filter((record) => traitsOf(record).objects === "catalog");
  const users = [
    ...pods.map(({ pod }) => ({ pod, label: `pod/${pod.metadata.name}` })),
    ...catalog.pods().flatMap(({ pod }) => {
      const label = pod.metadata.annotations?.[WORKLOAD_ANNOTATION];
      return label?.startsWith("cronjob/") ? [{ pod, label }] : [];
    }),
  ];
  const declared = catalog.all("PersistentVolumeClaim").map(({ metadata }) => metadata);
  const names = new Map([...withFolders, ...declared].map((claim) => [fullName(claim), claim]));
  return [...names]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, { namespace, name }]): ClaimReport => {
      const claim = catalog.claim({ namespace, name });
      const binding = claim && binder.bindingOf({ namespace, name });
      const keptFor = binding ? undefined : binder.volumeOverOwnFolder({ namespace, name });
      const hasFolder = withFolders.some((one) => fullName(one) === key);
      const path = binding?.location.path ?? (hasFolder ? paths.claim({ namespace, name }) : undefined);
      // The front door's certificates wait there for its next route.
      const isOfProxy = namespace === SYSTEM_NAMESPACE && name === FRONT_DOOR;
      const usedBy = users
        .filter(({ pod }) => pod.metadata.namespace === namespace && claimsOf(pod).includes(name))
        .map(({ label }) => label);
      return {
        namespace,
        name,
        state:
          path === undefined
            ? "Pending"
            : usedBy.length > 0
              ? "InUse"
              : claim || keptFor || isOfProxy
                ? "Unused"
                : "Leftover",
        path,
        volume: binding?.volume,
        keptFor,
        requested: claim?.spec?.resources?.requests?.storage,
        usedBy: [...new Set(usedBy)].sort(),
      };
    });
}

/** The room that it takes on its own disk. Undefined if that cannot be told within a minute, and for an NFS share. */
export async function measureFolder(path: string, clock: Clock): Promise<ClaimSize | undefined> {
  if (isOnServer(path)) return undefined;
  const result = await runProgram(
    clock,
    { what: "du", timeoutMs: MINUTE },
    { command: ["du", "-skxH", "--", path], maxOutputBytes: 8192, onOverflow: "discard", sharesTerminal: true },
  ).catch(() => undefined);
  const kibibytes = Number.parseInt(result?.stdout ?? "", 10);
  return Number.isNaN(kibibytes) ? undefined : { bytes: kibibytes * 1024, partial: result?.exitCode !== 0 };
}
