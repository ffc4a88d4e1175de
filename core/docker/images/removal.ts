import { engineReference } from "../../model/image-reference";
import type { ImageSummary } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { isEngineError, unlessGone } from "../api/errors";

interface ImageNames {
  RepoTags?: string[] | null;
  RepoDigests?: string[] | null;
}

export async function listImages(engine: EngineClient): Promise<ImageSummary[]> {
  const call = { what: "listing images", method: "GET", path: "/images/json", query: { all: true } } as const;
  return (await engine.json<(ImageNames & { Id: string; Size: number })[]>(call)).map((image) => ({
    id: image.Id,
    names: [...(image.RepoDigests ?? []), ...(image.RepoTags ?? [])].filter((name) => !name.startsWith("<none>")),
    sizeBytes: image.Size,
  }));
}

export async function removeImage(engine: EngineClient, id: string, references: string[]): Promise<boolean> {
  const what = `removing the image ${id}`;
  const path = `/images/${engineReference(id)}/json`;
  const image = await engine.json<ImageNames>({ what, method: "GET", path }).catch(unlessGone);
  if (!image) return true;

  const ours = references.map((reference) => shortName(engineReference(reference)));
  const tags = image.RepoTags ?? [];
  // A pull by tag leaves a digest too, which goes with the last tag of its repository.
  const digests = (image.RepoDigests ?? []).filter((digest) => !tags.some((tag) => sameRepository(tag, digest)));
  const onlyOurs =
    tags.every((tag) => ours.includes(shortName(tag))) &&
    digests.every((digest) => ours.some((reference) => sameRepository(reference, digest)));
  if (!onlyOurs) return false;

  // The engine would refuse the last step, but not the untagging before it. Podman takes only the bare ID here.
  const query = { all: true, filters: { ancestor: [id.replace("sha256:", "")] } };
  if ((await engine.json<unknown[]>({ what, method: "GET", path: "/containers/json", query })).length > 0) return false;

  try {
    // By ID the engine removes only an image with one name, so a tag that is added or moved at this moment is safe.
    for (const name of [...[...tags, ...digests].slice(1), id]) {
      const path = `/images/${engineReference(name)}`;
      await engine.send({ what, method: "DELETE", path, query: { noprune: true } }).catch(unlessGone);
    }
    return true;
  } catch (error) {
    if (isEngineError(error, 409)) return false;
    throw error;
  }
}

/** Docker leaves Docker Hub out of a name, and podman spells it out. */
function shortName(reference: string): string {
  return reference.replace(/^((index\.)?docker\.io\/)?(library\/)?/, "");
}

function sameRepository(a: string, b: string): boolean {
  const repositoryOf = (reference: string): string => shortName(reference).replace(/@.*|:[^:/]*$/, "");
  return repositoryOf(a) === repositoryOf(b);
}
