import { matchesLabels, type NodeTraits } from "../admission/node-selector";
import { isWithin, overlaps } from "../admission/one-writer";
import { locationOf, pathOfVolume } from "../admission/persistent-volume";
import type { Binding, Claim, PersistentVolume } from "../model/manifest";
import { fullName, type ObjectName } from "../model/pod";
import { parseQuantity } from "../model/quantity";
import { type Share, shareFrom } from "../model/share";
import { describeHolder, type PathHolder, PathHolders } from "./path-holders";
import { networkClassProblem } from "./storage-class";

/** A provisioner's name for a volume, as in an exported claim. Here the claim's own folder stands for it. */
const PROVISIONED = /^pvc-[0-9a-f-]{36}$/;
const TO_SHARE = "To share the folder, mount one claim in both pods, or use a hostPath";

/** A claim with a `warning` keeps its path, although the manifests no longer give it that. */
type Bound = { kind: "bound"; binding: Binding; warning?: string };

/** This is the outcome of a claim that is meant for a PersistentVolume. Any other has a folder of its own. */
type NewOutcome = Bound | { kind: "waits"; reason: string };

/** A claim that has used its own folder may stay there, `instead` of what a new one would do. */
export type ClaimOutcome = NewOutcome | { kind: "stays"; instead: NewOutcome };

export interface BindingInput {
  claims: Claim[];
  volumes: PersistentVolume[];
  /** These are the stored bindings, by the claim's full name. The claim may be gone: its path still holds its data. */
  before: Record<string, Binding>;
  node: NodeTraits;
  /** withOwnFolders lists the claims that have a folder of their own, whether or not a manifest declares them. */
  withOwnFolders(): ObjectName[];
  ownPathOf(claim: ObjectName): string;
  /** isEmpty tells whether a folder is missing or known to be empty. */
  isEmpty(path: string): boolean;
  realPath(path: string): string;
  /** isPresent tells whether a manifest declares the claim, or a pod that mounts it. */
  isPresent(claim: string): boolean;
  /** runsOn tells whether a pod has started with the claim and not stopped. */
  runsOn(claim: string): boolean;
}

export interface BindingResult {
  /** A declared claim that simply uses its own folder has no outcome. */
  outcomes: Map<string, ClaimOutcome>;
  /** These are the bindings to store. */
  bindings: Record<string, Binding>;
}

/**
 * bindClaims decides where each claim's data is. A claim is bound to a path, and a volume's name only leads there. It
 * leaves that path for one reason: a manifest gives it another, which holds no other claim's data.
 *
 * For example, `db` is bound to the volume `a` at /one, and `cache` to `b` at /two. An edit swaps the two paths. Each claim
 * stays where its data is, so `db` is now bound to `b`. If `db` has `volumeName: a`, it stays on /one with a warning.
 */
export function bindClaims(input: BindingInput): BindingResult {
  const { claims, volumes, before } = input;
  const asksForVolume = (claim: Claim): boolean =>
    Boolean(claim.spec?.volumeName || claim.spec?.selector || networkClassProblem(claim));
  // Most nodes have no volume, and need not look at the disk.
  if (volumes.length + Object.keys(before).length === 0 && !claims.some(asksForVolume))
    return { outcomes: new Map(), bindings: {} };
  return new BindingRound(input).run();
}

class BindingRound {
  readonly #outcomes = new Map<string, ClaimOutcome>();
  readonly #before: Map<string, Binding>;
  readonly #smallestFirst: PersistentVolume[];
  readonly #withOwnFolders: Map<string, ObjectName>;
  readonly #holders: PathHolders;

