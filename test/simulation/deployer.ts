import { digest } from "../../core/lib/digest";
import type { Pod } from "../../core/model/pod";
import { AppCommands, type Ending } from "./app-commands";
import { AppInvariants } from "./app-invariants";
import { BUILT_IMAGE, type Design, describeDesign, RELEASE, render, type Tier } from "./app-manifests";
import { type Command, keyOf, lasts, needsOf } from "./app-model";
import type { Machine } from "./machine";
import type { Random } from "./random";

const NAMES = { web: ["web", "front", "site"], db: ["db", "store"] };

/** A Deployer has several apps on a lone node. It deploys, renames, prunes, rolls back, takes over and deletes them. */
export class Deployer {
  readonly #designs = new Map<string, Design>();
  /** By app: its last command, which the user repeats if it fails. */
  readonly #last = new Map<string, { again(): void; ending?: Ending }>();
  readonly #invariants: AppInvariants;
  readonly #commands: AppCommands;
  #serial = 0;
  #isCalm = false;

  constructor(
    private readonly machine: Machine,
    private readonly random: Random,
  ) {
    this.#invariants = new AppInvariants(machine);
    this.#commands = new AppCommands(machine, this.#invariants);
    machine.engine.fake.images.add(BUILT_IMAGE);
    for (const app of random.pick([
      ["shop"],
      [RELEASE],
      ["shop", "blog"],
      ["shop", RELEASE],
      ["shop", "blog", RELEASE],
    ])) {
      const [web, db] = [this.#newTier("web"), random.maybe(0.5, this.#newTier("db"))];
      const [namespace, prefix] = [random.maybe(0.3, app) ?? "default", random.maybe(0.25, app) ?? ""];
      this.#designs.set(app, { app, namespace, prefix, version: 0, web, db, jobVersion: random.maybe(0.3, 0) });
    }
  }

  get steps(): (() => void)[] {
    const { random } = this;
    const anyApp = () => random.pick([...this.#designs.keys()]);
    const edit = (how: (design: Design, version: number) => Partial<Design>) => () => {
      const [design, version] = [this.#designs.get(anyApp()), ++this.#serial];
      this.#designs.set(design.app, { ...design, ...how(design, version), version });
      this.#deploy(design.app);
    };
    const editTier = (how: (tier: Tier, role: string, version: number) => Partial<Tier>) =>
      edit((design, version) => {
        const role = design.db && random.chance(0.35) ? "db" : "web";
        return { [role]: { ...design[role], ...how(design[role], role, version) } };
      });
    return [
      () => this.#deploy(anyApp()),
      () => this.retry(),
      () => this.#rollBack(anyApp()),
      () => this.#rollBack(anyApp()),
      () => this.#rebuild(anyApp()),
      () => (random.chance(0.5) ? this.#delete(anyApp()) : this.#deploy(anyApp(), { takeOver: true })),
      editTier((_tier, _role, version) => ({ version })),
      editTier((_tier, role, version) => ({ version, replicas: this.#newTier(role).replicas })),
      editTier((_tier, role) => ({ name: random.pick(NAMES[role]) })),
      editTier(({ kind }) => ({ kind: kind === "Deployment" ? "StatefulSet" : "Deployment" })),
      editTier((_tier, role, version) => ({ ...this.#newTier(role), name: random.pick(NAMES[role]), version })),
      edit((_design, version) => ({ jobVersion: random.maybe(0.7, version) })),
      edit(({ app, db, prefix }) =>
        random.chance(0.7) ? { db: db ? undefined : this.#newTier("db") } : { prefix: prefix ? "" : app },
      ),
    ];
  }

  applyNew(): void {
    for (const app of this.#designs.keys()) this.#deploy(app);
  }

  retry(): void {
    for (const { again, ending } of [...this.#last.values()]) if (ending === "failed") again();
    if (!this.#isCalm) return;
    // An app cannot run if another has taken over what it uses, and has been deleted.
    const { objects } = this.#invariants;
    const broken = [...objects.values()].filter((one) => needsOf(one).some((key) => !objects.has(key)));
    for (const app of new Set(broken.map((one) => one.app))) this.#delete(app);
  }

  calmDown(): void {
    this.#isCalm = true;
  }

  removeAll(): void {
    for (const app of this.#designs.keys()) this.#delete(app);
  }

  /** wanted returns the pods that should be on the node, or how it differs from the model. */
  async wanted(): Promise<Pod[] | string> {
    const [waiting] = this.#commands.underWay;
    if (waiting) return `the ${waiting.mode} of ${waiting.app} does not end`;
    const [failed] = [...this.#last].find(([, { ending }]) => ending === "failed") ?? [];
    if (failed) return `the last command for ${failed} keeps failing`;
    const records = this.machine.running?.records.all() ?? [];
    const current = records.filter(({ deletion }) => !deletion?.keepsLogs);
    return this.#invariants.divergence(current) ?? current.map(({ pod }) => pod);
  }

  #newTier(role: string): Tier {
    const { random } = this;
    const kind = random.chance(role === "web" ? 0.85 : 0.5) ? "Deployment" : "StatefulSet";
    return {
      kind,
      name: role,
      version: 0,
      replicas: role === "web" ? random.pick([1, 1, 2]) : 1,
      probed: random.chance(0.3),
      surges: role === "web" || random.chance(0.2),
    };
  }

  #run(command: Command, text: string, again = () => this.#run(command, text)): void {
    const last: { again(): void; ending?: Ending } = { again };
    // A restart does not take the place of a command that has failed.
    if (command.mode !== "restart") this.#last.set(command.app, last);
    void this.#commands.run({ ...command }, text).then((ending) => {
      last.ending = ending;
    });
  }

  #deploy(app: string, flags: Partial<Command> = {}): void {
    const { random } = this;
    const design = this.#designs.get(app);
    const mode = random.chance(0.85) ? "prune" : "apply";
    const newSecrets = random.maybe(app === RELEASE ? 0.1 : 0, true);
    const options = { takeOver: random.maybe(0.15, true), newSecrets, ...flags };
    const given = render(design, `Pw1${digest(String(random.next())).slice(0, 13)}`);
    const words = Object.keys(options).filter((name) => options[name]);
    const command = { app, mode, given, version: design.version, ...options };
    // A job that is run again renders the chart again.
    this.#run(command, `is synced (${[mode, ...words]}): ${describeDesign(design)}`, () => this.#deploy(app, flags));
  }

  #rollBack(app: string): void {
    const revision = this.random.pick([...(this.#invariants.revisions.get(app)?.keys() ?? [])].slice(-4));
    if (revision) this.#run({ app, mode: "rollback", given: [], revision }, `is rolled back to ${revision}`);
  }

  #delete(app: string): void {
    this.#run({ app, mode: "delete", given: [] }, "is deleted");
  }

  /** rebuild gives the tag to a new image, and mostly restarts an app to take that up. The old image stays, with no name. */
  #rebuild(app: string): void {
    const { engine, trace } = this.machine;
    const { images } = engine.fake;
    const [{ id: old }, id] = [images.get(BUILT_IMAGE), `sha256:${digest(`build ${++this.#serial}`)}`];
    trace.note("user", `builds ${BUILT_IMAGE} as ${id.slice(0, 11)}`);
    images.add(old, { id: old });
    images.add(BUILT_IMAGE, { id });
    const given = [...this.#invariants.objects.values()].filter((one) => one.app === app && lasts(one));
    if (given.length > 0 && this.random.chance(0.7))
      this.#run({ app, mode: "restart", given }, `is restarted: ${given.map(keyOf).join(", ")}`);
  }
}
