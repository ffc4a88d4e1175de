import { expect } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../../scripts/tool";
import { dockerHost } from "../engine";
import { startLoad } from "../load";
import type { TestNode } from "../node";
import type { OtherHost } from "../other-host";
import type { App } from "./manifests";
import { type Expected, firstRevision } from "./plan";

const POD_NAME = "io.podwright.pod.name";
const NAMESPACE = "io.podwright.pod.namespace";
const CONTAINER_NAME = "io.podwright.container.name";

/** A RunningApp keeps one app under load, and checks it by its answers, the engine and the disk, never by podwright's word. */
export class RunningApp {
  expected: Expected;
  readonly load: ReturnType<typeof startLoad>;
  /** The app's database was being replaced during each of these, so its requests may have failed. */
  readonly outages: { from: number; to: number }[] = [];

  constructor(
    readonly app: App,
    readonly node: TestNode,
    far: OtherHost,
  ) {
    this.expected = { declared: firstRevision(app), serving: firstRevision(app) };
    // With the lag, each client nearly always has a connection open for a careless stop to break.
    const url = `http://${far.nodeAddress}:${app.port}/`;
    this.load = startLoad({ url, clients: 2, lagMs: 200, pauseMs: 0, timeoutMs: 10_000, mostRequests: 500_000 }, far);
  }

  /** Lists the app's containers that run, apart from sandboxes. */
  async containers() {
    const { namespace, prefix } = this.app;
    return (await this.node.containers())
      .filter(({ State, Labels }) => State === "running" && Labels[NAMESPACE] === namespace)
      .map(({ Id, ImageID, Labels }) => ({ pod: Labels[POD_NAME], name: Labels[CONTAINER_NAME], Id, ImageID }))
      .filter(({ pod, name }) => ["web", "postgres", "admin"].includes(name) && pod.startsWith("wiki-") === !!prefix)
      .sort((a, b) => a.pod.localeCompare(b.pod));
  }

  /** Lists the containers that do the app's work. A broken version's come and go, and are left out. */
  async steadyContainers() {
    const { declared, serving } = this.expected;
    const servingPods = this.#webPods(serving.webName);
    return (await this.containers()).filter(
      ({ pod, name }) => !declared.broken || name !== "web" || servingPods.includes(pod),
    );
  }

  async expectDeployed(imageId: string) {
    const { declared, serving } = this.expected;
    const { name, prefix, replicas, port, adminPort } = this.app;
    const containers = await this.steadyContainers();
    const others = [declared.database.name, ...(declared.hasAdmin ? ["admin"] : [])].map((one) => `${prefix}${one}-0`);
    expect(containers.map(({ pod }) => pod)).toEqual([...this.#webPods(serving.webName), ...others].sort());
    const images = containers.filter((one) => one.name === "web").map(({ ImageID }) => ImageID);
    expect(images).toEqual(Array(replicas).fill(imageId));
    for (let asked = 0; asked < 2 * replicas; asked++)
      expect(await ask(port, "/")).toEndWith(` ${name} version ${serving.version} build ${serving.build}`);
    expect(await ask(adminPort, "/healthz")).toBe(declared.hasAdmin ? "ok" : "ECONNREFUSED");
  }

  /** Returns the failed requests that did not overlap an outage. */
  unexcusedFailures() {
    return this.load.failuresSoFar().filter((line) => {
      const [time, , tookMs] = line.split(" ");
      const ended = Date.parse(time);
      return !this.outages.some(({ from, to }) => ended >= from && ended - Number(tookMs) <= to);
    });
  }

  /** Returns how many rows the load was told had been committed. */
  async expectAllRows() {
    const acknowledged = this.load.answersSoFar().map((answer) => answer.split(" ")[0]);
    const { Id } = (await this.containers()).find(({ name }) => name === "postgres");
    const query = ["psql", "--username=postgres", "--no-align", "--tuples-only", "--command=select id from visits"];
    const stored = new Set((await run("docker", "--host", dockerHost, "exec", Id, ...query)).split("\n"));
    expect({ app: this.app.name, lost: acknowledged.filter((id) => !stored.has(id)) }).toMatchObject({ lost: [] });
    return acknowledged.length;
  }

  /** Each postmaster must have ended before the next started, and there is one more for each outage. */
  expectOnePostmaster() {
    const { namespace, prefix } = this.app;
    const log = readFileSync(join(this.node.stateDir, "claims", namespace, `${prefix}data/postmasters`), "utf8");
    expect(log).toMatch(new RegExp(`^(start (\\S+)\\nend \\2\\n){${this.outages.length}}start \\S+\\n$`));
  }

  #webPods(webName: string) {
    return Array.from({ length: this.app.replicas }, (_, index) => `${this.app.prefix}${webName}-${index}`);
  }

  [Symbol.asyncDispose]() {
    return this.load[Symbol.asyncDispose]();
  }
}

/** Returns the body of the answer, or the code of the error. */
function ask(port: number, path: string): Promise<string> {
  return fetch(`http://127.0.0.1:${port}${path}`, { keepalive: false, signal: AbortSignal.timeout(10_000) }).then(
    async (response) => (await response.text()).trim(),
    (error) => error.code,
  );
}