  constructor(private readonly input: BindingInput) {
    const { volumes, before, isEmpty, runsOn } = input;
    this.#smallestFirst = volumes.toSorted(
      (a, b) => sizeOf(a) - sizeOf(b) || a.metadata.name.localeCompare(b.metadata.name),
    );
    const hasLapsed = (key: string, { volumeGone, location }: Binding): boolean =>
      volumeGone === true && (location.source === "nfs" || isEmpty(location.path)) && !runsOn(key);
    this.#before = new Map(Object.entries(before).filter(([key, binding]) => !hasLapsed(key, binding)));
    this.#withOwnFolders = new Map(input.withOwnFolders().map((name) => [fullName(name), name]));
    this.#holders = new PathHolders([...this.#boundHolders(), ...this.#ownFolderHolders()]);
  }

  run(): BindingResult {
    const undecided = this.input.claims.flatMap((claim) => {
      const key = fullName(claim.metadata);
      const named =
        claim.spec?.volumeName || this.#smallestFirst.find((one) => reservationOf(one) === key)?.metadata.name;
      const binding = this.#before.get(key);
      if (!binding || (named && this.#isAnotherVolume(binding, named)))
        return { claim, key, named, rank: named ? 0 : claim.spec?.selector ? 1 : 2 };
      this.#decide(key, this.#continued(key, binding, named));
      return [];
    });
    // Those that say most about their volume choose first.
    undecided.sort((a, b) => a.rank - b.rank || a.key.localeCompare(b.key, "en", { numeric: true }));
    for (const { claim, key, named } of undecided) {
      const outcome = (named ? this.#byName(key, named) : this.#byMatch(key, claim)) ?? waitForShare(claim);
      if (!outcome) continue;
      this.#decide(key, outcome);
      if (!this.#before.has(key) && this.#staysInOwnFolder(claim.metadata, outcome))
        this.#outcomes.set(key, { kind: "stays", instead: outcome });
    }
    for (const { claim } of undecided) this.#refuseTakenOwnFolder(claim.metadata);
    return { outcomes: this.#outcomes, bindings: this.#bindingsAfter() };
  }

  #boundHolders(): PathHolder[] {
    return [...this.#before].flatMap(([claim, binding]) => {
      const active = this.input.isPresent(claim) && !binding.displaced;
      // The volume's path may have been edited while the claim was away, and its data moved there.
      const volume = active ? undefined : this.#volumeOf(binding);
      const left = [...(binding.earlierPaths ?? []), volume && this.#pathOf(volume)];
      return [
        { claim, path: this.#pathIn(binding), active },
        ...left.flatMap((path) => (path ? { claim, path, active: false } : [])),
      ];
    });
  }

  #ownFolderHolders(): PathHolder[] {
    return [...this.#withOwnFolders]
      .filter(([claim]) => !this.#before.has(claim))
      .map(([claim, name]) => ({ claim, path: this.#ownPath(name), active: this.input.isPresent(claim) }));
  }

  #decide(key: string, outcome: NewOutcome): void {
    this.#outcomes.set(key, outcome);
    if (outcome.kind === "bound") this.#holders.add({ claim: key, path: this.#pathIn(outcome.binding), active: true });
  }

  /** isAnotherVolume tells whether a name asks for another volume than the bound one, and not for that under a new name. */
  #isAnotherVolume(binding: Binding, name: string): boolean {
    const volume = this.#named(name);
    if (volume && this.#pathOf(volume) === this.#pathIn(binding)) return false;
    return name !== binding.volume || binding.volumeGone === true;
  }

  /** continued decides for a claim that has a binding, and has not asked for another volume. */
  #continued(key: string, binding: Binding, named: string | undefined): NewOutcome {
    const path = this.#pathIn(binding);
    const taker = binding.displaced ? this.#holders.rivalOf(key, path) : undefined;
    if (taker?.active)
      return { kind: "waits", reason: `its folder ${path} now ${describeHolder(taker, path)}. ${TO_SHARE}` };
    const { displaced: _, ...kept } = binding;
    const it = `the PersistentVolume "${binding.volume}"`;
    const volume = named ? this.#named(named) : this.#volumeOf(binding);
    if (!volume) {
      const warning = `${it} no longer names it. Put that back, or name another in the claim's volumeName`;
      return { kind: "bound", binding: kept, warning };
    }
    const edited = this.#pathOf(volume) ?? path;
    const rival = edited === path ? undefined : this.#holders.rivalOf(key, edited);
    if (!rival) return this.#outcomeOn(volume);
    const wayOut = "To use that path all the same, rename the volume, and name it in the claim's volumeName";
    const warning = `the new path of ${it}, ${edited}, ${describeHolder(rival, edited)}. ${wayOut}`;
    // The name has passed to the rival's volume, so its next edit is not about this claim.
    const volumeGone = !named && rival.active && rival.path === edited;
    return { kind: "bound", binding: { ...kept, ...(volumeGone && { volumeGone }) }, warning };
  }

  #byName(key: string, name: string): NewOutcome | undefined {
    const volume = this.#named(name);
    const it = `the PersistentVolume "${name}"`;
    if (!volume) {
      const reason = `${it} is in no manifest. Add it, or remove the claim's volumeName`;
      return PROVISIONED.test(name) ? undefined : { kind: "waits", reason };
    }
    const reserved = reservationOf(volume) ?? key;
    if (reserved !== key) return { kind: "waits", reason: `${it} belongs to the claim ${reserved}` };
    const path = this.#pathOf(volume);
    const rival = path === undefined ? undefined : this.#holders.rivalOf(key, path);
    if (path === undefined || !rival?.active) return this.#outcomeOn(volume);
    return { kind: "waits", reason: `${it}, at ${path}, ${describeHolder(rival, path)}. ${TO_SHARE}` };
  }

  #byMatch(key: string, { spec = {} }: Claim): NewOutcome | undefined {
    const { storageClassName = "", selector, accessModes = [], resources } = spec;
    const meant = this.#smallestFirst.filter(
      ({ metadata, spec }) =>
        (spec?.storageClassName ?? "") === storageClassName && matchesLabels(selector ?? {}, metadata.labels ?? {}),
    );
    const isFree = (volume: PersistentVolume): boolean => {
      const path = this.#pathOf(volume);
      return !reservationOf(volume) && (path === undefined || !this.#holders.rivalOf(key, path));
    };
    const options = meant
      .filter(isFree)
      .filter((volume) => sizeOf(volume) >= (parseQuantity(resources?.requests?.storage ?? 0) ?? 0))
      .filter(({ spec }) => accessModes.every((mode) => spec?.accessModes?.includes(mode) ?? true))
      .map((volume) => this.#outcomeOn(volume));
    const best = options.find(({ kind }) => kind === "bound") ?? options[0];
    const hasSelector = Object.keys(selector ?? {}).length > 0;
    if (best || !(hasSelector || (storageClassName && meant.length > 0))) return best;
    const wanted = hasSelector ? "its class and selector" : `the class "${storageClassName}"`;
    const reason = `no free PersistentVolume of ${wanted} has its size and access modes. Add one, or name one in volumeName`;
    return { kind: "waits", reason };
  }

  #staysInOwnFolder(claim: ObjectName, outcome: NewOutcome): boolean {
    if (!this.#withOwnFolders.has(fullName(claim))) return false;
    // Pods that have run on an empty folder are not made to wait for a volume that may never come.
    if (outcome.kind === "waits") return true;
    const path = this.#ownPath(claim);
    // A pod that has the folder may write to it at any time.
    return this.#pathIn(outcome.binding) !== path && (!this.input.isEmpty(path) || this.input.runsOn(fullName(claim)));
  }

  /** refuseTakenOwnFolder makes a claim wait if another is bound to its own folder. One that works there already goes on. */
  #refuseTakenOwnFolder(claim: ObjectName): void {
    const key = fullName(claim);
    if ((this.#outcomes.get(key)?.kind ?? "stays") !== "stays") return;
    const path = this.#ownPath(claim);
    const isTaken = this.#withOwnFolders.has(key) ? isWithin : overlaps;
    for (const [other, outcome] of this.#outcomes) {
      const held = outcome.kind === "bound" && this.#pathIn(outcome.binding);
      if (!held || !isTaken(held, path) || this.input.runsOn(key)) continue;
      const taken = describeHolder({ claim: other, path: held, active: true }, path);
      this.#outcomes.set(key, { kind: "waits", reason: `its folder ${path} ${taken}. ${TO_SHARE}` });
    }
  }

  /** bindingsAfter keeps a binding when its claim or its volume goes, so that what is put back finds the same data. */
  #bindingsAfter(): Record<string, Binding> {
    const after = new Map<string, Binding>();
    const acquired: string[] = [];
    const named = new Set(this.#smallestFirst.map((volume) => this.#pathOf(volume)));
    for (const [key, outcome] of this.#outcomes) {
      if (outcome.kind !== "bound") continue;
      const [was, path] = [this.#before.get(key), this.#pathIn(outcome.binding)];
      if (!was || was.displaced || this.#pathIn(was) !== path) acquired.push(path);
      const earlier = was ? [...(was.earlierPaths ?? []), this.#pathIn(was)] : [];
      const earlierPaths = [...new Set(earlier)].filter((one) => one !== path && named.has(one));
      const { earlierPaths: _, ...binding } = outcome.binding;
      after.set(key, { ...binding, ...(earlierPaths.length > 0 && { earlierPaths }) });
    }
    const ownFolders = this.#ownFolderHolders().filter(({ active }) => active);
    for (const [key, binding] of this.#before) {
      if (after.has(key)) continue;
      const path = this.#pathIn(binding);
      const displaced =
        acquired.some((one) => overlaps(path, one)) || ownFolders.some((one) => isWithin(path, one.path));
      const volumeGone = !this.input.isPresent(key) && !this.#volumeOf(binding);
      after.set(key, { ...binding, ...(displaced && { displaced }), ...(volumeGone && { volumeGone }) });
    }
    return Object.fromEntries(after);
  }

  /** volumeOf returns the volume that has a binding's path now, or else the one that has its name. */
  #volumeOf(binding: Binding): PersistentVolume | undefined {
    const atPath = this.#smallestFirst.filter((volume) => this.#pathOf(volume) === this.#pathIn(binding));
    const namesake = this.#named(binding.volume);
    if (namesake && atPath.includes(namesake)) return namesake;
    return atPath[0] ?? (binding.volumeGone ? undefined : namesake);
  }

  #outcomeOn(volume: PersistentVolume): NewOutcome {
    const location = locationOf(volume, this.input.node);
    if (typeof location === "string") return { kind: "waits", reason: location };
    return { kind: "bound", binding: { volume: volume.metadata.name, location } };
  }

  #named(name: string): PersistentVolume | undefined {
    return this.#smallestFirst.find(({ metadata }) => metadata.name === name);
  }

  #pathOf(volume: PersistentVolume): string | undefined {
    if (volume.spec?.nfs) return placeOfShare(shareFrom(volume.spec.nfs), volume.metadata.name);
    const path = pathOfVolume(volume);
    return path && this.input.realPath(path);
  }

  #pathIn({ volume, location }: Binding): string {
    return location.source === "nfs" ? placeOfShare(location, volume) : this.input.realPath(location.path);
  }

  #ownPath(claim: ObjectName): string {
    return this.input.realPath(this.input.ownPathOf(claim));
  }
}

/**
 * placeOfShare stands in for the path of an NFS volume. It has the volume's name in it, because a claim belongs to one
 * namespace, and so people give one share to several claims through a volume for each.
 */
function placeOfShare({ path }: Share, volume: string): string {
  return `${path} (${volume})`;
}

function waitForShare(claim: Claim): NewOutcome | undefined {
  const reason = networkClassProblem(claim);
  return reason === undefined ? undefined : { kind: "waits", reason };
}

function reservationOf({ spec }: PersistentVolume): string | undefined {
  const { namespace = "default", name } = spec?.claimRef ?? {};
  return name ? fullName({ namespace, name }) : undefined;
}

function sizeOf({ spec }: PersistentVolume): number {
  return parseQuantity(spec?.capacity?.storage ?? "") ?? Number.MAX_SAFE_INTEGER;
}
