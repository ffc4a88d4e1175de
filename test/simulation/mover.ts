import { MINUTE } from "../../core/lib/clock";
import { readManifest } from "../../core/manifests/read";
import type { Pod } from "../../core/model/pod";
import type { PodRecord } from "../../core/model/record";
import { claim } from "../support/claims";
import { manifestText, pod } from "../support/pods";
import { replicated } from "../support/workloads";
import type { Machine } from "./machine";
import { randomImage } from "./pods";
import type { Random } from "./random";
import { SOLE_CLAIM } from "./writer-invariants";

const CLAIMS = ["left", "right", SOLE_CLAIM];
const MOST_WRITERS = 3;

interface Writer {
  kind: string;
  name: string;
  claim?: string;
  replicas: number;
  image: string;
  graceSeconds: number;
  version: number;
}

/** A Mover keeps renaming workloads, changing their kinds and moving claims between them. Each sync prunes. */
export class Mover {
  #writers: Writer[] = [];
  #acknowledged = true;
  #serial = 0;

  constructor(
    private readonly machine: Machine,
    private readonly random: Random,
  ) {}

  get steps(): (() => void)[] {
    const { random } = this;
    const change = (how: (writer: Writer) => Partial<Writer>[]) => () => {
      const chosen = random.pick(this.#writers);
      if (!chosen) return;
      const others = this.#writers.filter((one) => one !== chosen);
      this.#sync([...others, ...how(chosen).map((edit) => ({ ...chosen, ...edit }))]);
    };
    return [
      () => this.applyNew(),
      () => this.retry(),
      () => this.#moveClaim(),
      change(() => [{ name: this.#newName() }]),
      change(() => [{ name: this.#newName(), kind: this.#randomKind() }]),
      change(({ kind }) => [{ kind: kind === "Pod" ? "Deployment" : "Pod" }]),
      change(({ version }) => [{ version: version + 1, image: randomImage(random) }]),
      change(() => []),
    ];
  }

  applyNew(): void {
    const { random } = this;
    const free = CLAIMS.filter((name) => name !== SOLE_CLAIM || !this.#writers.some((one) => one.claim === name));
    const writer = {
      kind: this.#randomKind(),
      name: this.#newName(),
      claim: random.pick(free),
      replicas: random.pick([1, 1, 2]),
      image: randomImage(random),
      graceSeconds: random.pick([1, 8, 30]),
      version: 0,
    };
    this.#sync([...this.#writers.slice(1 - MOST_WRITERS), writer]);
  }

  retry(): void {
    if (!this.#acknowledged) this.#sync(this.#writers);
  }

  /** Nothing of a writer's goes on for ever. */
  calmDown(): void {}

  removeAll(): void {
    this.#sync([]);
  }

  /** wanted returns the pods that should be on the node, or how they differ from the manifests. */
  async wanted(): Promise<Pod[] | string> {
    const records = this.machine.running?.records.all() ?? [];
    this.#scaleDownTraders(records);
    const pods = records.map((record) => record.pod);
    const expected = this.#writers.flatMap((writer) =>
      Array.from({ length: replicasOf(writer) }, () => `${writer.name} v${writer.version}`),
    );
    const found = pods.map(({ metadata, spec }) => `${metadata.name.split("-")[0]} ${spec.subdomain}`);
    return found.sort().join() === expected.sort().join() ? pods : `the node has ${found}, and not ${expected}`;
  }

  /** Workloads with several replicas that trade claims wait for each other. The manual's way out is one replica each. */
  #scaleDownTraders(records: PodRecord[]): void {
    const longAgo = this.machine.clock.now() - 5 * MINUTE;
    const traders = this.#writers.filter(({ name, version }) => {
      const own = records.filter(({ pod }) => pod.metadata.name.split("-")[0] === name);
      const waits = own.some(({ blockedBy, createdAt }) => blockedBy?.reason === "VolumeInUse" && createdAt < longAgo);
      return waits && own.some(({ pod, stage }) => stage === "active" && pod.spec.subdomain !== `v${version}`);
    });
    if (traders.length < 2 || traders.every((one) => replicasOf(one) === 1)) return;
    this.#sync(this.#writers.map((one) => (traders.includes(one) ? { ...one, replicas: 1 } : one)));
  }

  /** moveClaim takes a claim from one writer and gives it to another, which sometimes gives its own in return. */
  #moveClaim(): void {
    const from = this.random.pick(this.#writers);
    const to = this.random.pick(this.#writers.filter((one) => one !== from));
    if (!from || !to) return;
    const inReturn = this.random.chance(0.5) ? to.claim : undefined;
    const edit = (one: Writer, claim?: string): Writer => ({ ...one, claim, version: one.version + 1 });
    const others = this.#writers.filter((one) => one !== from && one !== to);
    this.#sync([...others, edit(from, inReturn), edit(to, from.claim)]);
  }

  #newName(): string {
    return `w${this.#serial++}`;
  }

  #randomKind(): string {
    return this.random.pick(["Deployment", "Deployment", "StatefulSet", "Pod"]);
  }

  #sync(writers: Writer[]): void {
    const { running, trace, writerInvariants } = this.machine;
    this.#writers = writers;
    this.#acknowledged = false;
    if (!running) return;
    const told = writers.map((one) => `${one.kind} ${one.name}*${replicasOf(one)} v${one.version} on ${one.claim}`);
    trace.note("user", `syncs and prunes: ${told.join(", ")}`);
    writerInvariants.pending = writers.flatMap(({ kind, name, claim }) =>
      claim ? { owner: `${kind.toLowerCase()}/${name}`, claim } : [],
    );
    const claims = CLAIMS.map((name) => claim(name, name === SOLE_CLAIM ? { accessModes: ["ReadWriteOncePod"] } : {}));
    const origin = "/writers.yaml";
    const text = manifestText([...claims, ...writers.map(manifestOf)]);
    const { declarations, errors } = readManifest(Buffer.from(text), {
      origin,
      namespace: "default",
      validate: "strict",
    });
    if (errors.length > 0) throw new Error(JSON.stringify(errors));
    running.agent.control.sync({ files: [{ origin, declarations }], mode: "prune", dryRun: false }).then(
      () => {
        if (this.#writers === writers) this.#acknowledged = running.life.alive;
      },
      (error) => trace.note("agent", `refuses the sync: ${error}`),
    );
  }
}

function replicasOf({ kind, claim, replicas }: Writer): number {
  return kind === "Pod" || claim === SOLE_CLAIM ? 1 : replicas;
}

function manifestOf(writer: Writer): object {
  const { kind, name, claim, image, graceSeconds, version } = writer;
  const podSpec = {
    restartPolicy: "Always",
    subdomain: `v${version}`,
    terminationGracePeriodSeconds: graceSeconds,
    containers: [{ name: "app0", image, volumeMounts: claim && [{ name: "data", mountPath: "/data" }] }],
    volumes: claim && [{ name: "data", persistentVolumeClaim: { claimName: claim } }],
  };
  return kind === "Pod" ? pod(name, podSpec) : replicated(kind, name, { replicas: replicasOf(writer) }, podSpec);
}
