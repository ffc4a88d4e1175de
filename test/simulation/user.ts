import { allContainers, isFinished, type Pod, roleOf } from "../../core/model/pod";
import type { Machine } from "./machine";
import { describePod, randomImage, randomPod } from "./pods";
import type { Random } from "./random";
import { podTag } from "./trace";

const MANIFEST_NAMES = ["a", "b"];
const API_NAMES = ["x", "y"];

const cpu = (amount: string) => ({ requests: { cpu: amount }, limits: { cpu: amount } });

interface Wish {
  pod: Pod;
  wanted: boolean;
  graceSeconds?: number;
  acknowledged: boolean;
}

/** Someone who keeps changing their mind, through `sync` and through the API server. */
export class User {
  readonly #wishes = new Map<string, Wish>();
  readonly #versions: Pod[] = [];
  #serial = 0;

  constructor(
    private readonly machine: Machine,
    private readonly random: Random,
  ) {}

  /** The pods that should be on the node. */
  async wanted(): Promise<Pod[]> {
    const manifests = [...this.#wishes.values()].filter(({ wanted }) => wanted).map(({ pod }) => pod);
    return [...manifests, ...this.machine.api.pods.values()];
  }

  get steps(): (() => void)[] {
    return [
      () => this.applyNew(),
      () => this.applyNew(),
      () => this.putBack(),
      () => this.remove(),
      () => this.retry(),
      () => this.createInApi(),
      () => this.editInApi(),
      () => this.resizeInApi(),
      () => (this.random.chance(0.75) ? this.deleteInApi() : this.failInApi()),
    ];
  }

  /** Nothing of a pod's goes on for ever. */
  calmDown(): void {}

  applyNew(): void {
    const pod = randomPod(this.random, this.random.pick(MANIFEST_NAMES), this.#serial++);
    this.#versions.push(pod);
    this.#sync({ pod, wanted: true, acknowledged: false });
  }

  putBack(): void {
    const pod = this.random.pick(this.#versions.slice(-3));
    if (pod) this.#sync({ pod, wanted: true, acknowledged: false });
  }

  remove(): void {
    const wish = this.random.pick([...this.#wishes.values()]);
    const graceSeconds = this.random.pick([undefined, 0, 3, 20, 60]);
    if (wish) this.#sync({ pod: wish.pod, wanted: false, graceSeconds, acknowledged: false });
  }

  /** Repeats each sync that failed or got no answer, and no other. */
  retry(): void {
    for (const wish of this.#wishes.values()) if (!wish.acknowledged) this.#sync(wish);
  }

  removeAll(): void {
    for (const { pod } of this.#wishes.values()) this.#sync({ pod, wanted: false, acknowledged: false });
    for (const pod of [...this.machine.api.pods.values()]) this.#deleteFromApi(pod, 5);
  }

  createInApi(): void {
    const { api } = this.machine;
    const pod = randomPod(this.random, this.random.pick(API_NAMES), this.#serial++);
    for (const container of allContainers(pod)) {
      const restarts = pod.spec.restartPolicy !== "Never" && this.random.chance(0.3);
      container.resources = cpu("100m");
      if (restarts) container.resizePolicy = [{ resourceName: "cpu", restartPolicy: "RestartContainer" }];
    }
    const old = api.pods.get(pod.metadata.name);
    if (old) this.#deleteFromApi(old, 0);
    this.#note(pod, `is created in the API server: ${describePod(pod)}`);
    api.put(pod);
  }

  editInApi(): void {
    const { random } = this;
    const pod = structuredClone(random.pick([...this.machine.api.pods.values()]));
    if (!pod) return;
    if (random.chance(0.7)) random.pick(allContainers(pod)).image = randomImage(random);
    else pod.spec.activeDeadlineSeconds = 1 + random.below(pod.spec.activeDeadlineSeconds ?? 90);
    this.#note(pod, `is edited in the API server: ${describePod(pod)}`);
    this.machine.api.put(pod);
  }

  resizeInApi(): void {
    const { random } = this;
    const pod = structuredClone(random.pick([...this.machine.api.pods.values()]));
    if (!pod) return;
    const container = random.pick(allContainers(pod).filter((one) => roleOf(pod, one) !== "init"));
    const amount = random.pick(["100m", "200m", "2", "3", "64"]);
    container.resources = cpu(amount);
    this.#note(pod, `is resized in the API server: ${container.name} to ${amount}`);
    this.machine.api.put(pod);
  }

  /** As the control plane does to the pods of a node that it has given up on. */
  failInApi(): void {
    const pod = this.random.pick([...this.machine.api.pods.values()].filter(({ status }) => !isFinished(status)));
    if (!pod) return;
    this.#note(pod, "is failed in the API server");
    this.machine.api.put({ ...pod, status: { ...pod.status, phase: "Failed", reason: "NodeLost" } });
  }

  deleteInApi(): void {
    const pod = this.random.pick([...this.machine.api.pods.values()]);
    if (pod) this.#deleteFromApi(pod, this.random.pick([0, 3, 20, 60]));
  }

  #deleteFromApi(pod: Pod, graceSeconds: number): void {
    this.#note(pod, `is deleted from the API server, grace ${graceSeconds}`);
    this.machine.api.delete(pod, graceSeconds);
  }

  #sync(wish: Wish): void {
    const { pod, wanted, graceSeconds } = wish;
    const { name, namespace } = pod.metadata;
    const { running, trace } = this.machine;
    this.#wishes.set(name, wish);
    if (!running) return;
    this.#note(
      pod,
      wanted ? `is synced: ${describePod(pod)}` : `is deleted by a sync, grace ${graceSeconds ?? "unset"}`,
    );
    const declarations = [{ kind: "Pod", name, namespace, line: 1, object: pod }];
    const files = [{ origin: `/${name}.yaml`, declarations }];
    running.agent.control.sync({ files, mode: wanted ? "apply" : "delete", dryRun: false, graceSeconds }).then(
      () => {
        wish.acknowledged = running.life.alive;
      },
      (error) => trace.note("agent", `refuses the sync: ${error}`),
    );
  }

  #note({ metadata }: Pod, text: string): void {
    this.machine.trace.note("user", `${podTag(metadata.name, metadata.uid)} ${text}`);
  }
}
