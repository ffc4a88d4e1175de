import { matchesLabels, type NodeTraits } from "../admission/node-selector";
import { locationOf } from "../admission/persistent-volume";
import type { Binding, Claim, PersistentVolume } from "../model/manifest";
import { fullName, type ObjectName } from "../model/pod";
import { parseQuantity } from "../model/quantity";

/** A provisioner's name for a volume, as in an exported claim. Here the claim's own folder stands for it. */
const PROVISIONED = /^pvc-[0-9a-f-]{36}$/;

/** Of a claim that is meant for a PersistentVolume. Any other has a folder of its own. */
type NewOutcome = { kind: "bound"; binding: Binding } | { kind: "waits"; reason: string };

/** A claim that has used its own folder may stay there, `instead` of what a new one would do. */
export type ClaimOutcome = NewOutcome | { kind: "stays"; instead: NewOutcome };

export interface BindingInput {
  claims: Claim[];
  volumes: PersistentVolume[];
  /** By the claim's full name. The claim may be gone: its volume still holds its data. */
  before: Record<string, Binding>;
  node: NodeTraits;
  ownFolder(claim: ObjectName): "absent" | "empty" | "used";
}

/** By the claim's full name. A binding lasts until a manifest names another. */
export function bindClaims({ claims, volumes, before, node, ownFolder }: BindingInput): Map<string, ClaimOutcome> {
  const outcomes = new Map<string, ClaimOutcome>();
  const byName = new Map(volumes.map((volume) => [volume.metadata.name, volume]));
  const holders = new Map(Object.entries(before).map(([claim, { volume }]) => [volume, claim]));
  const declared = new Set(claims.map(({ metadata }) => fullName(metadata)));
  const smallestFirst = volumes.toSorted(
    (a, b) => sizeOf(a) - sizeOf(b) || a.metadata.name.localeCompare(b.metadata.name),
  );
  const reservedFor = (claim: string): PersistentVolume | undefined =>
    smallestFirst.find((volume) => reservationOf(volume) === claim);

  function outcomeOn(volume: PersistentVolume): NewOutcome {
    const location = locationOf(volume, node);
    if (typeof location === "string") return { kind: "waits", reason: location };
    return { kind: "bound", binding: { volume: volume.metadata.name, location } };
  }

  function byItsName(key: string, name: string): NewOutcome | undefined {
    const volume = byName.get(name);
    const it = `the PersistentVolume "${name}"`;
    if (!volume) {
      const reason = `${it} is in no manifest. Add it, or remove the claim's volumeName`;
      return PROVISIONED.test(name) ? undefined : { kind: "waits", reason };
    }
    const holder = holders.get(name);
    const rival = reservationOf(volume) ?? (holder && declared.has(holder) ? holder : key);
    return rival === key ? outcomeOn(volume) : { kind: "waits", reason: `${it} belongs to the claim ${rival}` };
  }

  function byMatch({ spec = {} }: Claim): NewOutcome | undefined {
    const { storageClassName = "", selector, accessModes = [], resources } = spec;
    const meant = smallestFirst.filter(
      ({ metadata, spec }) =>
        (spec?.storageClassName ?? "") === storageClassName && matchesLabels(selector ?? {}, metadata.labels ?? {}),
    );
    const options = meant
      .filter((volume) => !holders.has(volume.metadata.name) && !reservationOf(volume))
      .filter((volume) => sizeOf(volume) >= (parseQuantity(resources?.requests?.storage ?? 0) ?? 0))
      .filter(({ spec }) => accessModes.every((mode) => spec?.accessModes?.includes(mode) ?? true))
      .map(outcomeOn);
    const best = options.find(({ kind }) => kind === "bound") ?? options[0];
    const hasSelector = Object.keys(selector ?? {}).length > 0;
    if (best || !(hasSelector || (storageClassName && meant.length > 0))) return best;
    const wanted = hasSelector ? "its class and selector" : `the class "${storageClassName}"`;
    const reason = `no free PersistentVolume of ${wanted} has its size and access modes. Add one, or name one in volumeName`;
    return { kind: "waits", reason };
  }

  const undecided = claims.flatMap((claim) => {
    const key = fullName(claim.metadata);
    const named = claim.spec?.volumeName || reservedFor(key)?.metadata.name;
    const binding = before[key];
    if (!binding || (named && named !== binding.volume))
      return { claim, key, named, rank: named ? 0 : claim.spec?.selector ? 1 : 2 };
    const volume = byName.get(binding.volume);
    outcomes.set(key, volume ? outcomeOn(volume) : { kind: "bound", binding });
    return [];
  });
  // Those that say most about their volume choose first.
  undecided.sort((a, b) => a.rank - b.rank || a.key.localeCompare(b.key, "en", { numeric: true }));
  for (const { claim, key, named } of undecided) {
    const outcome = named ? byItsName(key, named) : byMatch(claim);
    if (!outcome) continue;
    if (outcome.kind === "bound") holders.set(outcome.binding.volume, key);
    const folder = before[key] ? "absent" : ownFolder(claim.metadata);
    // Pods that have run on an empty folder are not made to wait for a volume that may never come.
    const stays = folder === "used" || (folder === "empty" && outcome.kind === "waits");
    outcomes.set(key, stays ? { kind: "stays", instead: outcome } : outcome);
  }
  return outcomes;
}

function reservationOf({ spec }: PersistentVolume): string | undefined {
  const { namespace = "default", name } = spec?.claimRef ?? {};
  return name ? fullName({ namespace, name }) : undefined;
}

function sizeOf({ spec }: PersistentVolume): number {
  return parseQuantity(spec?.capacity?.storage ?? "") ?? Number.MAX_SAFE_INTEGER;
}
