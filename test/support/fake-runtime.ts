import { posix } from "node:path";
import { type Duplex, PassThrough, Readable } from "node:stream";
import type { Cancel, Clock } from "../../core/lib/clock";
import { digest } from "../../core/lib/digest";
import { engineTimeout, Failure } from "../../core/lib/errors";
import { type Exchange, exchangeOnStream } from "../../core/lib/exchange";
import { Notifier } from "../../core/lib/notifier";
import {
  type ContainerConfig,
  type ContainerIdentity,
  type Resources,
  SANDBOX_NAME,
  type SandboxConfig,
} from "../../core/model/container-config";
import type { ContainerFiles } from "../../core/model/container-files";
import type { ContainerID } from "../../core/model/container-id";
import type { RuntimeInfo } from "../../core/model/engine";
import type {
  CommandResult,
  DialRequest,
  ExecRequest,
  ImageCopy,
  LogRequest,
  ProcessSession,
  PullRequest,
  Runtime,
  RuntimeWatch,
  StreamRequest,
} from "../../core/model/runtime";
import { foreignPod } from "../../core/model/runtime";
import { type Behaviour, FakeContainer } from "./fake-container";
import { FakeImages } from "./fake-images";
import { containerConfig, identityOf, sandboxConfig } from "./runtime-configs";

export type Method = keyof Runtime;
export type Call = { [M in Method]: { method: M; args: Parameters<Runtime[M]>; at: number } }[Method];
/** Throwing at `before` fails the call; at `after`, the call has had its effect and fails all the same. */
export type Interceptor = (call: Call, phase: "before" | "after") => void | Promise<void>;
export type CommandHandler = (
  command: string[],
  container: FakeContainer,
  signal: AbortSignal,
) => CommandResult | Promise<CommandResult>;

export interface PodSeed extends Partial<Omit<ContainerIdentity, "container" | "attempt">> {
  podName: string;
  /** A bare name is a running container; one with an exit code has ended. */
  containers?: (string | { name: string; attempt?: number; image?: string; exitCode?: number; started?: boolean })[];
}

const NO_TRAFFIC = {
  rxBytes: 0,
  rxPackets: 0,
  rxErrors: 0,
  rxDropped: 0,
  txBytes: 0,
  txPackets: 0,
  txErrors: 0,
  txDropped: 0,
};
const KILLED = 137;
const START_FAILED = 128;
const SMALLEST_MEMORY_LIMIT = 6 * 2 ** 20;

/** An engine in memory, with no real I/O or timers. */
export class FakeRuntime implements Runtime {
  readonly images = new FakeImages();
  readonly calls: Call[] = [];
  /** While set, changes are not announced, so only a relist finds them. */
  dropEvents = false;
  /** What `info` answers. */
  readonly facts: RuntimeInfo = {
    endpoint: "fake://engine",
    local: true,
    architecture: "amd64",
    operatingSystem: "Fake Linux",
    kernelVersion: "6.0.0",
    cpus: 4,
    memoryBytes: 8 * 2 ** 30,
    dataRoot: "/",
    liveRestore: false,
    sharesFiles: true,
    imageRoot: "/",
    ignoredLimits: [],
    selinux: false,
  };

