import { basename, join, resolve } from "node:path/posix";
import { text } from "node:stream/consumers";
import type { Archive } from "../../archive/archive";
import { readFolderUsage } from "../../host/disk-usage";
import { MINUTE } from "../../lib/clock";
import { Failure, isFailure, messageOf } from "../../lib/errors";
import { printable } from "../../lib/text";
import { type ContainerFiles, isKernelPath, type PathInfo } from "../../model/container-files";
import type { DiskUsage } from "../../model/disk-usage";
import type { FileAccess } from "../../model/runtime";
import { type CriClient, unlessGone } from "../api/client";
import { type ContainerdMount, ContainerState } from "../api/messages.generated";
import { type Inventory, isSandbox, type Known } from "../containers/inventory";
import { imageFactsOf } from "../images/images";
import { isOwnImage } from "../images/own-image";
import { FILES_COMMAND, type FilesRequest, type FilesRoot, NOT_FOUND_EXIT } from "./requests";

const LOOK_TIMEOUT_MS = MINUTE;
const SEED_TIMEOUT_MS = 30 * MINUTE;

/** These are the parts of a container's verbose status that are read here. */
interface VerboseInfo {
  pid: number;
  snapshotter: string;
  snapshotKey: string;
  runtimeSpec: { process: { cwd: string; user: { uid: number; gid: number } }; root?: { readonly?: boolean } };
}

export interface FilesDeps {
  client: CriClient;
  inventory: Inventory;
  snapshotter(): Promise<string>;
  /** This command starts podwright. */
  podwright: string[];
}

/** Runs a request as `podwright __files`, and yields what that prints. */
async function* performBy(
  command: string[],
  request: FilesRequest,
  signal: AbortSignal,
  input?: Archive,
): AsyncGenerator<Uint8Array> {
  signal.throwIfAborted();
  const child = Bun.spawn([...command, FILES_COMMAND, JSON.stringify(request)], {
    stdio: ["pipe", "pipe", "pipe"],
    signal,
    killSignal: "SIGKILL",
  });
  const feed = async (): Promise<void> => {
    try {
      for await (const chunk of input ?? []) {
        // A child that has given up says why itself.
        const write = async (): Promise<number> => (await child.stdin.write(chunk)) + (await child.stdin.flush());
        if ((await write().catch(() => undefined)) === undefined) return;
      }
    } finally {
      await Promise.resolve(child.stdin.end()).catch(() => {});
    }
  };
  const [feeding, complaint] = [feed(), child.stderr.text()];
  feeding.catch(() => {});
  try {
    yield* child.stdout;
    const code = await child.exited;
    signal.throwIfAborted();
    // An archive that breaks off makes the child fail too, but its own error says more.
    await Promise.race([feeding, complaint]);
    if (code !== 0)
      throw new Failure(
        code === NOT_FOUND_EXIT ? "not-found" : "failed",
        printable((await complaint).trim() || `the copy ended with code ${code}`),
      );
  } finally {
    child.kill("SIGKILL");
  }
}

