// This module draws operations from a seed, and works out from a model of each app what they must lead to.

import { Random } from "../../simulation/random";
import { APPS, type App, folderOf, type Spec } from "./manifests";

const REVISIONS_KEPT = 10;
const WEB_NAMES = ["web", "storefront", "frontend"];
const DATABASES = ["db", "postgres"].flatMap((name) => ["Deployment", "StatefulSet"].map((kind) => ({ kind, name })));

/** A Revision is a spec together with the build of the web image that it runs. */
export interface Revision extends Spec {
  build: number;
}

export interface Expected {
  declared: Revision;
  /** The web pods of this revision answer. It is an earlier one while `declared` is broken. */
  serving: Revision;
}

export interface Operation {
  kind: string;
  /** An operation that only kills the agent has no command. */
  command?: Command;
  /** The agent is killed this long after the command has begun, and started again after `downMs`. */
  kill?: { afterMs: number; downMs: number };
}

export interface Command extends Expected {
  app: App;
  args: string[];
  /** The app's image is first built anew, with this number. */
  build?: number;
  /** The command makes the revision with this number. */
  revision: number;
  rollsBackTo?: number;
  replacesDatabase: boolean;
}

type Change = Pick<Command, "args" | "declared" | "build" | "rollsBackTo">;

export function firstRevision({ name }: App): Revision {
  const database = { kind: name === "wiki" ? "StatefulSet" : "Deployment", name: "db" };
  return { version: 1, broken: false, webName: "web", database, hasAdmin: name === "blog", build: 1 };
}

/** An AppModel has a method for each kind of change, which returns nothing if that change is not possible now. */
class AppModel {
  readonly #revisions: Revision[];
  #serving: Revision;
  #lastVersion = 1;
  /** The image's tag names this build. After a rollback the pods may run an earlier one. */
  #lastBuild = 1;

  constructor(
    readonly app: App,
    readonly random: Random,
  ) {
    this.#serving = firstRevision(app);
    this.#revisions = [this.#serving];
  }

  get #declared() {
    return this.#revisions.at(-1);
  }

  deploy(): Change {
    const build = this.random.chance(0.3) ? ++this.#lastBuild : undefined;
    return { ...this.#sync({ version: ++this.#lastVersion, broken: false, build: this.#lastBuild }), build };
  }

  deployBroken() {
    return this.#unlessStalled(() =>
      this.#sync({ version: ++this.#lastVersion, broken: true, build: this.#lastBuild }),
    );
  }

  renameWeb() {
    const others = WEB_NAMES.filter((name) => name !== this.#declared.webName);
    return this.#unlessStalled(() => this.#sync({ webName: this.random.pick(others), build: this.#lastBuild }));
  }

  replaceDatabase() {
    const others = DATABASES.filter((one) => !Bun.deepEquals(one, this.#declared.database));
    return this.#unlessStalled(() => this.#sync({ database: this.random.pick(others) }));
  }

  addAdmin() {
    if (!this.#declared.hasAdmin) return this.#unlessStalled(() => this.#sync({ hasAdmin: true }, []));
  }

  pruneAdmin() {
    if (this.#declared.hasAdmin) return this.#unlessStalled(() => this.#sync({ hasAdmin: false }));
  }

  rebuild() {
    return this.#unlessStalled(() => {
      const build = ++this.#lastBuild;
      return { args: ["restart", "--stale", "--all-namespaces"], declared: { ...this.#declared, build }, build };
    });
  }

  rollback() {
    if (this.#revisions.length > 1) return this.#returnTo(this.#revisions.length - 1, []);
  }

  rollbackTo() {
    const numbers = this.#revisions
      .map((_, index) => index + 1)
      .slice(-REVISIONS_KEPT)
      .filter((number) => !Bun.deepEquals(this.#revisions[number - 1], this.#declared));
    const number = this.random.pick(numbers);
    if (number) return this.#returnTo(number, ["--to", `${number}`]);
  }

  apply(change: Change): Command {
    const { declared } = change;
    const replacesDatabase = !Bun.deepEquals(declared.database, this.#declared.database);
    if (!declared.broken) this.#serving = declared;
    const revision = this.#revisions.push(declared);
    return { ...change, app: this.app, serving: this.#serving, revision, replacesDatabase };
  }

  #sync(edit: Partial<Revision>, flags = ["--prune"]): Change {
    return { args: ["sync", folderOf(this.app), ...flags], declared: { ...this.#declared, ...edit } };
  }

  #returnTo(number: number, flags: string[]): Change {
    return { args: ["rollback", this.app.name, ...flags], declared: this.#revisions[number - 1], rollsBackTo: number };
  }

  /** A stalled app stays so while the others change, until a deploy or a rollback. */
  #unlessStalled(change: () => Change) {
    return this.#declared.broken ? undefined : change();
  }
}

const CHANGES: Record<string, (model: AppModel) => Change | undefined> = {
  deploy: (model) => model.deploy(),
  "broken deploy": (model) => model.deployBroken(),
  "rename web": (model) => model.renameWeb(),
  "replace database": (model) => model.replaceDatabase(),
  "add objects": (model) => model.addAdmin(),
  "prune objects": (model) => model.pruneAdmin(),
  rebuild: (model) => model.rebuild(),
  rollback: (model) => model.rollback(),
  "rollback --to": (model) => model.rollbackTo(),
};

/** planOperations deals the kinds from shuffled decks, so that even a short run has many different ones. */
export function planOperations(seed: number, count: number): Operation[] {
  const random = new Random(seed);
  const models = APPS.map((app) => new AppModel(app, random));
  const shuffled = <T>(items: T[]) => {
    const left = [...items];
    return items.flatMap(() => left.splice(random.below(left.length), 1));
  };
  const someKill = () => ({ afterMs: random.below(2000), downMs: random.duration(4000) });

  function draw(kind: string): Operation | undefined {
    if (kind === "kill") return { kind, kill: someKill() };
    for (const model of shuffled(models)) {
      const change = CHANGES[kind](model);
      if (change) return { kind, command: model.apply(change), kill: random.maybe(0.3, someKill()) };
    }
  }

  const operations: Operation[] = [];
  while (operations.length < count)
    operations.push(...shuffled([...Object.keys(CHANGES), "kill"]).flatMap((kind) => draw(kind) ?? []));
  return operations.slice(0, count);
}
