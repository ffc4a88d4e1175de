import { expect } from "bun:test";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { allContainerStatuses, isReady } from "../../core/model/pod";
import { mountsUnder } from "../../scripts/lab/folders";
import type { PrivateEngine } from "../../scripts/lab/private-engine";
import { docker } from "../support/engine";
import { eventually } from "../support/eventually";
import { type ShownPod, TestNode } from "../support/node";
import { IDLE, manifestText, oneShot, pod, secret, shell } from "../support/pods";
import type { TestProcess } from "../support/process";

const AUDIT_PAUSE_MS = 150;
const PATIENCE_MS = 45_000;

export const first = ({ status }: ShownPod) => status.containerStatuses[0];
export const idOf = (shown: ShownPod) => first(shown).containerID.replace(/^\w+:\/\//, "");
export const ready = ({ status }: ShownPod) => isReady(status);
export const succeeded = ({ status }: ShownPod) => status.phase === "Succeeded";
export const restarted = (times: number) => (shown: ShownPod) => ready(shown) && first(shown).restartCount === times;

export const CLAIM = {
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { name: "data" },
  spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } },
};
const claimVolume = { name: "data", persistentVolumeClaim: { claimName: "data" } };
const claimMount = { name: "data", mountPath: "/data" };

/** Adds a line to a file of its name in the claim each time that it runs. */
export function job(name: string, then = "true") {
  const main = shell("main", `echo ran >>/data/${name}; ${then}`, { volumeMounts: [claimMount] });
  return oneShot(name, "", { containers: [main], volumes: [claimVolume] });
}

/** Like `job`, but it stays, and its line is a Secret's value. */
export const KEEPER = pod("keeper", {
  containers: [
    shell("main", `cat /keys/word >>/data/keeper; ${IDLE}`, {
      volumeMounts: [claimMount, { name: "keys", mountPath: "/keys" }],
      readinessProbe: { exec: { command: ["true"] }, initialDelaySeconds: 0, periodSeconds: 2, timeoutSeconds: 20 },
    }),
  ],
  volumes: [claimVolume, { name: "keys", secret: { secretName: "keys" } }],
});
export const HOUSEHOLD = [CLAIM, secret("keys", { word: "swordfish\n" }), KEEPER, job("job")];

/** A node that is watched all along for what no fault may bring about. `finish` gives the verdict. */
export class AuditedNode extends TestNode {
  agent!: TestProcess;
  readonly #breaches = new Set<string>();
  readonly #counts = new Map<string, number>();
  readonly #finalPhases = new Map<string, string>();
  #watching = true;

  /** The agent may reach the engine by another way than the audit does. */
  constructor(hosts: { engine?: string; agent?: string; cri?: PrivateEngine } = {}) {
    super(
      hosts.engine ? new Docker({ socketPath: hosts.engine.replace("unix://", "") }) : docker,
      hosts.cri?.containerd.client,
    );
    Object.assign(this.env, hosts.cri?.env ?? { DOCKER_HOST: hosts.agent ?? hosts.engine ?? process.env.DOCKER_HOST });
    void this.#watch();
  }

  async start(args: string[] = []) {
    this.agent = await this.startAgent(["--max-restart-backoff", "1s", ...args]);
  }

  async startHousehold(more: object[] = [], args: string[] = []) {
    this.write("household.yaml", [...HOUSEHOLD, ...more]);
    await this.start(args);
    await this.until("job", succeeded);
    await eventually(() => this.lines("keeper").length === 1);
    return this.until("keeper", ready);
  }

  async sync(objects: object[], args: string[] = []) {
    const { code, stdout, stderr } = await this.cli(["sync", "-", ...args], { stdin: manifestText(objects) });
    expect(code, stdout + stderr).toBe(0);
  }

  async pods(): Promise<ShownPod[]> {
    return (await (await this.request("/pods")).json()).items;
  }

