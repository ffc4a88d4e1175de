import { getSystemErrorMap } from "node:util";
import type { ContainerInfo, HostConfig } from "dockerode";
import { MINUTE, SECOND } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import { type EngineClient, jsonLines } from "../api/client";
import { removeContainer } from "../containers/containers";
import { HELPER_LABEL, OWNER_LABEL } from "../containers/labels";
import type { SandboxImages } from "./image";

const NAME_PREFIX = "podwright-errand-";
/** Longer than creating and starting may take. */
const ABANDONED_AFTER_MS = 5 * MINUTE;

export interface HelperRun {
  /** Completes "... failed". */
  what: string;
  args: string[];
  /** The rights and the reach that it needs. It has no others. */
  access: HostConfig;
  timeoutMs: number;
}

/** Runs the sandbox program in short-lived containers, for jobs that need the engine's rights. */
export class HelperContainers {
  constructor(
    private readonly engine: EngineClient,
    private readonly images: SandboxImages,
    private readonly owner: string,
  ) {}

  async run(helper: HelperRun): Promise<void> {
    const { what, timeoutMs } = helper;
    // A remapped root has no rights over the agent's files, nor over a privileged container's processes.
    const access = { ...helper.access, UsernsMode: "host" };
    const id = await this.images.withOwn((image) => this.#create(image, { ...helper, access }));
    const path = `/containers/${id}`;
    const waiting = new AbortController();
    const cancel = this.engine.clock.after(timeoutMs, () =>
      waiting.abort(new Failure("failed", `${what} took longer than ${timeoutMs / SECOND}s`)),
    );
    try {
      // Asked before the start, since the container may be gone right after it.
      const query = { condition: "removed" };
      const end = await this.engine.stream({
        what,
        method: "POST",
        path: `${path}/wait`,
        query,
        signal: waiting.signal,
      });
      await this.engine.send({ what, method: "POST", path: `${path}/start` });
      const [result] = await Array.fromAsync(jsonLines<{ StatusCode: number }>(end));
      waiting.signal.throwIfAborted();
      if (result?.StatusCode === 0) return;
      const [, cause = `exit code ${result?.StatusCode}`] = getSystemErrorMap().get(-(result?.StatusCode ?? 0)) ?? [];
      throw new Failure("failed", `${what} failed: ${cause}`);
    } catch (error) {
      await this.#discard(id);
      throw error;
    } finally {
      cancel();
      waiting.abort();
    }
  }

  /** Lends a container that never runs, for the engine to copy files from or into. By default it has the sandbox's image. */
  async withUnstarted<T>(
    { what, access, image }: Pick<HelperRun, "what" | "access"> & { image?: string },
    use: (id: string) => Promise<T>,
  ): Promise<T> {
    const create = (from: string) => this.#create(from, { what, access, args: ["files"] });
    const id = await (image === undefined ? this.images.withOwn(create) : create(image));
    try {
      return await use(id);
    } finally {
      await this.#discard(id);
    }
  }

  /** The engine removes a helper that has run. This is for one whose agent died before starting it. */
  removeIfAbandoned(container: ContainerInfo): void {
    const { Id, State, Created } = container;
    const isOld = this.engine.clock.now() - Created * SECOND > ABANDONED_AFTER_MS;
    if (isHelper(container) && isOld && State !== "running") void this.#discard(Id);
  }

  async removeAll(): Promise<void> {
    const filters = { label: [`${OWNER_LABEL}=${this.owner}`] };
    const listed = await this.engine.withDockerode({ what: "listing containers" }, (docker, abortSignal) =>
      docker.listContainers({ all: true, filters, abortSignal }),
    );
    for (const { Id } of listed.filter(isHelper)) await removeContainer(this.engine, Id);
  }

  /** If this fails, a later listing finds the container again. */
  #discard(id: string): Promise<void> {
    return removeContainer(this.engine, id).catch(() => {});
  }

  async #create(image: string, { what, args, access }: Omit<HelperRun, "timeoutMs">): Promise<string> {
    const { Id } = await this.engine.json<{ Id: string }>({
      what,
      method: "POST",
      path: "/containers/create",
      query: { name: NAME_PREFIX + crypto.randomUUID() },
      body: {
        Image: image,
        Cmd: args,
        Labels: { [OWNER_LABEL]: this.owner, [HELPER_LABEL]: args[0] },
        NetworkDisabled: true,
        HostConfig: {
          AutoRemove: true,
          Init: false,
          NetworkMode: "none",
          ReadonlyRootfs: true,
          CapDrop: ["ALL"],
          SecurityOpt: ["no-new-privileges"],
          LogConfig: { Type: "none", Config: {} },
          ...access,
        },
      },
    });
    return Id;
  }
}

function isHelper({ Labels, Names }: ContainerInfo): boolean {
  return HELPER_LABEL in Labels && !!Names?.some((name) => name.startsWith(`/${NAME_PREFIX}`));
}