/** CRI has no call for files, so podwright reads and writes them itself, in a process that sees nothing else. */
export function fileAccess({ client, inventory, snapshotter, podwright }: FilesDeps): FileAccess {
  const perform = performBy.bind(undefined, podwright);

  async function ask<T>(request: FilesRequest): Promise<T> {
    return JSON.parse(await text(perform(request, AbortSignal.timeout(LOOK_TIMEOUT_MS))));
  }

  async function textsIn(root: FilesRoot, paths: string[]): Promise<(string | undefined)[]> {
    return (await ask<(string | null)[]>({ root, action: { kind: "texts", paths } })).map((one) => one ?? undefined);
  }

  async function open(known: Known) {
    const { state, mounts, info } = await inventory.containerStatus<VerboseInfo>(known, true);
    const root: FilesRoot =
      state === ContainerState.CONTAINER_RUNNING && info.pid
        ? { id: known.id, pid: info.pid }
        : {
            snapshot: await snapshotOf(client, info),
            binds: mounts.map(({ hostPath, containerPath, readonly }) => ({ hostPath, containerPath, readonly })),
          };
    return { root, mounts, process: info.runtimeSpec?.process };
  }

  /** Lends `use` an image's files, through a snapshot that goes with its lease. */
  async function withImage<T>(imageID: string, use: (root: FilesRoot) => Promise<T>): Promise<T> {
    const parent = (await imageFactsOf(client, imageID))?.chainID;
    if (!parent) throw new Failure("not-found", `no such image: ${printable(imageID)}`);
    const what = "reading an image";
    return client.withLease(what, async (lease) => {
      const request = { snapshotter: await snapshotter(), key: lease, parent };
      const { mounts } = await client.call("SnapshotsView", request, { what, lease });
      return use({ snapshot: mounts, binds: [] });
    });
  }

  return {
    async files(id): Promise<ContainerFiles> {
      const { root, mounts, process } = await open(await inventory.get(id));
      return {
        async stat(typed) {
          const info = await ask<PathInfo>({
            root,
            action: { kind: "stat", path: resolve("/", process?.cwd ?? "", typed) },
          });
          const isMounted = mounts.some(({ containerPath }) => `${info.path}/`.startsWith(`${containerPath}/`));
          return isKernelPath(info.path) && !isMounted ? { ...info, hidden: true } : info;
        },
        owner: async () => ({ uid: process?.user.uid ?? 0, gid: process?.user.gid ?? 0 }),
        read: (path, signal) => begun(perform({ root, action: { kind: "read", path } }, signal)),
        async write(folder, archive, signal) {
          await text(perform({ root, action: { kind: "write", folder } }, signal, archive)).catch((error) => {
            if (!isFailure(error, "failed")) throw error;
            const wayOut = /read-only/.test(error.message)
              ? ". Copy into a volume that the container can write to"
              : "";
            throw new Failure("failed", `cannot write to ${folder} in the container: ${messageOf(error)}${wayOut}`);
          });
        },
      };
    },

    async readFile(id, path) {
      const known = await inventory.get(id);
      const { pid } = await inventory.details(known);
      if (pid) return (await textsIn({ id: known.id, pid }, [path]))[0];
      return isSandbox(known) ? undefined : (await textsIn((await open(known)).root, [path]))[0];
    },

    // podwright's own image has one file, and is not unpacked until a container needs it.
    readImageFiles: async (imageID, paths) =>
      isOwnImage(imageID) ? paths.map(() => undefined) : withImage(imageID, (root) => textsIn(root, paths)),

    copyFromImage: ({ image, folder, volume, into }) =>
      withImage(image, async (root) => {
        const signal = AbortSignal.timeout(SEED_TIMEOUT_MS);
        // With the slash, a link to a folder is followed. A VOLUME need not exist in its image.
        const path = `${join("/", folder)}/`;
        const archive =
          basename(path) && (await begun(perform({ root, action: { kind: "read", path } }, signal)).catch(unlessGone));
        if (archive)
          await text(
            perform({ root: { folder: volume }, action: { kind: "write", folder: join("/", into) } }, signal, archive),
          );
      }),
  };
}

/** Waits for a stream's first chunk, so that a failure to begin is told at once. */
async function begun(chunks: AsyncGenerator<Uint8Array>): Promise<Archive> {
  const first = await chunks.next();
  return (async function* () {
    try {
      if (!first.done) yield first.value;
      yield* chunks;
    } finally {
      await chunks.return(undefined);
    }
  })();
}

async function snapshotOf(
  client: CriClient,
  { snapshotter, snapshotKey: key }: Partial<VerboseInfo>,
): Promise<ContainerdMount[]> {
  return (await client.call("SnapshotsMounts", { snapshotter, key }, { what: "finding a container's files" })).mounts;
}

/** Measures a container's writable layer. It is 0 under a snapshotter that has no such folder. */
export async function readLayerUsage(client: CriClient, inventory: Inventory, known: Known): Promise<DiskUsage> {
  const { info } = await inventory.containerStatus<VerboseInfo>(known, true);
  const options = (await snapshotOf(client, info)).flatMap((mount) => mount.options);
  const upper = options.find((option) => option.startsWith("upperdir="))?.slice("upperdir=".length);
  return (upper && (await readFolderUsage(upper))) || { usedBytes: 0 };
}