  /** Like `waitForPod`, and far lighter on the machine. */
  until(name: string, condition: (shown: ShownPod) => unknown) {
    let last: ShownPod | undefined;
    return eventually(
      async () => {
        last = (await this.pods()).find(({ metadata }) => metadata.name === name);
        return last && condition(last) ? last : undefined;
      },
      {
        what: `pod ${name} to satisfy ${condition}`,
        timeoutMs: PATIENCE_MS,
        context: () => `${JSON.stringify(last?.status, null, 2)}\n${this.agent.log()}`,
      },
    );
  }

  lines(file: string) {
    const path = join(this.stateDir, "claims/default/data", file);
    return existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
  }

  async containersOf(name: string) {
    return (await this.containers()).filter(({ Labels }) => Labels["io.podwright.pod.name"] === name);
  }

  async sandboxOf(name: string) {
    const found = await this.containersOf(name);
    const sandbox = found.find(({ Labels }) => Labels["io.podwright.container.name"] === SANDBOX_NAME);
    return this.engine.getContainer(sandbox.Id);
  }

  /** The keeper has run this often, with its Secret each time, and the job once. */
  async expectRuns(times: number) {
    const keeper = await this.until("keeper", restarted(times - 1));
    await eventually(() => this.lines("keeper").length >= times);
    expect(this.lines("keeper")).toEqual(Array(times).fill("swordfish"));
    await this.until("job", succeeded);
    expect(this.lines("job")).toEqual(["ran"]);
    return keeper;
  }

  /** Removes every manifest file. Only the claim's data may be left. */
  async finish() {
    const data = this.lines("keeper");
    for (const file of readdirSync(this.manifestsDir)) this.remove(file);
    const patience = { timeoutMs: PATIENCE_MS, context: () => this.agent.log() };
    await eventually(async () => (await this.pods()).length === 0, patience);
    expect([...this.#breaches]).toEqual([]);
    expect(await this.containers()).toEqual([]);
    expect(readdirSync(join(this.stateDir, "pods"))).toEqual([]);
    expect(mountsUnder(join(this.stateDir, "pods"))).toEqual([]);
    expect(this.lines("keeper")).toEqual(data);
    // A deleted app's history stays for as long as its data does.
    for (const { name } of JSON.parse((await this.cli(["status", "--apps", "-o", "json"])).stdout).items)
      expect((await this.cli(["sync", "--delete", "--volumes", "--app", name])).stderr).toContain("removed the data");
    expect(readdirSync(join(this.stateDir, "spare")).filter((name) => !name.startsWith("settings"))).toEqual([]);
    expect(this.agent.log()).not.toContain("InternalError");
  }

  /** For a node that has lost all its records: until it has looked at a pod, it knows no count or phase. */
  forgive() {
    this.#counts.clear();
    this.#finalPhases.clear();
  }

  override dispose() {
    this.#watching = false;
    return super.dispose();
  }

  async #watch() {
    while (this.#watching) {
      // Either may be away: that is what the tests are about.
      const [containers, pods] = await Promise.all([this.containers().catch(() => []), this.pods().catch(() => [])]);
      const running = containers
        .filter(({ State }) => State === "running")
        .map(({ Labels }) => `${Labels["io.podwright.pod.name"]}/${Labels["io.podwright.container.name"]}`)
        .filter((name) => !name.startsWith("undefined"));
      for (const [index, name] of running.entries())
        if (running.indexOf(name) < index) this.#breaches.add(`two of ${name}`);
      for (const shown of pods) this.#audit(shown);
      await Bun.sleep(AUDIT_PAUSE_MS);
    }
  }

  #audit({ metadata: { uid, name }, status }: ShownPod) {
    for (const { name: container, restartCount } of allContainerStatuses(status)) {
      const key = `${uid}/${container}`;
      if (restartCount < (this.#counts.get(key) ?? 0)) this.#breaches.add(`the count of ${name}/${container} fell`);
      this.#counts.set(key, restartCount);
    }
    if ((this.#finalPhases.get(uid) ?? status.phase) !== status.phase)
      this.#breaches.add(`${name} left its final phase`);
    if (status.phase === "Succeeded" || status.phase === "Failed") this.#finalPhases.set(uid, status.phase);
  }
}