  readonly #containers = new Map<string, FakeContainer>();
  readonly #behaviours = new Map<string, Behaviour>();
  readonly #interceptors = new Set<Interceptor>();
  readonly #changes = new Notifier<string>();
  readonly #wentAway = new Notifier();
  #away = false;
  #serial = 0;
  #onCommand: CommandHandler = () => ({ exitCode: 0, output: "" });
  #onDial: (request: DialRequest) => Duplex | Promise<Duplex> = ({ host, port }) => {
    throw Object.assign(new Error(`connect ECONNREFUSED ${host}:${port}`), { code: "ECONNREFUSED" });
  };

  constructor(
    private readonly clock: Clock,
    readonly owner = "fake",
    /** `neighbours` holds every runtime on this engine, this one included. */
    private readonly neighbours: FakeRuntime[] = [],
  ) {
    neighbours.push(this);
  }

  // Controls

  /** Returns the runtime of another node on this engine. The two share no images, behaviours or faults. */
  addNeighbour(owner: string): FakeRuntime {
    return new FakeRuntime(this.clock, owner, this.neighbours);
  }

  intercept(interceptor: Interceptor): Cancel {
    this.#interceptors.add(interceptor);
    return () => this.#interceptors.delete(interceptor);
  }

  failNext(method: Method, error: Error = new Failure("failed", `${method} failed`)): void {
    const undo = this.#before(method, () => {
      undo();
      throw error;
    });
  }

  failAlways(method: Method, error: Error = new Failure("failed", `${method} failed`)): Cancel {
    return this.#before(method, () => {
      throw error;
    });
  }

  /** The next call gets no answer by its deadline. It has taken effect if that is `after`. */
  timeOutNext(method: Method, when: "before" | "after"): void {
    const undo = this.intercept((call, phase) => {
      if (call.method !== method || phase !== when) return;
      undo();
      throw engineTimeout(`${method} took longer than its deadline`);
    });
  }

  /** Calls wait until this is undone, and then go ahead. One that has a signal rejects when that aborts. */
  hang(method: Method): Cancel {
    const { promise, resolve } = Promise.withResolvers<void>();
    const undo = this.#before(method, () => promise);
    return () => {
      undo();
      resolve();
    };
  }

  /** Applies to containers of this name, in any pod, that start from now on. */
  behave(containerName: string, behaviour: Behaviour): void {
    this.#behaviours.set(containerName, behaviour);
  }

  /** Answers `runCommand` and `exec`. By default every command succeeds in silence. */
  onCommand(handler: CommandHandler): void {
    this.#onCommand = handler;
  }

  /** By default every connection is refused. */
  onDial(handler: (request: DialRequest) => Duplex | Promise<Duplex>): void {
    this.#onDial = handler;
  }

  /** Containers go on running while the engine is away. */
  setAway(away: boolean): void {
    this.#away = away;
    if (away) this.#wentAway.notify();
  }

  exit(id: ContainerID, code: number, { oomKilled = false } = {}): void {
    const container = this.#get(id);
    if (container.state !== "running") return;
    container.cancelExit?.();
    container.exit = { code, finishedAt: this.clock.now(), oomKilled };
    container.pid = container.ip = undefined;
    this.#setState(container, "exited");
    // A PID namespace ends with its first process.
    for (const member of this.running()) {
      const { config } = member;
      if (!("sandbox" in config)) continue;
      const first = { pod: config.sandbox, container: config.pidTarget, host: undefined }[config.namespaces.pid];
      if (first?.id === id.id) this.exit(member.id, KILLED);
    }
  }

  /** Like `docker network disconnect`. */
  disconnect(sandbox: ContainerID): void {
    const container = this.#get(sandbox);
    container.ip = undefined;
    this.#announce(container);
  }

  /** Like `docker container prune`. */
  prune(): void {
    for (const container of this.all()) if (container.state !== "running") this.#remove(container);
  }

  writeLog(id: ContainerID, text: string): void {
    this.#get(id).write(text, this.clock.now());
  }

  /** Oldest first, sandboxes included. */
  all(): FakeContainer[] {
    return [...this.#containers.values()];
  }

  /** Sandboxes included. */
  running(): FakeContainer[] {
    return this.all().filter(({ state }) => state === "running");
  }

  /** The latest one. A sandbox is called `SANDBOX_NAME`. */
  find(podName: string, container: string): FakeContainer | undefined {
    return this.all().findLast(({ identity }) => identity.podName === podName && identity.container === container);
  }

  /** Sets up a running sandbox and its containers, as an earlier agent would have left them. Logs no calls. */
  seedPod({ containers = ["app"], ...pod }: PodSeed): { sandbox: ContainerID; containers: ContainerID[] } {
    const shared = identityOf(pod);
    const sandbox = this.#create(sandboxConfig({ ...shared, container: SANDBOX_NAME, attempt: shared.sandboxAttempt }));
    this.#start(sandbox);
    const ids = containers.map((seed) => {
      const {
        name,
        attempt = 0,
        image = "app:1",
        exitCode,
        started,
      } = typeof seed === "string" ? { name: seed } : seed;
      if (!this.images.get(image)) this.images.add(image);
      const id = this.#create(containerConfig({ ...shared, container: name, attempt }, sandbox, { image }));
      if (started !== false) this.#start(id);
      if (exitCode !== undefined) this.exit(id, exitCode);
      return id;
    });
    return { sandbox, containers: ids };
  }

  // Runtime

  version() {
    return this.#call("version", [], () => ({ name: "fake", version: "1.0.0", apiVersion: "1.41" }));
  }

  /** Not among `calls`: it comes every few seconds, whatever happens. */
  async ping() {
    if (this.#away) throw new Failure("no-engine", `cannot reach the engine at ${this.facts.endpoint}`);
  }

  info() {
    return this.#call("info", [], () => ({ ...this.facts }));
  }

  list(podUid?: string) {
    return this.#call("list", [podUid], () =>
      this.all()
        .filter(({ identity }) => podUid === undefined || identity.podUid === podUid)
        .map(({ id, identity, state, addresses }) => ({ id, identity: { ...identity }, state, addresses })),
    );
  }

  inspect(id: ContainerID) {
    return this.#call("inspect", [id], () => {
      const details = this.#lookUp(id)?.details();
      const { ignoredLimits } = this.facts;
      return details?.state === "running" && ignoredLimits.length > 0 ? { ...details, ignoredLimits } : details;
    });
  }

  watch(watch: RuntimeWatch) {
    return this.#call("watch", [watch], async () => {
      if (watch.signal.aborted) return;
      const { promise, resolve } = Promise.withResolvers<void>();
      const end = (): void => {
        for (const cancel of listening) cancel();
        watch.signal.removeEventListener("abort", end);
        resolve();
      };
      const listening = [this.#changes.listen((podUid) => watch.onChange(podUid)), this.#wentAway.listen(end)];
      watch.signal.addEventListener("abort", end);
      watch.onOpen();
      await promise;
    });
  }

  createSandbox(config: SandboxConfig) {
    return this.#call("createSandbox", [config], () => this.#create(config));
  }

  createContainer(config: ContainerConfig) {
    return this.#call("createContainer", [config], () => this.#create(config));
  }

  start(id: ContainerID) {
    return this.#call("start", [id], () => this.#start(id));
  }

  signal(id: ContainerID, signal: "stop" | "kill") {
    return this.#call("signal", [id, signal], () => {
      const container = this.#lookUp(id);
      if (container?.state !== "running") return;
      container.signals.push({ signal, at: this.clock.now() });
      const { ignoresStop, exitAfterMs, exitCode = 0 } = container.behaviour;
      if (signal === "kill") this.exit(id, KILLED);
      else if (!ignoresStop) this.exit(id, exitAfterMs === undefined ? exitCode : 0);
    });
  }

  resize(id: ContainerID, resources: Resources) {
    return this.#call("resize", [id, resources], () => {
      const container = this.#get(id);
      if (resources.memoryLimitBytes < SMALLEST_MEMORY_LIMIT)
        throw new Failure("failed", "Minimum memory limit allowed is 6MB");
      container.resize(resources);
    });
  }

  remove(id: ContainerID) {
    return this.#call("remove", [id], () => {
      const container = this.#lookUp(id);
      if (container) this.#remove(container);
    });
  }

  image(reference: string) {
    return this.#call("image", [reference], () => this.images.get(reference));
  }

  pull(reference: string, request: PullRequest) {
    const pull = (): void => {
      if (!this.images.pullable.has(reference)) throw new Failure("not-found", `manifest for ${reference} not found`);
      request.onProgress({ doneBytes: 1000, totalBytes: 1000 });
      this.images.add(reference, { ...this.images.get(reference), fromRegistry: true });
    };
    return this.#call("pull", [reference, request], pull, request.signal);
  }

  listImages() {
    return this.#call("listImages", [], () =>
      this.images
        .ids()
        .map((id) => ({ id, names: this.images.namesOf(id).filter((name) => name !== id), sizeBytes: 1000 })),
    );
  }

  removeImage(id: string, references: string[]) {
    return this.#call("removeImage", [id, references], () => {
      const names = this.images.namesOf(id);
      const used = this.all().some((container) => container.details().imageID === id);
      if (used || names.some((name) => name !== id && !references.includes(name))) return false;
      for (const name of names) this.images.remove(name);
      return true;
    });
  }

  logs(id: ContainerID, request: LogRequest) {
    return this.#call("logs", [id, request], () => this.#get(id).logs(request), request.signal);
  }

  /** The command's output comes on stdout, followed by a copy of stdin. */
  exec(id: ContainerID, request: ExecRequest) {
    return this.#call("exec", [id, request], async () => {
      const result = await this.#onCommand(request.command, this.#getRunning(id), new AbortController().signal);
      return echoSession(request, result);
    });
  }

  attach(id: ContainerID, request: StreamRequest) {
    return this.#call("attach", [id, request], () => {
      if (this.#get(id).state !== "created") this.#getRunning(id);
      return echoSession(request, { exitCode: 0, output: "" });
    });
  }

  runCommand(id: ContainerID, command: string[], signal: AbortSignal) {
    const run = () => this.#onCommand(command, this.#getRunning(id), signal);
    return this.#call("runCommand", [id, command, signal], run, signal);
  }

  dial(request: DialRequest) {
    const dial = () => {
      this.#getRunning(request.sandbox);
      return this.#onDial(request);
    };
    return this.#call("dial", [request], dial, request.signal);
  }

  exchange(request: DialRequest, exchange?: Exchange) {
    const run = async () => exchangeOnStream(await this.dial(request), exchange, request.signal);
    return this.#call("exchange", [request, exchange], run);
  }

  diskUsage(id: ContainerID) {
    return this.#call("diskUsage", [id], () => {
      const container = this.#lookUp(id);
      return container && { rootfs: { usedBytes: container.rootfsBytes } };
    });
  }

  logFile(id: ContainerID) {
    return this.#call("logFile", [id], () => this.#lookUp(id) && `/engine/${id.id}-json.log`);
  }

  usage(id: ContainerID) {
    return this.#call("usage", [id], () => {
      const container = this.#lookUp(id);
      if (container?.state !== "running") return undefined;
      const at = this.clock.now();
      const bytes = container.memoryBytes;
      return {
        at,
        // A thousandth of a core.
        cpuNanoseconds: (at - (container.startedAt ?? at)) * 1000,
        memory: { usageBytes: bytes, workingSetBytes: bytes, rssBytes: bytes, pageFaults: 0, majorPageFaults: 0 },
        processes: 1,
        network: container.ip ? [{ name: "eth0", ...NO_TRAFFIC }] : undefined,
      };
    });
  }

  /** The fake's containers and images have no files: their root is an empty folder that takes no writes. */
  files(id: ContainerID) {
    return this.#call("files", [id], (): ContainerFiles => {
      const { config } = this.#get(id);
      const [uid = 0, gid = 0] = (config.security?.user ?? "0").split(":").map(Number);
      return {
        async stat(typed) {
          const path = posix.resolve("/", config.workingDir ?? "", typed);
          return { path, kind: path === "/" ? "folder" : "absent" };
        },
        owner: async () => ({ uid, gid }),
        read: (path) => Promise.reject(new Failure("not-found", `Could not find the file ${path} in container`)),
        write: (path) => Promise.reject(new Failure("failed", `cannot write to ${path} in the container`)),
      };
    });
  }

  readFile(id: ContainerID, path: string) {
    return this.#call("readFile", [id, path], () => void this.#get(id));
  }

  readImageFiles(imageID: string, paths: string[]) {
    return this.#call("readImageFiles", [imageID, paths], () => {
      this.#getImage(imageID);
      return paths.map(() => undefined);
    });
  }

  copyFromImage(copy: ImageCopy) {
    return this.#call("copyFromImage", [copy], () => void this.#getImage(copy.image));
  }

  mountsInUse() {
    return this.#call("mountsInUse", [], () =>
      this.running().flatMap(({ id, identity, config }) =>
        ("mounts" in config ? config.mounts : []).map(({ hostPath, readOnly }) => ({
          hostPath,
          readOnly,
          container: id.id,
          identity,
        })),
      ),
    );
  }

  foreignPods() {
    const podsOf = (other: FakeRuntime) =>
      other
        .running()
        .flatMap(({ identity }) => (identity.container === SANDBOX_NAME ? foreignPod(other.owner, identity) : []));
    return this.#call("foreignPods", [], () => this.neighbours.filter((other) => other !== this).flatMap(podsOf));
  }

  /** The sandbox image stays for as long as any owner has a sandbox. */
  removeHelpers() {
    const hasSandbox = (one: FakeRuntime) => one.all().some(({ identity }) => identity.container === SANDBOX_NAME);
    return this.#call("removeHelpers", [], () => !this.neighbours.some(hasSandbox));
  }

  emptyFolder(path: string) {
    return this.#call("emptyFolder", [path], () => {});
  }

  #before(method: Method, action: () => void | Promise<void>): Cancel {
    return this.intercept((call, phase) => (call.method === method && phase === "before" ? action() : undefined));
  }

  #call<M extends Method, T>(
    method: M,
    args: Parameters<Runtime[M]>,
    work: () => T | Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    const call = { method, args, at: this.clock.now() } as Call;
    this.calls.push(call);
    const run = async (): Promise<T> => {
      for (const interceptor of this.#interceptors) await interceptor(call, "before");
      signal?.throwIfAborted();
      if (this.#away) throw new Failure("no-engine", `cannot reach the engine at ${this.facts.endpoint}`);
      const result = await work();
      for (const interceptor of this.#interceptors) await interceptor(call, "after");
      return result;
    };
    return new Promise((resolve, reject) => {
      const onAbort = (): void => reject(signal?.reason);
      signal?.addEventListener("abort", onAbort);
      run()
        .then(resolve, reject)
        .finally(() => signal?.removeEventListener("abort", onAbort));
    });
  }

  #lookUp({ runtime, id }: ContainerID): FakeContainer | undefined {
    return runtime === "fake" ? this.#containers.get(id) : undefined;
  }

  #get(id: ContainerID): FakeContainer {
    const container = this.#lookUp(id);
    if (!container) throw new Failure("not-found", `No such container: ${id.id}`);
    return container;
  }

  #getImage(reference: string) {
    const image = this.images.get(reference);
    if (!image) throw new Failure("not-found", `No such image: ${reference}`);
    return image;
  }

  #getRunning(id: ContainerID): FakeContainer {
    const container = this.#get(id);
    if (container.state !== "running") throw new Failure("failed", `Container ${id.id} is not running`);
    return container;
  }

  #create(config: SandboxConfig | ContainerConfig): ContainerID {
    const { podUid, container, attempt } = config.identity;
    const existing = this.all().find(
      ({ identity }) => identity.podUid === podUid && identity.container === container && identity.attempt === attempt,
    );
    if (existing) return existing.id;
    const imageID = "image" in config ? this.#getImage(config.image).id : `sha256:${digest("sandbox")}`;
    const id = { runtime: "fake", id: digest(String(++this.#serial)) };
    this.#containers.set(id.id, new FakeContainer(id, structuredClone(config), imageID, this.clock.now()));
    return id;
  }

  #start(id: ContainerID): void {
    const container = this.#get(id);
    if (container.state === "running") return;
    const { config } = container;
    const behaviour = this.#behaviours.get(config.identity.container) ?? {};
    const startError =
      "sandbox" in config && this.#lookUp(config.sandbox)?.state !== "running"
        ? `cannot join network of a non running container: ${config.sandbox.id}`
        : behaviour.startError;
    if (startError !== undefined) {
      // Docker announces nothing here.
      container.state = "exited";
      container.exit = { code: START_FAILED, oomKilled: false, startError };
      throw new Failure("failed", startError);
    }
    const serial = ++this.#serial;
    Object.assign(container, { behaviour, startedAt: this.clock.now(), exit: undefined, pid: 1000 + serial });
    if (!("sandbox" in config) && config.namespaces.network === "pod") {
      container.ip = `10.88.${Math.floor(serial / 250)}.${(serial % 250) + 1}`;
    }
    if (behaviour.exitAfterMs !== undefined) {
      container.cancelExit = this.clock.after(behaviour.exitAfterMs, () => this.exit(id, behaviour.exitCode ?? 0));
    }
    this.#setState(container, "running");
  }

  #remove(container: FakeContainer): void {
    this.exit(container.id, KILLED);
    this.#containers.delete(container.id.id);
    this.#announce(container);
  }

  #setState(container: FakeContainer, state: FakeContainer["state"]): void {
    container.state = state;
    container.changed.notify();
    this.#announce(container);
  }

  #announce({ identity }: FakeContainer): void {
    if (!this.dropEvents) this.#changes.notify(identity.podUid);
  }
}

function echoSession({ stdin }: StreamRequest, { exitCode, output }: CommandResult): ProcessSession {
  const stdout = new PassThrough();
  const { promise, resolve, reject } = Promise.withResolvers<number>();
  promise.catch(() => {});
  stdout.on("end", () => resolve(exitCode));
  stdout.on("close", () => reject(new Failure("failed", "the connection to the process was closed")));
  stdout.write(output);
  const input = stdin ? new PassThrough() : undefined;
  if (input) input.pipe(stdout);
  else stdout.end();
  return {
    stdin: input,
    stdout,
    stderr: Readable.from([]),
    resize() {},
    exitCode: promise,
    close: () => stdout.destroy(),
  };
}
