import { repoDigestOf } from "../../engine/image-names";
import { Failure } from "../../lib/errors";
import { engineReference, parseReference } from "../../model/image-reference";
import type { ImageDetails, PullProgress, PullRequest } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { unlessGone } from "../api/errors";
import { jsonLines } from "../api/reply";

interface InspectedImage {
  Id: string;
  RepoDigests?: string[] | null;
  Config?: { User?: string; Volumes?: object | null } | null;
  /** Engines report `Identity` from API 1.53, with the containerd image store. */
  Identity?: { Pull?: unknown[] };
}

/** A line of the engine's reply to a pull or a load. */
export interface ProgressLine {
  id?: string;
  status?: string;
  progressDetail?: { current?: number; total?: number };
  error?: string;
  errorDetail?: { message?: string };
}

export async function inspectImage(engine: EngineClient, reference: string): Promise<ImageDetails | undefined> {
  const parsed = parseReference(reference);
  if ("problem" in parsed) return undefined;
  const name = parsed.exact;
  const image = await engine
    .json<InspectedImage>({ what: `inspecting the image ${name}`, method: "GET", path: `/images/${name}/json` })
    .catch(unlessGone);
  if (!image) return undefined;
  // The containerd store gives every image its own ID as a digest, which says nothing of where it came from.
  const origins = image.Identity ? image.Identity.Pull : image.RepoDigests?.filter((name) => !name.endsWith(image.Id));
  const volumes = Object.keys(image.Config?.Volumes ?? {});
  const repoDigest = repoDigestOf(parsed, image.RepoDigests ?? []);
  return {
    id: image.Id,
    user: image.Config?.User ?? "",
    fromRegistry: Boolean(origins?.length),
    ...(repoDigest && { repoDigest }),
    ...(volumes.length > 0 && { volumes }),
  };
}

export async function pullImage(engine: EngineClient, reference: string, request: PullRequest): Promise<void> {
  const { credentials, signal } = request;
  const fromImage = engineReference(reference);
  const login = credentials && {
    serveraddress: credentials.server,
    username: credentials.username,
    password: credentials.password,
    identitytoken: credentials.identityToken,
  };
  const call = { what: `beginning to pull ${fromImage}`, signal };
  const chunks = await engine.streamWithDockerode(call, (docker, abortSignal) =>
    docker.createImage(login, { fromImage, abortSignal }),
  );
  const layers = new Map<string, PullProgress>();
  for await (const line of progressLines(chunks)) {
    if (noteLayer(layers, line)) request.onProgress(sum(layers.values()));
  }
  signal.throwIfAborted();
}

/**
 * Yields progress lines, and throws on one with an error. The HTTP status comes first, so it cannot tell of a later
 * failure.
 */
export async function* progressLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<ProgressLine> {
  for await (const line of jsonLines<ProgressLine>(chunks)) {
    const error = line.errorDetail?.message ?? line.error;
    if (error) throw new Failure("failed", error);
    yield line;
  }
}

/** Returns whether the line told of progress. Unpacking adds no bytes, but may take longer than the download. */
function noteLayer(layers: Map<string, PullProgress>, { id = "", status, progressDetail }: ProgressLine): boolean {
  if (status === "Downloading" && progressDetail?.total) {
    layers.set(id, { doneBytes: progressDetail.current ?? 0, totalBytes: progressDetail.total });
    return true;
  }
  if (status === "Extracting" || status === "Pull complete") return true;
  const layer = layers.get(id);
  if (status !== "Download complete" || !layer) return false;
  layer.doneBytes = layer.totalBytes;
  return true;
}

function sum(layers: Iterable<PullProgress>): PullProgress {
  const total = { doneBytes: 0, totalBytes: 0 };
  for (const { doneBytes, totalBytes } of layers) {
    total.doneBytes += doneBytes;
    total.totalBytes += totalBytes;
  }
  return total;
}
