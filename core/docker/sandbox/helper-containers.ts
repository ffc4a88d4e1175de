import { getSystemErrorMap } from "node:util";
import type { ContainerInfo, HostConfig } from "dockerode";
import { MINUTE, SECOND } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { EngineClient } from "../api/client";
import { jsonLines } from "../api/reply";
import { removeContainer } from "../containers/containers";
import { HELPER_LABEL, OWNER_LABEL } from "../containers/labels";
import type { SandboxImages } from "./image";

const NAME_PREFIX = "podwright-errand-";
/** A helper that does not run at this age was abandoned: creating and starting one take less. */
const ABANDONED_AFTER_MS = 5 * MINUTE;

export interface HelperRun {
  /** `what` names the job in "... failed". */
  what: string;
  args: string[];
  /** `access` gives the helper its capabilities, mounts and namespaces. It has no others. */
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

  async run({ what, args, access, timeoutMs }: HelperRun): Promise<void> {
    // A remapped root has no rights over the agent's files, nor over a privileged container's processes.
    const helper = { what, args, access: { ...access, UsernsMode: "host" } };
    const id = await this.images.withOwn((image) => this.#create(image, helper));
    const over = new AbortController();
    try {
      const code = await this.engine.withDockerode({ what, timeoutMs }, async (docker, abortSignal) => {
        // The wait must be open before the start, since the container may be gone right after it. dockerode's `wait`
        // does not tell when it is open.
        const wait = { method: "POST", path: `/containers/${id}/wait`, query: { condition: "removed" } } as const;
        const end = await this.engine.stream({ ...wait, what, signal: over.signal });
        await docker.getContainer(id).start({ abortSignal });
        return (await Array.fromAsync(jsonLines<{ StatusCode: number }>(end)))[0]?.StatusCode;
      });
      if (code === 0) return;
      const [, cause = `exit code ${code}`] = getSystemErrorMap().get(-(code ?? 0)) ?? [];
      throw new Failure("failed", `${what} failed: ${cause}`);
    } catch (error) {
      await this.#discard(id);
      throw error;
    } finally {
      over.abort();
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

  /** Removes a helper whose agent died before starting it. The engine itself removes one that has run. */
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
    const { id } = await this.engine.withDockerode({ what }, (docker, abortSignal) =>
      docker.createContainer({
        name: NAME_PREFIX + crypto.randomUUID(),
        Image: image,
        Cmd: args,
        Labels: { [OWNER_LABEL]: this.owner, [HELPER_LABEL]: args[0] ?? "" },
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
        abortSignal,
      }),
    );
    return id;
  }
}

function isHelper({ Labels, Names }: ContainerInfo): boolean {
  return HELPER_LABEL in Labels && !!Names?.some((name) => name.startsWith(`/${NAME_PREFIX}`));
}
