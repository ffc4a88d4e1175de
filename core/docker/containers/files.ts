import type { IncomingMessage } from "node:http";
import { posix } from "node:path";
import { Readable } from "node:stream";
import { ownerOf } from "../../engine/users";
import { Failure } from "../../lib/errors";
import { type ContainerFiles, isKernelPath, LONGEST_COPY_MS, type PathInfo } from "../../model/container-files";
import type { EngineClient } from "../api/client";
import { EngineError, isEngineError, unlessGone } from "../api/errors";
import { pathStatOf, readFile } from "./archives";
import type { Inspection } from "./inspection";

/** Go's `os.ModeDir`. */
const FOLDER_MODE = 2 ** 31;

export function containerFiles(engine: EngineClient, { Id, Config, Mounts }: Inspection): ContainerFiles {
  async function stat(typed: string, follow = true): Promise<PathInfo> {
    const path = posix.resolve("/", Config.WorkingDir ?? "", typed);
    const asked = engine.withDockerode({ what: `looking at ${path}` }, async (docker, abortSignal) => {
      const reply = (await docker.getContainer(Id).infoArchive({ path, abortSignal }).catch(unlessGone)) as
        | IncomingMessage
        | undefined;
      return reply && pathStatOf(reply.resume());
    });
    // For a path below a file the engine answers 500, and this reply has no body to say why.
    const found = await asked.catch(async (error) => {
      if (!isEngineError(error, 500) || path === "/" || (await stat(posix.dirname(path))).kind === "folder")
        throw error;
    });
    if (found?.linkTarget && follow) return stat(found.linkTarget, false);
    const kind = !found ? "absent" : found.mode >= FOLDER_MODE ? "folder" : "file";
    const isMounted = Mounts?.some(({ Destination }) => `${path}/`.startsWith(`${Destination}/`));
    return { path, kind, ...(isKernelPath(path) && !isMounted && { hidden: true }) };
  }

  return {
    stat: (path) => stat(path),
    async owner() {
      if (!Config.User) return { uid: 0, gid: 0 };
      return ownerOf(Config.User, await readFile(engine, Id, "/etc/passwd"), await readFile(engine, Id, "/etc/group"));
    },
    async read(path, signal) {
      // The engine keeps the container locked while the archive is open, so an abort closes it even if it is unread.
      const archive = await engine.streamWithDockerode({ what: `reading ${path}`, signal }, (docker, abortSignal) =>
        docker.getContainer(Id).getArchive({ path, abortSignal }),
      );
      return failingOnAbort(archive, signal);
    },
    write: (path, archive, signal) =>
      engine
        .withDockerode({ what: `writing to ${path}`, signal, timeoutMs: LONGEST_COPY_MS }, (docker, abortSignal) =>
          docker
            .getContainer(Id)
            .putArchive(Readable.from(archive, { objectMode: false }), {
              path,
              noOverwriteDirNonDir: true,
              abortSignal,
            })
            .then(() => {}),
        )
        .catch((error) => {
          if (!(error instanceof EngineError)) throw error;
          const wayOut = /read-only/.test(error.message) ? ". Copy into a volume that the container can write to" : "";
          throw new Failure("failed", `cannot write to ${path} in the container: ${error.message}${wayOut}`);
        }),
  };
}

/** An abort ends the engine's stream with no error, and half an archive must not pass for a whole one. */
async function* failingOnAbort(archive: AsyncIterable<Buffer>, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  yield* archive;
  signal.throwIfAborted();
}
