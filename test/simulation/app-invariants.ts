import type { Declaration } from "../../core/model/manifest";
import { isReady, type Pod } from "../../core/model/pod";
import type { PodRecord } from "../../core/model/record";
import type { RecordChange } from "../../core/store/pod-records";
import {
  type Command,
  differences,
  ends,
  isSame,
  keyOf,
  lasts,
  needsOf,
  type Objects,
  objectsAfter,
  ordinalOf,
  ownerOf,
  podSpecOf,
  type Revision,
} from "./app-model";
import type { Machine } from "./machine";
import { ReleaseInvariants } from "./release-invariants";
import { ServiceInvariants } from "./service-invariants";
import { podTag } from "./trace";

/** AppInvariants checks each commit against the command that is under way, and each pod that is stopped against both. */
export class AppInvariants {
  /** These are the stored objects. Each change to them has been checked. */
  objects: Objects = new Map();
  readonly revisions = new Map<string, Map<number, Revision>>();
  #request: { command: Command; hasChanged: boolean } | undefined;
  #storedApps = "[[],[]]";
  /** A command that was entitled to it has changed, rolled back or restarted the workloads of these pods. */
  readonly #replaceable = new Set<string>();
  /** By workload: a rollback has promised one of these images. */
  readonly #promisedImages = new Map<string, string[]>();
  /** By workload: a rollback has chosen its images, which the model may not know, and no edit has come since. */
  readonly #chosenImages = new Map<string, string[] | undefined>();
  /** These pods have had all the objects that they use, and no app has been deleted since. */
  readonly #supplied = new Set<string>();
  readonly #release: ReleaseInvariants;
  readonly #services: ServiceInvariants;

