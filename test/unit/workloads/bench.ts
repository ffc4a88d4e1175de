import { SECOND, timestamp } from "../../../core/lib/clock";
import { readManifest } from "../../../core/manifests/read";
import { podsOf, templatePodOf } from "../../../core/manifests/workload-pods";
import { EVICTED } from "../../../core/model/eviction";
import { newRecord, type PodRecord } from "../../../core/model/record";
import { isWorkload, type WorkloadState } from "../../../core/model/workload";
import type { ControllerInput, WantedPod } from "../../../core/workloads/controller";
import { reconcile } from "../../../core/workloads/reconcile";
import { manifestText } from "../../support/pods";

const source = { kind: "sync", origin: "test.yaml" } as const;
export const START = Date.parse("2030-01-07T08:30:00Z");

/** This is the only place that knows how a manifest becomes a controller's input. */
function run(manifest: object, rest: Pick<ControllerInput, "records" | "state" | "now">) {
  const options = { origin: source.origin, namespace: "default", validate: "strict" } as const;
  const { declarations, errors } = readManifest(Buffer.from(manifestText(manifest)), options);
  if (errors.length > 0) throw new Error(JSON.stringify(errors));
  const workload = declarations.map(({ object }) => object).find(isWorkload);
  return reconcile(workload, {
    template: templatePodOf(workload),
    pods: podsOf(workload),
    claims: { claim: () => undefined },
    unobserved: false,
    readOnly: false,
    agentRunning: true,
    isTaken: () => false,
    writeToOneFolder: () => false,
    ...rest,
  });
}

/** A pod's version is its container's name, so a pod is shown as `web-0:v1`. */
const tag = ({ pod }: Pick<WantedPod, "pod">) => `${pod.metadata.name}:${pod.spec.containers[0].name}`;

/** Bench drives one controller by hand. A test says what happens to the pods, and `step` says which pods are wanted. */
export class Bench {
  now = START;
  records: PodRecord[] = [];
  state: WorkloadState = {};
  result: ReturnType<typeof run>;

  constructor(public manifest: object) {}

  /** Returns a workload whose pods have all been available for a minute. */
  static settled(manifest: object) {
    const bench = new Bench(manifest);
    for (let round = 0; round < 12; round++) {
      bench.step();
      bench.ready(...bench.records.map(({ pod }) => pod.metadata.name)).wait(60);
    }
    bench.step();
    return bench;
  }

  /** Runs the controller and returns the wanted pods, but changes no record. */
  decide(input: Partial<ControllerInput> = {}) {
    this.result = run(this.manifest, { records: this.records, state: this.state, now: this.now, ...input });
    this.state = JSON.parse(JSON.stringify(this.result.state));
    return this.result.pods.map(tag).sort().join(" ");
  }

  /** Like `decide`, and then the unwanted pods are gone and the new ones have started, though they are not Ready. */
  step(input: Partial<ControllerInput> = {}) {
    const wanted = this.decide(input);
    this.records = this.result.pods.map(({ pod }) => {
      const known = this.records.find((record) => record.pod.metadata.uid === pod.metadata.uid);
      if (known) return known;
      const sandbox = {
        id: { runtime: "fake", id: "sandbox" },
        attempt: 0,
        state: "running",
        createdAt: this.now,
      } as const;
      const current = {
        id: { runtime: "fake", id: pod.metadata.uid },
        attempt: 0,
        sandboxAttempt: 0,
        imageID: "",
        backoffStep: 0,
      };
      const containers = { [pod.spec.containers[0].name]: { current: { ...current, startedAt: this.now } } };
      return { ...newRecord({ pod, source }, this.now), stage: "active", startTime: this.now, sandbox, containers };
    });
    return wanted;
  }

  /** Like `decide`, but the new pods are still pulling their images, so the old ones have not been stopped. */
  pull() {
    const wanted = this.decide();
    const fresh = this.result.pods.filter(
      ({ pod }) => !this.records.some((r) => r.pod.metadata.uid === pod.metadata.uid),
    );
    this.records.push(...fresh.map(({ pod }) => newRecord({ pod, source }, this.now)));
    return wanted;
  }

  edit(manifest: object) {
    this.manifest = manifest;
    return this;
  }

  wait(seconds: number) {
    this.now += seconds * SECOND;
    return this;
  }

  /** Changes the records of the started pods whose names are or end in `names`, so `2` is `web-2`. */
  change(names: (string | number)[], change: (record: PodRecord) => Partial<PodRecord>) {
    for (const name of names) {
      const isNamed = ({ pod, stage }: PodRecord) =>
        stage !== "waiting" && `-${pod.metadata.name}`.endsWith(`-${name}`);
      if (!this.records.some(isNamed)) throw new Error(`no pod ${name} has started`);
      this.records = this.records.map((record) => (isNamed(record) ? { ...record, ...change(record) } : record));
    }
    return this;
  }

  ready(...names: (string | number)[]) {
    const conditions = [{ type: "Ready", status: "True", lastTransitionTime: timestamp(this.now) }];
    return this.change(names, ({ status }) => ({ status: status ?? { conditions } }));
  }

  unready(...names: (string | number)[]) {
    return this.change(names, () => ({ status: undefined }));
  }

  /** The container exits with 1, and is started again at once. */
  crash(...names: (string | number)[]) {
    return this.change(names, ({ containers, failures }) => {
      const [[name, { current }]] = Object.entries(containers);
      const previous = { ...current, exit: { code: 1, reason: "Error", finishedAt: this.now } };
      const restarted = { ...current, attempt: current.attempt + 1, startedAt: this.now };
      return { status: undefined, failures: failures + 1, containers: { [name]: { previous, current: restarted } } };
    });
  }

  finish(phase: "Succeeded" | "Failed" | typeof EVICTED, ...names: (string | number)[]) {
    const outcome = phase === EVICTED ? { phase: "Failed" as const, reason: EVICTED } : { phase };
    return this.change(names, () => ({ stage: "stopped", status: undefined, outcome: { ...outcome, at: this.now } }));
  }
}
