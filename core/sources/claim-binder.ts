import { posix } from "node:path";
import { type FolderLookup, overlaps } from "../admission/one-writer";
import { pathOfVolume } from "../admission/persistent-volume";
import { realPath } from "../host/real-path";
import { messageOf } from "../lib/errors";
import type { Binding, ClaimedVolume, Diagnostic, ObjectLookup } from "../model/manifest";
import { fullName, type ObjectName, type Pod } from "../model/pod";
import { hasEverRun, hasStopped, type PodRecord } from "../model/record";
import { isOnServer } from "../model/share";
import type { Settings, Store } from "../model/store";
import { claimsOf } from "../podspec/references";
import { sandboxError } from "../podspec/setup-errors";
import type { Catalog } from "./catalog";
import { type BindingInput, type BindingResult, bindClaims, type ClaimOutcome } from "./claim-binding";

export interface ClaimBinderDeps extends Pick<BindingInput, "node" | "withOwnFolders" | "ownPathOf" | "isEmpty"> {
  records(): PodRecord[];
}

type Stored = Pick<Settings, "volumeBindings" | "foldersOfVolumes">;

interface VolumePath {
  volume: string;
  path: string;
}

/** ClaimBinder knows which claims are on PersistentVolumes. A binding is stored before a pod gets its volume. */
export class ClaimBinder {
  readonly #stored: Stored;
  /** These are the volumes as they were when `foldersOfVolumes` was last stored. */
  #lastVolumes: VolumePath[];

  constructor(
    private readonly catalog: Catalog,
    private readonly store: Pick<Store, "putSetting">,
    stored: Stored,
    private readonly deps: ClaimBinderDeps,
  ) {
    this.#stored = { ...stored };
    this.#lastVolumes = this.#volumePaths();
    catalog.changes.listen(() => {
      try {
        this.#saveFoldersOfVolumes();
        this.#saveBindings(this.#bind().bindings);
      } catch {
        // A pod that needs a binding stores it, or says why it cannot.
      }
    });
  }

  /** preview returns a binder for the catalog as a sync would leave it. That stores nothing. */
  preview(after: Catalog): ClaimBinder {
    return new ClaimBinder(after, { putSetting() {} }, this.#stored, this.deps);
  }

  /** lookupIn returns the objects that a manifest's pod may refer to. */
  lookupIn(namespace: string): ObjectLookup {
    const { catalog } = this;
    return {
      configMap: (name) => catalog.configMap(name),
      secret: (name) => catalog.secret(name),
      claim: (name) => catalog.claim(name),
      claimedVolume: (name) => this.#volumeOf({ namespace, name }),
    };
  }

  /** folders returns a lookup for one decision: it reads each path from disk only once, and asks no NFS server. */
  folders(): FolderLookup {
    const real = new Map<string, string>();
    return {
      claim: (name) => this.catalog.claim(name),
      pathOfClaim: (name) => this.bindingOf(name)?.location.path ?? this.deps.ownPathOf(name),
      realPath: (path) =>
        isOnServer(path) ? posix.join(path, ".").replace(/\/$/, "") : real.getOrInsertComputed(path, realPath),
    };
  }

  /** bindingOf returns a claim's binding as it was last stored, unless another claim has taken its path. */
  bindingOf(claim: ObjectName): Binding | undefined {
    const binding = this.#stored.volumeBindings[fullName(claim)];
    return binding?.displaced ? undefined : binding;
  }

  /** bindings returns the volume and path of each declared claim that is bound, by the claim's full name. */
  bindings(): Record<string, Binding> {
    const bound = [...this.#bind().outcomes].flatMap(([key, outcome]) =>
      outcome.kind === "bound" ? [[key, { volume: outcome.binding.volume, location: outcome.binding.location }]] : [],
    );
    return Object.fromEntries(bound);
  }

  /** outcomes says, by full name, what has become of each claim that is meant for a PersistentVolume. */
  outcomes(): BindingResult["outcomes"] {
    return this.#bind().outcomes;
  }

  /** volumeOverOwnFolder names a PersistentVolume whose path is, or was, at, in or above the claim's own folder. */
  volumeOverOwnFolder(claim: ObjectName): string | undefined {
    return this.#foldersOfVolumes()[fullName(claim)];
  }

  /** volumePathOf returns where a claim's data is, if that is a PersistentVolume's and so is never deleted. */
  volumePathOf(claim: ObjectName): string | undefined {
    const own = this.volumeOverOwnFolder(claim) === undefined ? undefined : this.deps.ownPathOf(claim);
    return this.bindingOf(claim)?.location.path ?? own;
  }

  /** warnings tells of claims that stay with their data, and do not go where the manifests say. */
  warnings(): Diagnostic[] {
    return [...this.#bind().outcomes].flatMap(([key, outcome]) => {
      const { claim, entry } = this.catalog.claims.get(key) ?? {};
      const message = claim && describeStay(key, outcome, this.deps.ownPathOf(claim.metadata));
      if (!entry || !message) return [];
      return { origin: entry.source.origin, line: entry.declaration.line, message, severity: "warning" as const };
    });
  }

