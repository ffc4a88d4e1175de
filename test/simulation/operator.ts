import { readManifest } from "../../core/manifests/read";
import type { Declaration } from "../../core/model/manifest";
import { type Pod, WORKLOAD_ANNOTATION } from "../../core/model/pod";
import { cronJob, job, replicated } from "../support/workloads";
import type { Machine } from "./machine";
import { randomPod } from "./pods";
import type { Random } from "./random";

const KINDS = { web: "Deployment", db: "StatefulSet", work: "Job", tick: "CronJob" };

interface Wish {
  name: string;
  spec: Record<string, unknown>;
  /** Its `subdomain` tells the version. */
  podSpec: Pod["spec"];
  wanted: boolean;
  acknowledged: boolean;
}

/** Someone who keeps editing, scaling, restarting and taking back workloads. */
export class Operator {
  readonly #wishes = new Map<string, Wish>();
  readonly #earlier = new Map<string, Pod["spec"]>();
  readonly #names: string[];
  #serial = 0;

  constructor(
    private readonly machine: Machine,
    private readonly random: Random,
  ) {
    this.#names = random.pick([["web"], ["web"], ["db"], ["work"], ["tick"], ["work", "tick"]]);
  }

  get steps(): (() => void)[] {
    const change = (how: (wish: Wish) => Partial<Wish>) => () => {
      const wish = this.random.pick([...this.#wishes.values()].filter(({ wanted }) => wanted));
      if (wish) this.#sync({ ...wish, ...how(wish) });
    };
    return [
      () => this.applyNew(),
      () => this.applyNew(),
      () => this.retry(),
      () => this.#restart(),
      () => this.#restart(),
      change(({ name }) => ({ spec: this.#randomSpec(name) })),
      // A Job that is put back may run again.
      change(({ name, podSpec }) => ({ podSpec: name === "work" ? podSpec : (this.#earlier.get(name) ?? podSpec) })),
      change(() => ({ wanted: this.random.chance(0.7) })),
    ];
  }

  applyNew(): void {
    const name = this.random.pick(this.#names);
    const last = this.#wishes.get(name);
    if (last) this.#earlier.set(name, last.podSpec);
    const { spec } = randomPod(this.random, name, this.#serial++);
    const restartPolicy = name === "web" || name === "db" ? "Always" : this.random.pick(["Never", "OnFailure"]);
    // A hook may not sleep for longer than this.
    const terminationGracePeriodSeconds = this.random.pick([8, 30]);
    const subdomain = `v${this.#serial}`;
    const podSpec = {
      ...spec,
      restartPolicy,
      activeDeadlineSeconds: undefined,
      terminationGracePeriodSeconds,
      subdomain,
    };
    this.#sync({ name, spec: last?.spec ?? this.#randomSpec(name), podSpec, wanted: true, acknowledged: false });
  }

  retry(): void {
    for (const wish of this.#wishes.values()) if (!wish.acknowledged) this.#sync(wish);
  }

  /** Lets every rollout and Job run to its end, and ends the schedules. */
  calmDown(): void {
    for (const wish of this.#wishes.values()) {
      const { paused: _, updateStrategy: __, ...spec } = wish.spec;
      this.#sync({ ...wish, spec: "suspend" in spec ? { ...spec, suspend: wish.name === "tick" } : spec });
    }
  }

  removeAll(): void {
    for (const wish of this.#wishes.values()) this.#sync({ ...wish, wanted: false });
  }

  /** The pods that should be on the node, or how its workloads differ from their manifests. */
  async wanted(): Promise<Pod[] | string> {
    const { running, store } = this.machine;
    if (!running) return [];
    if (this.#wishes.values().some(({ acknowledged }) => !acknowledged)) return "a sync is still to be repeated";
    const { workloads } = await running.agent.view.snapshot();
    const wishes = [...this.#wishes.values()].filter(({ wanted }) => wanted);
    if (store.workloadStates().size > wishes.length) return "the state of a workload is left behind";
    const pods: Pod[] = [];
    for (const { name, spec, podSpec } of wishes) {
      const view = workloads.find((one) => one.name === name);
      if (!["Available", "Complete", "Failed", "Suspended"].includes(view?.condition))
        return `${name} is ${view?.condition}`;
      const own = view.pods.flatMap(({ uid }) => running.records.get(uid)?.pod ?? []);
      const expected = Array.from(
        { length: spec.replicas },
        (_, index) => `${name}-${index}-node ${podSpec.subdomain}`,
      );
      const found = own.map(({ metadata, spec }) => `${metadata.name} ${spec.subdomain}`).sort();
      if ("replicas" in spec && found.join() !== expected.join()) return `${name} has ${found}, and not ${expected}`;
      if (own.some(({ metadata }) => !metadata.annotations[WORKLOAD_ANNOTATION].endsWith(name)))
        return `${name} has a stranger`;
      pods.push(...own);
    }
    return pods;
  }

  #randomSpec(name: string): Record<string, unknown> {
    const { random } = this;
    const replicas = random.pick([1, 2, 3, 3, 4]);
    if (name === "web") {
      const [maxSurge, maxUnavailable] = random.pick([
        [1, 0],
        [1, 0],
        [0, 1],
        [2, 1],
        [4, 0],
      ]);
      const strategy = random.maybe(0.1, { type: "Recreate" }) ?? { rollingUpdate: { maxSurge, maxUnavailable } };
      return { replicas, strategy, minReadySeconds: random.pick([0, 0, 3]), paused: random.chance(0.1) };
    }
    if (name === "db") {
      const updateStrategy = { rollingUpdate: { partition: random.pick([0, 0, 1]) } };
      return { replicas, updateStrategy, podManagementPolicy: random.pick(["OrderedReady", "Parallel"]) };
    }
    const suspend = random.chance(0.15);
    if (name === "work") {
      return {
        completions: 3,
        parallelism: random.pick([1, 2]),
        suspend,
        ttlSecondsAfterFinished: random.maybe(0.5, 5),
      };
    }
    const concurrencyPolicy = random.pick(["Allow", "Forbid", "Replace"]);
    return { concurrencyPolicy, suspend, successfulJobsHistoryLimit: random.pick([0, 1]) };
  }

  #restart(): void {
    const { running, trace } = this.machine;
    if (!running) return;
    const name = this.random.pick(this.#names);
    const target = this.random.maybe(0.3, { kind: "Pod", name: `${name}-0-node` }) ?? { kind: KINDS[name], name };
    trace.note("user", `restarts ${target.kind} ${target.name}`);
    running.agent.control
      .restart({ targets: [{ ...target, namespace: "default" }] })
      .catch((error) => trace.note("agent", `refuses the restart: ${error}`));
  }

  #sync(given: Wish): void {
    const wish = { ...given, acknowledged: false };
    const { name, spec, podSpec, wanted } = wish;
    const { running, trace } = this.machine;
    this.#wishes.set(name, wish);
    if (!running) return;
    trace.note("user", `${name} is ${wanted ? `synced: ${podSpec.subdomain} ${JSON.stringify(spec)}` : "deleted"}`);
    const files = [{ origin: `/${name}.yaml`, declarations: declarationsOf(wish) }];
    running.agent.control.sync({ files, mode: wanted ? "apply" : "delete", dryRun: false }).then(
      () => {
        wish.acknowledged = running.life.alive;
      },
      (error) => trace.note("agent", `refuses the sync: ${error}`),
    );
  }
}

function declarationsOf({ name, spec, podSpec }: Wish): Declaration[] {
  const manifest =
    name === "tick"
      ? cronJob(name, spec, { backoffLimit: 1 }, podSpec)
      : name === "work"
        ? job(name, { ...spec, backoffLimit: 3 }, podSpec)
        : replicated(KINDS[name], name, spec, podSpec);
  const options = { origin: name, namespace: "default", validate: "strict" } as const;
  const { declarations, errors } = readManifest(Buffer.from(JSON.stringify(manifest)), options);
  if (errors.length > 0) throw new Error(JSON.stringify(errors));
  return declarations;
}