  constructor(private readonly machine: Machine) {
    this.#release = new ReleaseInvariants(machine);
    this.#services = new ServiceInvariants(machine, () => this.objects);
    machine.manifestsStored.listen(() => this.#stored());
    machine.recordChanges.listen((change) => this.#recordChanged(change));
    machine.setup.lookups.listen(({ pod, missing }) => this.#lookedUp(pod, missing));
  }

  /** The user has one request under way at a time. */
  sent(command: Command): void {
    this.#request = { command, hasChanged: false };
    command.target = structuredClone(this.revisions.get(command.app)?.get(command.revision));
    // These two also replace pods whose workloads stay as they are.
    if (command.mode !== "restart" && command.mode !== "rollback") return;
    for (const [key, one] of this.objects) if (one.app === command.app && lasts(one)) this.#mayReplace(key);
    // A restart keeps a rollback's image or takes the tag's, depending on what has been built since.
    for (const key of command.given.map(keyOf)) if (this.#chosenImages.has(key)) this.#chosenImages.set(key, undefined);
  }

  /** The request has been accepted. `isLast` is false if the release has further steps. */
  accepted(command: Command, isLast: boolean): void {
    this.#request = undefined;
    // A restart that was slow to be accepted also takes the pods that were made meanwhile.
    if (command.mode === "restart") for (const key of command.given.map(keyOf)) this.#mayReplace(key);
    const [missed] = differences(this.objects, this.#expected(command, this.objects));
    if (!missed) this.#applied(command);
    if (isLast && !command.applied && !command.overruled) this.#fail(command, `succeeds, and leaves out ${missed}`);
  }

  refused(command: Command): void {
    if (this.#request?.hasChanged) this.#fail(command, "is refused, and has changed what is stored");
    this.#request = undefined;
  }

  /** foreignObjects returns the objects that a command names, and that another app has. */
  foreignObjects({ app, given }: Command): Declaration[] {
    return given.filter((one) => (this.objects.get(keyOf(one))?.app ?? app) !== app);
  }

  /** usesForeignClaim tells whether a rollback's revision uses a claim that is no longer its app's. */
  usesForeignClaim({ app, target }: Command): boolean {
    const claims = [...target.objects.values()].flatMap(claimsOf);
    return claims.some((key) => this.objects.get(key)?.app !== app);
  }

  /** divergence returns the first way in which these pods and the store differ from the model at rest, if any. */
  divergence(records: PodRecord[]): string | undefined {
    const { store } = this.machine;
    const retained = store.manifests().find(({ source }) => source.kind === "retained");
    if (retained) return `${retained.declarations.map(keyOf)} is still retained`;
    const stray = records.find(({ pod }) => !this.#isCurrent(pod))?.pod.metadata;
    if (stray) return `${podTag(stray.name, stray.uid)} is of no object, or of an earlier version`;
    for (const [key, one] of this.objects) {
      const own = records.filter(({ pod }) => ownerOf(pod) === key);
      const count = lasts(one) ? one.object.spec.replicas : Number(ends(one));
      if (own.length !== count) return `${key} has ${own.length} pods, and not ${count}`;
      const promised = this.#promisedImages.get(key);
      const other = promised && this.#imagesOf(own).find((id) => !promised.includes(id));
      if (other) return `${key} runs ${other}, and was rolled back to ${promised}`;
    }
    const workloads = [...this.objects.values()].filter(podSpecOf);
    return store.workloadStates().size > workloads.length ? "the state of a workload is left behind" : undefined;
  }

  #fail({ mode, app }: Command, message: string): void {
    this.machine.trace.fail(`the ${mode} of ${app} ${message}`);
  }

  /** The hooks of a sync come and go step by step, so they are expected as `stored` has them. */
  #expected(command: Command, stored: Objects): Objects {
    const { mode, given } = command;
    if (mode === "restart") return this.objects;
    const wanted = mode === "rollback" ? [...command.target.objects.values()] : given;
    const expected = objectsAfter(this.objects, command, this.#release.withKeptPassword(command, wanted));
    for (const key of given.filter(({ hook }) => hook).map(keyOf)) {
      if (stored.has(key)) expected.set(key, stored.get(key));
      else expected.delete(key);
    }
    return expected;
  }

  #stored(): void {
    const { store, trace } = this.machine;
    const rows = store.manifests().filter(({ source }) => source.kind !== "retained");
    const [before, after] = [this.objects, new Map(rows.flatMap((row) => row.declarations.map(withKey)))];
    const [changed, apps] = [
      differences(before, after),
      JSON.stringify([store.apps(), [...after.values()].flatMap((one) => one.pinnedImages ?? [])]),
    ];
    if (changed.length === 0 && apps === this.#storedApps) return;
    this.#storedApps = apps;
    if (!this.#request) trace.fail(`the apps change with no command under way: ${changed}`);
    if (!this.#request) return;
    const { command } = this.#request;
    this.#request.hasChanged = true;
    this.#check(command, changed, after);
    this.#release.stored(command, before, after);
    this.#services.stored(command, before, after);
    this.#noteRevisions(command, after);
    this.objects = after;
    for (const key of changed.filter((key) => !isSame(before.get(key), after.get(key)))) {
      this.#mayReplace(key);
      this.#chosenImages.delete(key);
    }
    for (const key of command.target?.objects.keys() ?? [])
      if (after.get(key)?.app === command.app) this.#chosenImages.set(key, command.target.images.get(key));
    if (command.mode === "delete") this.#supplied.clear();
    this.#grantSharedClaims();
  }

  #check(command: Command, changed: string[], after: Objects): void {
    const { app, given, takeOver } = command;
    for (const key of changed) {
      const owner = this.objects.get(key)?.app ?? app;
      const isTakenOver = takeOver && given.some((one) => keyOf(one) === key);
      if (owner !== app && !isTakenOver) this.#fail(command, `changes ${key}, which the app ${owner} has`);
    }
    const [foreign] = takeOver ? [] : this.foreignObjects(command);
    if (foreign) this.#fail(command, `is not refused, though ${keyOf(foreign)} is another app's`);
    if (command.overruled && changed.length > 0) this.#fail(command, `was overruled, and goes on with ${changed}`);
    const changesOnlyHooks = changed.every((key) => given.some((one) => one.hook && keyOf(one) === key));
    if (changesOnlyHooks) return;
    const [wrong] = differences(after, this.#expected(command, after));
    if (wrong) this.#fail(command, `leaves ${wrong} otherwise than was asked`);
  }

  #applied(command: Command): void {
    command.applied = true;
    if (command.mode !== "rollback") return;
    const { objects, images } = command.target;
    for (const key of objects.keys()) {
      if (this.objects.get(key)?.app === command.app && images.has(key)) this.#promisedImages.set(key, images.get(key));
    }
  }

  #mayReplace(key: string): void {
    this.#promisedImages.delete(key);
    for (const { pod } of this.#records()) if (ownerOf(pod) === key) this.#replaceable.add(pod.metadata.uid);
  }

  #records(): PodRecord[] {
    return this.machine.records?.all() ?? [];
  }

  /** The store says which numbers the revisions have. What each one holds is the model's own knowledge. */
  #noteRevisions(command: Command, after: Objects): void {
    const apps = this.machine.store.apps();
    for (const name of this.revisions.keys()) if (!apps.some((app) => app.name === name)) this.revisions.delete(name);
    for (const { name, revisions } of apps) {
      const known = this.revisions.getOrInsert(name, new Map());
      const own = [...after].filter(([, one]) => one.app === name && !ends(one));
      // An object that is taken over ran all along, so a rollback does not remove it.
      const joined = own.filter(([key]) => (this.objects.get(key)?.app ?? name) !== name);
      for (const { objects } of known.values())
        for (const [key] of joined) objects.getOrInsert(key, this.objects.get(key));
      for (const number of known.keys()) if (!revisions.some((one) => one.number === number)) known.delete(number);
      const number = revisions.at(-1)?.number;
      if (number !== undefined && !known.has(number)) {
        const last = known.get(number - 1);
        if (last) last.images = this.#runningImages(name);
        known.set(number, { objects: new Map(own), images: new Map() });
      }
      const [unrecorded] = differences(known.get(number)?.objects ?? new Map(), new Map(own));
      if (unrecorded) this.#fail(command, `changes ${unrecorded}, and makes no revision of ${name}`);
    }
  }

  /** The images that a rollback has chosen count for more than those that run, since it may not have ended. */
  #runningImages(app: string): Map<string, string[]> {
    const ready = this.#records().filter(
      ({ pod, status, deletion }) => isReady(status) && !deletion && this.#isCurrent(pod),
    );
    const own = ready.filter(({ pod }) => this.objects.get(ownerOf(pod)).app === app);
    const byOwner = [...Map.groupBy(own, ({ pod }) => ownerOf(pod))];
    const running = byOwner.map(([key, records]) => [key, this.#imagesOf(records)] as const);
    return new Map([...new Map([...running, ...this.#chosenImages])].filter(([, images]) => images));
  }

  /** The engine is asked, and not the record, which image a pod's container has. */
  #imagesOf(records: PodRecord[]): string[] {
    return records.flatMap(({ status }) => {
      const id = status?.containerStatuses?.[0]?.containerID?.split("://")[1];
      return this.machine.engine.imageIDs.get(id) ?? [];
    });
  }

  #isCurrent(pod: Pod): boolean {
    const owner = this.objects.get(ownerOf(pod));
    return owner !== undefined && podSpecOf(owner).subdomain === pod.spec.subdomain;
  }

  #recordChanged({ before, after }: RecordChange): void {
    const { pod } = after ?? before;
    const { name, uid } = pod.metadata;
    if (!after) for (const set of [this.#replaceable, this.#supplied]) set.delete(uid);
    if (!after?.deletion || before?.deletion || before?.stage === "waiting") return;
    if (this.#replaceable.has(uid) || !this.#isCurrent(pod)) return;
    const { mode, given } = this.#request?.command ?? {};
    if (mode === "restart" && given.some((one) => keyOf(one) === ownerOf(pod))) return;
    const owner = this.objects.get(ownerOf(pod));
    const isSurge = lasts(owner) && ordinalOf(pod) >= owner.object.spec.replicas;
    // Each try of a Job is a new pod, which takes the place of the one that has failed.
    const isFailedTry = owner.object.kind === "Job" && before?.outcome?.phase === "Failed";
    if (isSurge || isFailedTry || owner.hook) return;
    this.machine.trace.fail(
      `${podTag(name, uid)} is stopped, though no command has changed it in the app ${owner.app}`,
    );
  }

  #lookedUp({ metadata: { name, uid } }: Pod, missing: string | undefined): void {
    const record = this.machine.records?.get(uid);
    if (!missing) this.#supplied.add(uid);
    else if (this.#supplied.has(uid) && record && !record.deletion)
      this.machine.trace.fail(`${podTag(name, uid)} has lost what it uses: ${missing}`);
  }

  /** Each database has one replica, so a claim may have two writers only if two workloads use it, or one allows no gap. */
  #grantSharedClaims(): void {
    const writers = [...this.objects.values()].flatMap((one) =>
      claimsOf(one).map((key) => ({
        key,
        owner: `${one.kind.toLowerCase()}/${one.name}`,
        claim: /\/(\w+)/.exec(key)[1],
        surges: !!one.object.spec.strategy,
      })),
    );
    const shared = writers.filter(
      (one) => one.surges || writers.some((other) => other !== one && other.key === one.key),
    );
    this.machine.writerInvariants.pending = shared;
  }
}

const withKey = (declaration: Declaration) => [keyOf(declaration), declaration] as const;
const claimsOf = (declaration: Declaration) =>
  needsOf(declaration).filter((key) => key.startsWith("persistentvolumeclaim/"));
