import type { IncomingMessage } from "node:http";
import { posix } from "node:path";
import { MINUTE } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import { readBounded } from "../../lib/streams";
import type { ImageCopy } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { unlessGone } from "../api/errors";
import { inspectImage } from "../images/images";
import type { HelperContainers } from "../sandbox/helper-containers";

const MAX_FILE_BYTES = 2 ** 20;
/** A copy must end before its helper container counts as abandoned (`ABANDONED_AFTER_MS`). */
const COPY_TIMEOUT_MS = 4 * MINUTE;
const VOLUME = "/volume";

export function pathStatOf({ headers }: IncomingMessage): { mode: number; linkTarget?: string } {
  return JSON.parse(Buffer.from(String(headers["x-docker-container-path-stat"]), "base64").toString());
}

/** Returns the text of a container's file, or undefined if there is no such file. */
export function readFile(engine: EngineClient, containerId: string, file: string): Promise<string | undefined> {
  return engine
    .withDockerode({ what: `reading ${file}` }, async (docker, abortSignal) => {
      const open = async (path: string) =>
        (await docker.getContainer(containerId).getArchive({ path, abortSignal })) as IncomingMessage;
      let reply = await open(file);
      // The engine gives a link as a link, and names the end of its chain.
      const { linkTarget } = pathStatOf(reply);
      if (linkTarget && linkTarget !== file) {
        reply.destroy();
        reply = await open(linkTarget);
      }
      const archive = await readBounded(reply, MAX_FILE_BYTES);
      if (archive.length > MAX_FILE_BYTES) throw new Failure("failed", `cannot read ${file}: it is larger than 1 MiB`);
      const [content] = (await new Bun.Archive(archive).files()).values();
      return content?.text();
    })
    .catch(unlessGone);
}

export function readImageFiles(
  engine: EngineClient,
  helpers: HelperContainers,
  image: string,
  files: string[],
): Promise<(string | undefined)[]> {
  return withImageFiles(engine, helpers, image, async (id) => {
    const texts: (string | undefined)[] = [];
    for (const file of files) texts.push(await readFile(engine, id, file));
    return texts;
  });
}

/** The engine unpacks inside a container that has only the volume, so no link leads to the host, and owners are kept. */
export function copyFromImage(engine: EngineClient, helpers: HelperContainers, copy: ImageCopy): Promise<void> {
  const what = `copying ${copy.folder} from the ${copy.container ? "container" : "image"}`;
  const access = { Mounts: [{ Type: "bind" as const, Source: copy.volume, Target: VOLUME }] };
  const copyFrom = (source: string): Promise<void> =>
    helpers.withUnstarted({ what, access }, (target) =>
      engine.withDockerode({ what, timeoutMs: COPY_TIMEOUT_MS }, async (docker, abortSignal) => {
        // With the slash, a link to a folder is followed. A VOLUME need not exist in its image.
        const archive = await docker
          .getContainer(source)
          .getArchive({ path: `${copy.folder}/`, abortSignal })
          .catch(unlessGone);
        if (!archive) return;
        const options = { path: posix.join(VOLUME, copy.into), noOverwriteDirNonDir: true, abortSignal };
        try {
          await docker.getContainer(target).putArchive(archive, options);
        } finally {
          // The engine keeps a container locked while its archive is open.
          (archive as IncomingMessage).destroy();
        }
      }),
    );
  return copy.container
    ? withVolumeOf(engine, helpers, copy.container.id, copy.folder, copyFrom)
    : withImageFiles(engine, helpers, copy.image, copyFrom);
}

/**
 * Lends `use` an unstarted container with only the volume that `containerId` has at `folder`. Docker 28.5 may give no
 * archive of that container itself: see `withImageFiles`.
 */
async function withVolumeOf(
  engine: EngineClient,
  helpers: HelperContainers,
  containerId: string,
  folder: string,
  use: (containerId: string) => Promise<void>,
): Promise<void> {
  const what = `reading the volume at ${folder}`;
  const { Mounts } = await engine.withDockerode({ what }, (docker, abortSignal) =>
    docker.getContainer(containerId).inspect({ abortSignal }),
  );
  const name = Mounts.find(({ Destination }) => Destination === folder)?.Name;
  if (!name) throw new Failure("failed", `the container has no volume at ${folder}`);
  return helpers.withUnstarted({ what, access: { Mounts: [{ Type: "volume", Source: name, Target: folder }] } }, use);
}

/**
 * Lends `use` an unstarted container of the image. Each `VOLUME` is declared as a tmpfs, so that the engine makes no
 * volume for it: filling one takes a copy, and Docker 28.5 gives no archive of a container with a volume behind an
 * absolute link, as in /var/run.
 */
async function withImageFiles<T>(
  engine: EngineClient,
  helpers: HelperContainers,
  image: string,
  use: (containerId: string) => Promise<T>,
): Promise<T> {
  const { volumes = [] } = (await inspectImage(engine, image)) ?? {};
  const Tmpfs = Object.fromEntries(volumes.map((path) => [posix.resolve("/", path), ""]));
  return helpers.withUnstarted({ what: "reading an image", image, access: { Tmpfs } }, use);
}