  #volumeOf(claim: ObjectName): ClaimedVolume | undefined {
    const { outcomes, bindings } = this.#bind();
    const outcome = outcomes.get(fullName(claim));
    const subject = `the claim "${claim.name}"`;
    if (outcome?.kind === "waits") throw sandboxError(`${subject} is not bound: ${outcome.reason}`);
    try {
      this.#saveBindings(bindings);
    } catch (error) {
      if (outcome?.kind === "bound" && !this.bindingOf(claim))
        throw sandboxError(`cannot store the volume of ${subject}: ${messageOf(error)}`);
    }
    return this.bindingOf(claim)?.location;
  }

  #bind(): BindingResult {
    const { catalog, deps } = this;
    const [claims, volumes] = [catalog.all("PersistentVolumeClaim"), catalog.all("PersistentVolume")];
    const before = this.#stored.volumeBindings;
    const declared = new Set(claims.map(({ metadata }) => fullName(metadata)));
    let mounted: Set<string> | undefined;
    const isMounted = (key: string): boolean => {
      mounted ??= new Set(catalog.pods().flatMap(claimKeysOf));
      return mounted.has(key);
    };
    return bindClaims({
      ...deps,
      claims,
      volumes,
      before,
      realPath: this.folders().realPath,
      isPresent: (key) => declared.has(key) || isMounted(key),
      runsOn: (key) =>
        deps.records().some((one) => hasEverRun(one) && !hasStopped(one) && claimKeysOf(one).includes(key)),
    });
  }

  #saveBindings(bindings: Record<string, Binding>): void {
    if (Bun.deepEquals(bindings, this.#stored.volumeBindings)) return;
    this.store.putSetting("volumeBindings", bindings);
    this.#stored.volumeBindings = bindings;
  }

  /** volumePaths includes the path that a claim keeps after its volume's manifest has gone. */
  #volumePaths(): VolumePath[] {
    const declared = this.catalog.all("PersistentVolume").flatMap((volume) => {
      const path = pathOfVolume(volume);
      return path ? { volume: volume.metadata.name, path } : [];
    });
    const bound = Object.values(this.#stored.volumeBindings).filter(({ volumeGone }) => !volumeGone);
    return [...declared, ...bound.map(({ volume, location }) => ({ volume, path: location.path }))];
  }

  /** foldersOfVolumes remembers a folder for as long as it exists, because one command may delete its volume and its claim. */
  #foldersOfVolumes(): Record<string, string> {
    const volumes = [...this.#volumePaths(), ...this.#lastVolumes];
    const { foldersOfVolumes: known } = this.#stored;
    if (volumes.length + Object.keys(known).length === 0) return {};
    const lookup = this.folders();
    const found = this.deps.withOwnFolders().flatMap((claim) => {
      const own = lookup.realPath(this.deps.ownPathOf(claim));
      const volume = volumes.find(({ path }) => overlaps(lookup.realPath(path), own))?.volume ?? known[fullName(claim)];
      return volume === undefined ? [] : [[fullName(claim), volume]];
    });
    return Object.fromEntries(found);
  }

  #saveFoldersOfVolumes(): void {
    const folders = this.#foldersOfVolumes();
    if (!Bun.deepEquals(folders, this.#stored.foldersOfVolumes)) this.store.putSetting("foldersOfVolumes", folders);
    this.#stored.foldersOfVolumes = folders;
    this.#lastVolumes = this.#volumePaths();
  }
}

function claimKeysOf({ pod }: { pod: Pod }): string[] {
  return claimsOf(pod).map((name) => fullName({ namespace: pod.metadata.namespace, name }));
}

function describeStay(claim: string, outcome: ClaimOutcome, ownPath: string): string | undefined {
  if (outcome.kind === "bound")
    return (
      outcome.warning &&
      `the claim ${claim} stays in ${outcome.binding.location.path}, where its data is: ${outcome.warning}`
    );
  if (outcome.kind !== "stays") return undefined;
  const { instead } = outcome;
  const stays = `the claim ${claim} stays in ${ownPath}`;
  if (instead.kind === "waits") return `${stays}, and is not bound: ${instead.reason}`;
  const wayOut = `To move it, remove its pods, move the files to ${instead.binding.location.path}, and bring the pods back`;
  return `${stays}, where its data is, and does not use the PersistentVolume "${instead.binding.volume}". ${wayOut}`;
}
