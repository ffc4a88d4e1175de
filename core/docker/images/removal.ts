import type Docker from "dockerode";
import { namesIfOnly } from "../../engine/image-names";
import { engineReference } from "../../model/image-reference";
import type { ImageSummary } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { isEngineError, unlessGone } from "../api/errors";

/** The node's status has this list, so it is asked for again and again, and must not load dockerode. */
export async function listImages(engine: EngineClient): Promise<ImageSummary[]> {
  const call = { what: "listing images", method: "GET", path: "/images/json", query: { all: true } } as const;
  const list = (): Promise<Docker.ImageInfo[]> => engine.json(call);
  // With the containerd image store, the whole list is "not found" if one image is removed while the engine makes it.
  return ((await list().catch(unlessGone)) ?? (await list())).map((image) => ({
    id: image.Id,
    names: [...(image.RepoDigests ?? []), ...(image.RepoTags ?? [])].filter((name) => !name.startsWith("<none>")),
    sizeBytes: image.Size,
  }));
}

export function removeImage(engine: EngineClient, id: string, references: string[]): Promise<boolean> {
  return engine.withDockerode({ what: `removing the image ${id}` }, (docker, abortSignal) =>
    removeIfOnlyOurs(docker, id, references, abortSignal),
  );
}

async function removeIfOnlyOurs(
  docker: Docker,
  id: string,
  references: string[],
  abortSignal: AbortSignal,
): Promise<boolean> {
  const image = await docker.getImage(engineReference(id)).inspect().catch(unlessGone);
  if (!image) return true;

  const names = namesIfOnly(references, image.RepoTags ?? [], image.RepoDigests ?? []);
  if (!names) return false;

  // The engine would refuse to remove an image in use, but only after its tags were gone. Podman takes only the bare
  // ID.
  const filters = { ancestor: [id.replace("sha256:", "")] };
  if ((await docker.listContainers({ all: true, filters, abortSignal })).length > 0) return false;

  try {
    // All names but one are removed, and then the ID. The engine refuses that if someone has added a tag meanwhile.
    for (const name of [...names.slice(1), id]) {
      await docker.getImage(engineReference(name)).remove({ noprune: true, abortSignal }).catch(unlessGone);
    }
    return true;
  } catch (error) {
    if (isEngineError(error, 409)) return false;
    throw error;
  }
}
