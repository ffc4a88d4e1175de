import type { Declaration } from "../../core/model/manifest";
import type { PodRecord } from "../../core/model/record";
import { GENERATED_SECRET, HOOKS, RELEASE } from "./app-manifests";
import { type Command, isSame, keyOf, type Objects, ownerOf } from "./app-model";
import type { Machine } from "./machine";

const isGenerated = ({ name }: Declaration): boolean => name === GENERATED_SECRET;

/** ReleaseInvariants holds the Helm release to the order of its hooks, and to the password that its data expects. */
export class ReleaseInvariants {
  /** By event and version, such as `pre-install v3`: the UID of the hook's pod that has succeeded. */
  readonly #successes = new Map<string, string>();
  /** The release's own objects have been applied, and it has not been deleted with all its data since. */
  #installed = false;
  #restored: number | undefined;
  #seeded: string | undefined;
  #secret: Declaration | undefined;
  /** The release has removed these claims, and their data stays. */
  readonly #leftData = new Set<string>();
  #objects: Objects = new Map();

  constructor(private readonly machine: Machine) {
    machine.recordChanges.listen(({ after }) => after && this.#published(after));
  }

  /** withKeptPassword returns the objects that a sync should store, which have the first password unless it asks for a new one. */
  withKeptPassword({ mode, newSecrets }: Command, wanted: Declaration[]): Declaration[] {
    if (mode === "rollback" || newSecrets) return wanted;
    return wanted.map((one) => (isGenerated(one) ? (this.#secret ?? one) : one));
  }

  stored(command: Command, before: Objects, after: Objects): void {
    const { trace, setup } = this.machine;
    const { app, given, version } = command;
    // An agent may have stored a hook's success, and crashed before it could announce that.
    for (const record of this.machine.records?.all() ?? []) this.#published(record);
    const changed =
      app === RELEASE ? given.filter((one) => !isSame(before.get(keyOf(one)), after.get(keyOf(one)))) : [];
    const own = changed.find(({ hook }) => !hook);
    const hasSucceeded = (event: string) => this.#successes.has(`${event} v${version}`);
    // A release of which only data and Secrets are left has no old version for a hook to work on, so its objects come first.
    const isOfVersion = (one: Declaration) =>
      one.app === RELEASE && !one.hook && !["Secret", "PersistentVolumeClaim"].includes(one.kind);
    if (own && this.#installed && ![...before.values()].some(isOfVersion)) this.#restored = version;
    if (own && version !== this.#restored && !hasSucceeded("pre-install") && !hasSucceeded("pre-upgrade"))
      trace.fail(`${keyOf(own)} changes before a pre- hook of v${version} has succeeded`);
    if (this.#installed && changed.some(({ name }) => HOOKS[name] === "pre-install"))
      trace.fail("the pre-install hook is applied to a release that is installed");
    // A release that begins by taking over what runs may find data there, so it gets no install hooks.
    const isFirst = changed.length > 0 && [...before.values()].every((one) => one.app !== RELEASE);
    if (own || (isFirst && given.some((one) => before.has(keyOf(one))))) this.#installed = true;

    this.#objects = after;
    this.#secret = [...after.values()].find(isGenerated) ?? this.#secret;
    for (const [key, { kind, namespace, name, app }] of before) {
      const hasData = kind === "PersistentVolumeClaim" && setup.claims.list(namespace).includes(name);
      if (app === RELEASE && hasData) this.#leftData.add(key);
    }
    for (const key of after.keys()) this.#leftData.delete(key);
    const kept = [...after.values()].filter((one) => one.app === RELEASE);
    if (this.#leftData.size > 0) return;
    if (!kept.some((one) => isGenerated(one) || one.kind === "PersistentVolumeClaim")) this.#secret = undefined;
    if (kept.length > 0) return;
    this.#successes.clear();
    this.#installed = false;
    this.#seeded = this.#restored = undefined;
  }

  #published({ pod, outcome, deletion }: PodRecord): void {
    const event = this.#objects.get(ownerOf(pod))?.hook?.events[0];
    if (!event || outcome?.phase !== "Succeeded" || deletion) return;
    const { uid } = pod.metadata;
    const key = `${event} ${pod.spec.subdomain}`;
    // An install that is begun again with another chart runs its first hooks again, as with Helm. It has no data yet.
    const earlier = event === "post-install" ? this.#seeded : this.#successes.get(key);
    if (event.endsWith("-install") && (earlier ?? uid) !== uid)
      this.machine.trace.fail(`the ${event} hook succeeds twice`);
    this.#successes.set(key, uid);
    if (event === "post-install") this.#seeded = uid;
  }
}
