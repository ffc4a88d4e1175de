import { namesIfOnly, repoDigestOf } from "../../engine/image-names";
import { MINUTE, sleep } from "../../lib/clock";
import { Failure, isUnanswered, messageOf } from "../../lib/errors";
import { engineReference, parseReference } from "../../model/image-reference";
import type { ImageDetails, ImageSummary, PullRequest } from "../../model/runtime";
import { CHANGE_TIMEOUT_MS, type CriClient } from "../api/client";
import type { Image } from "../api/messages.generated";

/** containerd gives an imported image a digest in this repository. */
const IMPORTED = /(^|\/)import-\d{4}-\d\d-\d\d@/;

interface VerboseInfo {
  chainID: string;
  imageSpec: { config?: { User?: string; Volumes?: object; StopSignal?: string } };
}

export interface ImageFacts {
  image: Image;
  /** This names the snapshot with the image's files. */
  chainID: string;
  user: string;
  volumes: string[];
  stopSignal?: string;
}

export async function imageFactsOf(client: CriClient, name: string): Promise<ImageFacts | undefined> {
  const request = { image: { image: name }, verbose: true };
  const { image, info } = await client.call("ImageStatus", request, { what: `inspecting the image ${name}` });
  if (!image) return undefined;
  const { chainID, imageSpec }: VerboseInfo = JSON.parse(info.info ?? "{}");
  const { User = "", Volumes = {}, StopSignal } = imageSpec.config ?? {};
  return { image, chainID, user: User, volumes: Object.keys(Volumes), stopSignal: StopSignal };
}

export async function inspectImage(client: CriClient, reference: string): Promise<ImageDetails | undefined> {
  const parsed = parseReference(reference);
  const facts = "exact" in parsed ? await imageFactsOf(client, parsed.exact) : undefined;
  if (!facts || !("exact" in parsed)) return undefined;
  const { image, user, volumes } = facts;
  const repoDigest = repoDigestOf(
    parsed,
    image.repoDigests.filter((name) => !IMPORTED.test(name)),
  );
  return {
    id: image.id,
    user,
    fromRegistry: repoDigest !== undefined,
    ...(repoDigest && { repoDigest }),
    ...(volumes.length > 0 && { volumes }),
  };
}

export async function pullImage(client: CriClient, reference: string, request: PullRequest): Promise<void> {
  const { credentials: auth, signal, onProgress } = request;
  const done = new AbortController();
  // CRI tells of no progress. containerd itself gives up a pull that has stalled, so one that goes on has not.
  const reportLife = async (): Promise<void> => {
    while (!done.signal.aborted) {
      onProgress({ doneBytes: 0, totalBytes: 0 });
      await sleep(client.clock, MINUTE, done.signal);
    }
  };
  void reportLife();
  try {
    await client.stream("PullImage", { image: { image: engineReference(reference) }, auth }, { signal }, () => {});
  } catch (error) {
    throw signal.aborted || isUnanswered(error) ? error : new Failure("failed", messageOf(error));
  } finally {
    done.abort();
  }
}

export async function listImages(client: CriClient): Promise<ImageSummary[]> {
  const { images } = await client.call("ListImages", {}, { what: "listing images" });
  return images.map(({ id, repoDigests, repoTags, size }) => ({
    id,
    names: [...repoDigests, ...repoTags],
    sizeBytes: size,
  }));
}

export async function removeImage(client: CriClient, id: string, references: string[]): Promise<boolean> {
  const image = (await imageFactsOf(client, id))?.image;
  if (!image) return true;
  if (image.pinned || !namesIfOnly(references, image.repoTags, image.repoDigests)) return false;
  // containerd would remove an image that a container uses.
  const { containers } = await client.call("ListContainers", {}, { what: "listing containers" });
  if (containers.some(({ imageId, imageRef }) => imageId === id || imageRef === id)) return false;
  await client.call(
    "RemoveImage",
    { image: { image: id } },
    { what: `removing the image ${id}`, timeoutMs: CHANGE_TIMEOUT_MS },
  );
  return true;
}
