import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Node } from "kubernetes-types/core/v1";
import type { ApiCall } from "../../core/model/cluster";
import { isFinished, type Pod, type PodSpec, type PodStatus } from "../../core/model/pod";
import type { TestCluster } from "../support/cluster";
import { eventually } from "../support/eventually";

export const PATIENCE_MS = 120_000;

/** A node of a cluster, whichever agent runs it. Its namespace has its name. */
export interface Subject {
  cluster: TestCluster;
  node: string;
  /** On the node, for host paths. */
  folder: string;
  /** Another name of the test image. */
  otherImage: string;
}

export interface Case {
  /** Does what an operator would, and gives what is seen. */
  run(trial: Trial): Promise<unknown>;
  expected: unknown;
  /** Where the kubelet is known to differ. docs/cluster.md lists these. */
  kubelet?: unknown;
  /** It races a real deadline, so it runs when the others have ended. */
  alone?: boolean;
}

/** One of each, for the cases that compete for them. */
const EXTENDED_RESOURCES = { "example.com/dongle": "1", "example.com/slot": "1" };

export async function prepareSubject({ cluster: { admin }, node }: Subject) {
  await admin.request({ method: "POST", path: "/api/v1/namespaces", body: { metadata: { name: node } } });
  const path = `/api/v1/nodes/${node}`;
  await admin.request({ method: "PATCH", path: `${path}/status`, body: { status: { capacity: EXTENDED_RESOURCES } } });
  const allocatable = async () => (await admin.request<Node>({ method: "GET", path })).status.allocatable;
  await eventually(async () => "example.com/slot" in (await allocatable()), { timeoutMs: PATIENCE_MS });
  await eventually(() => admin.request({ method: "GET", path: `/api/v1/namespaces/${node}/serviceaccounts/default` }));
}

/** One case on one node. Its main pod has the case's name. */
export class Trial {
  constructor(
    readonly subject: Subject,
    readonly name: string,
  ) {}

  /** For objects that have no namespace. */
  get uniqueName() {
    return `${this.name}-${this.subject.node}`;
  }

  /** A folder of the node, and what mounts it at /host. */
  hostFolder() {
    const path = join(this.subject.folder, this.name);
    mkdirSync(path, { recursive: true });
    return {
      path,
      volumes: [{ name: "host", hostPath: { path } }],
      volumeMounts: [{ name: "host", mountPath: "/host" }],
    };
  }

  /** A relative path is in the node's namespace. */
  api<T = Pod>(method: ApiCall["method"], path: string, body?: object) {
    const whole = path.startsWith("/") ? path : `/api/v1/namespaces/${this.subject.node}/${path}`;
    return this.subject.cluster.admin.request<T>({ method, path: whole, body });
  }

  kubectl(...args: string[]) {
    return this.subject.cluster.kubectlOutput(["-n", this.subject.node, ...args]);
  }

  place(spec: PodSpec, metadata: object = {}) {
    const defaults = { nodeName: this.subject.node, restartPolicy: "Never", terminationGracePeriodSeconds: 2 };
    return this.api("POST", "pods", { metadata: { name: this.name, ...metadata }, spec: { ...defaults, ...spec } });
  }

  async status(name = this.name): Promise<PodStatus> {
    return (await this.api("GET", `pods/${name}`)).status;
  }

  until<T>(check: () => T | Promise<T>, what = String(check)) {
    const context = () => this.status().then(JSON.stringify, String);
    // Many cases wait at once, and would keep the API server busy.
    const unhurried = async () => (await check()) || Bun.sleep(200);
    return eventually(unhurried, { what, timeoutMs: PATIENCE_MS, context }) as Promise<T>;
  }

  statusOnce(condition: (status: PodStatus) => unknown, name = this.name) {
    return this.until(async () => {
      const status = await this.status(name);
      return Boolean(condition(status)) && status;
    }, `${name} to satisfy ${condition}`) as Promise<PodStatus>;
  }

  /** Runs a pod to its end, and gives its phase and its output. */
  async outcomeOf(spec: PodSpec) {
    await this.place(spec);
    const { phase, reason } = await this.statusOnce(isFinished);
    return reason ? `${phase} ${reason}` : `${phase} ${await this.kubectl("logs", this.name)}`.trim();
  }

  /** The STATUS column of `kubectl get pod`. */
  async shown() {
    return (await this.kubectl("get", "pod", this.name, "--no-headers")).split(/\s+/)[2];
  }

  event(reason: string) {
    return this.until(async () => {
      const query = { fieldSelector: `involvedObject.name=${this.name},reason=${reason}` };
      const path = `/api/v1/namespaces/${this.subject.node}/events`;
      return (
        await this.subject.cluster.admin.request<{ items: { message: string }[] }>({ method: "GET", path, query })
      ).items[0];
    }, `an event ${reason}`);
  }
}

/** A case that runs one pod to its end, and expects its phase and output. */
export function ends(expected: string, spec: PodSpec): Case {
  return { run: (trial) => trial.outcomeOf(spec), expected };
}

export const mainOf = (status: PodStatus) => status.containerStatuses?.[0];
export const conditionOf = (status: PodStatus, wanted: string) =>
  status.conditions?.find(({ type }) => type === wanted);
