import { OWN_REPOSITORY, ownImage } from "../../engine/sandbox/image";
import { SECOND, sleep, withDeadline } from "../../lib/clock";
import { digest } from "../../lib/digest";
import type { ImageDetails } from "../../model/runtime";
import { type CriClient, hasStatus } from "../api/client";
import { STATUS } from "../api/grpc";
import { ContainerdWriteAction } from "../api/messages.generated";
import { inspectImage, listImages, removeImage } from "./images";

const WHAT = "importing podwright's image";
const POLL_MS = 20;

const ofThisMachine = (): ReturnType<typeof ownImage> => ownImage(process.arch === "arm64" ? "arm64" : "amd64");

export function isOwnImage(id: string): boolean {
  return id === `sha256:${digest(ofThisMachine().config)}`;
}

/** Returns the image that `EMPTY_IMAGE` stands for, and imports it if need be. */
export async function inspectOwnImage(client: CriClient): Promise<ImageDetails> {
  const { tag } = ofThisMachine();
  const known = await inspectImage(client, tag);
  if (known) return known;
  await client.withLease(WHAT, (lease) => importOwnImage(client, lease));
  // CRI learns of the image by an event.
  return withDeadline(client.clock, { what: WHAT, timeoutMs: 10 * SECOND }, async (signal) => {
    for (;;) {
      const image = await inspectImage(client, tag);
      if (image) return image;
      await sleep(client.clock, POLL_MS, signal);
      signal.throwIfAborted();
    }
  });
}

/** Returns false if a container still uses one of them. */
export async function removeOwnImages(client: CriClient): Promise<boolean> {
  let allGone = true;
  for (const { id, names } of await listImages(client)) {
    const ours = names.filter((name) => name.startsWith(`${OWN_REPOSITORY}:`));
    if (ours.length > 0 && !(await removeImage(client, id, ours))) allGone = false;
  }
  return allGone;
}

/** CRI cannot import an image, so this uses containerd's own API. */
async function importOwnImage(client: CriClient, lease: string): Promise<void> {
  const call = { what: WHAT, lease };
  const unlessThere = (error: unknown): void => {
    if (!hasStatus(error, STATUS.alreadyExists)) throw error;
  };
  const write = async (kind: string, data: Buffer, labels?: Record<string, string>) => {
    const expected = `sha256:${digest(data)}`;
    const request = {
      action: ContainerdWriteAction.COMMIT,
      ref: `${lease}-${expected}`,
      total: data.length,
      expected,
      data,
      labels,
    };
    await client.call("ContentWrite", request, call).catch(unlessThere);
    return { mediaType: `application/vnd.oci.image.${kind}`, digest: expected, size: data.length };
  };
  const image = ofThisMachine();
  const [config, layer] = [await write("config.v1+json", image.config), await write("layer.v1.tar", image.layer)];
  const manifest = {
    schemaVersion: 2,
    mediaType: "application/vnd.oci.image.manifest.v1+json",
    config,
    layers: [layer],
  };
  // The labels keep the other two parts from being collected.
  const target = await write("manifest.v1+json", Buffer.from(JSON.stringify(manifest)), {
    "containerd.io/gc.ref.content.config": config.digest,
    "containerd.io/gc.ref.content.l.0": layer.digest,
  });
  await client.call("ImagesCreate", { image: { name: image.tag, target } }, call).catch(unlessThere);
}
