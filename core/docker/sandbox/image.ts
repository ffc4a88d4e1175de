import { ownImage, programLayer } from "../../engine/sandbox/image";
import { tar } from "../../engine/sandbox/tar";
import { MINUTE, TimeoutError, withDeadline } from "../../lib/clock";
import { Failure, isFailure, messageOf } from "../../lib/errors";
import { printable } from "../../lib/text";
import type { ImageDetails } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { factsOf } from "../api/info";
import { inspectImage, progressLines, pullImage } from "../images/images";

const FETCH_TIMEOUT_MS = 5 * MINUTE;

/**
 * `SandboxImages` provides the images of sandboxes and helper containers. It fetches one whenever a creation finds it
 * missing.
 */
export class SandboxImages {
  readonly #fetching = new Map<string, Promise<void>>();

  constructor(private readonly engine: EngineClient) {}

  async withOwn<T>(create: (image: string) => Promise<T>): Promise<T> {
    const { tag, config, layer } = ownImage(await this.#architecture());
    return this.#with(tag, create, async (signal) => {
      // This is the format of `docker save`.
      const manifest = Buffer.from(JSON.stringify([{ Config: "config.json", RepoTags: [tag], Layers: ["layer.tar"] }]));
      const archive = tar({ "manifest.json": manifest, "config.json": config, "layer.tar": layer });
      const load = { what: "importing the sandbox image", method: "POST", path: "/images/load", signal } as const;
      await Array.fromAsync(progressLines(await this.engine.stream({ ...load, body: archive })));
    });
  }

  /** Returns the details of our own image, which `EMPTY_IMAGE` stands for. */
  inspectOwn(): Promise<ImageDetails> {
    return this.withOwn(async (tag) => {
      const image = await inspectImage(this.engine, tag);
      if (!image) throw new Failure("not-found", `the engine does not have the image ${tag}`);
      return image;
    });
  }

  withPulled<T>(image: string, create: (image: string) => Promise<T>): Promise<T> {
    return this.#with(image, create, (signal) =>
      pullImage(this.engine, image, { signal, onProgress() {} }).catch((error) => {
        if (isFailure(error, "no-engine")) throw error;
        const cause = `cannot pull the pause image ${printable(image)}: ${messageOf(error)}`;
        throw new Failure("failed", `${cause}. Without --pause-image, no registry is needed`);
      }),
    );
  }

  /** Copies our program into a sandbox that was made from `--pause-image`, so that the relay works there too. */
  async copyProgramInto(id: string): Promise<void> {
    await this.engine.send({
      what: "copying the relay into a sandbox",
      method: "PUT",
      path: `/containers/${id}/archive`,
      query: { path: "/" },
      body: programLayer(await this.#architecture()),
    });
  }

  async #with<T>(
    image: string,
    create: (image: string) => Promise<T>,
    fetch: (signal: AbortSignal) => Promise<void>,
  ): Promise<T> {
    try {
      return await create(image);
    } catch (error) {
      if (!isFailure(error, "not-found")) throw error;
    }
    const deadline = { what: `fetching the image ${printable(image)}`, timeoutMs: FETCH_TIMEOUT_MS };
    const fetching = this.#fetching.getOrInsertComputed(image, () =>
      withDeadline(this.engine.clock, deadline, fetch).finally(() => this.#fetching.delete(image)),
    );
    await fetching.catch((error) => {
      throw error instanceof TimeoutError ? new Failure("failed", error.message) : error;
    });
    return create(image);
  }

  async #architecture(): Promise<"amd64" | "arm64"> {
    const { architecture } = (await factsOf(this.engine)).info;
    if (architecture === "amd64" || architecture === "arm64") return architecture;
    throw new Failure("failed", `podwright needs an amd64 or arm64 engine, and this one is ${printable(architecture)}`);
  }
}
