import type { NodeTraits } from "../admission/node-selector";
import type { FolderLookup } from "../admission/one-writer";
import { realPath } from "../host/real-path";
import { messageOf } from "../lib/errors";
import type { Binding, ClaimedVolume, Diagnostic, ObjectLookup } from "../model/manifest";
import { fullName, type ObjectName } from "../model/pod";
import { hasEverRun, hasStopped, type PodRecord } from "../model/record";
import { claimsOf } from "../podspec/references";
import { sandboxError } from "../podspec/setup-errors";
import type { Catalog } from "./catalog";
import { bindClaims, type ClaimOutcome } from "./claim-binding";
import { objectKey } from "./precedence";

export interface ClaimBinderDeps {
  stored: Record<string, Binding>;
  save(bindings: Record<string, Binding>): void;
  node: NodeTraits;
  records(): PodRecord[];
  ownPathOf(claim: ObjectName): string;
  /** The claim's own folder, if it has one. */
  folderOf(claim: ObjectName): { path: string; isEmpty: boolean } | undefined;
}

/** Knows which of the catalog's claims are on PersistentVolumes. A binding is stored before a pod gets its volume. */
export class ClaimBinder {
  #bindings: Record<string, Binding>;

  constructor(
    private readonly catalog: Catalog,
    private readonly deps: ClaimBinderDeps,
  ) {
    this.#bindings = deps.stored;
    catalog.changes.listen(() => {
      try {
        this.#save(this.#outcomes());
      } catch {
        // A pod that needs a binding stores it, or says why it cannot.
      }
    });
  }

  /** For the catalog as a sync would leave it. It stores nothing. */
  preview(after: Catalog): ClaimBinder {
    return new ClaimBinder(after, { ...this.deps, stored: this.#bindings, save() {} });
  }

  /** The objects of a manifest's pod. */
  lookupIn(namespace: string): ObjectLookup {
    const { catalog } = this;
    return {
      configMap: (name) => catalog.configMap(name),
      secret: (name) => catalog.secret(name),
      claim: (name) => catalog.claim(name),
      claimedVolume: (name) => this.#volumeOf({ namespace, name }),
    };
  }

  /** folders returns a lookup for one decision: it reads each path from disk only once. */
  folders(): FolderLookup {
    const real = new Map<string, string>();
    return {
      claim: (name) => this.catalog.claim(name),
      pathOfClaim: (name) => this.bindingOf(name)?.location.path ?? this.deps.ownPathOf(name),
      realPath(path) {
        const found = real.get(path) ?? realPath(path);
        real.set(path, found);
        return found;
      },
    };
  }

  /** As it was last stored. */
  bindingOf(claim: ObjectName): Binding | undefined {
    return this.#bindings[fullName(claim)];
  }

  /** By claim. */
  bindings(): Record<string, Binding> {
    return this.#bindingsAfter(this.#outcomes());
  }

  /** Claims that do not get their volume, because they have data of their own. */
  warnings(): Diagnostic[] {
    return [...this.#outcomes()].flatMap(([key, outcome]) => {
      const entry = this.catalog.entries.get(`PersistentVolumeClaim/${key}`);
      if (outcome.kind !== "stays" || !entry) return [];
      const { instead } = outcome;
      const stays = `the claim ${key} stays in ${this.deps.folderOf(entry.object.metadata)?.path}`;
      const message =
        instead.kind === "waits"
          ? `${stays}, and is not bound: ${instead.reason}`
          : `${stays}, where its data is, and does not use the PersistentVolume "${instead.binding.volume}". ` +
            `To move it, remove its pods, move the files to ${instead.binding.location.path}, and bring the pods back`;
      return { origin: entry.source.origin, line: entry.declaration.line, message, severity: "warning" as const };
    });
  }

  #volumeOf(claim: ObjectName): ClaimedVolume | undefined {
    const outcomes = this.#outcomes();
    const outcome = outcomes.get(fullName(claim));
    const subject = `the claim "${claim.name}"`;
    if (outcome?.kind === "waits") throw sandboxError(`${subject} is not bound: ${outcome.reason}`);
    try {
      if (outcome?.kind === "bound") this.#save(outcomes);
    } catch (error) {
      if (!this.bindingOf(claim)) throw sandboxError(`cannot store the volume of ${subject}: ${messageOf(error)}`);
    }
    return this.bindingOf(claim)?.location;
  }

  #outcomes(): Map<string, ClaimOutcome> {
    const ownFolder = (claim: ObjectName) => this.#ownFolder(claim);
    const [claims, volumes] = [this.catalog.all("PersistentVolumeClaim"), this.catalog.all("PersistentVolume")];
    return bindClaims({ claims, volumes, before: this.#bindings, node: this.deps.node, ownFolder });
  }

  /** A pod that has the folder may write to it at any time. */
  #ownFolder(claim: ObjectName): "absent" | "empty" | "used" {
    const folder = this.deps.folderOf(claim);
    if (!folder) return "absent";
    const runsOnIt = (record: PodRecord): boolean =>
      hasEverRun(record) &&
      !hasStopped(record) &&
      record.pod.metadata.namespace === claim.namespace &&
      claimsOf(record.pod).includes(claim.name);
    return folder.isEmpty && !this.deps.records().some(runsOnIt) ? "empty" : "used";
  }

  /** A binding outlasts its claim or its volume, so that what is put back finds the same data. */
  #bindingsAfter(outcomes: Map<string, ClaimOutcome>): Record<string, Binding> {
    const { catalog } = this;
    const bound = [...outcomes].flatMap(([key, one]) => (one.kind === "bound" ? [[key, one.binding] as const] : []));
    const taken = new Set(bound.map(([, { volume }]) => volume));
    const isUsed = (key: string): boolean =>
      catalog.pods().some(({ pod }) => claimsOf(pod).some((name) => fullName({ ...pod.metadata, name }) === key));
    const kept = Object.entries(this.#bindings).filter(([key, { volume }]) => {
      if (outcomes.has(key)) return true;
      const remains = catalog.entries.has(objectKey("PersistentVolume", { namespace: "", name: volume }));
      return (remains && !taken.has(volume)) || isUsed(key);
    });
    return Object.fromEntries([...kept, ...bound]);
  }

  #save(outcomes: Map<string, ClaimOutcome>): void {
    const bindings = this.#bindingsAfter(outcomes);
    if (Bun.deepEquals(bindings, this.#bindings)) return;
    this.deps.save(bindings);
    this.#bindings = bindings;
  }
}
