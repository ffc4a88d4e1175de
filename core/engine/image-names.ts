import { engineReference, type ImageReference, parseReference } from "../model/image-reference";

/** An image that is in several repositories is named by the one that was asked for. */
export function repoDigestOf({ registry, repository }: ImageReference, repoDigests: string[]): string | undefined {
  const asked = repoDigests.find((name) => {
    const other = parseReference(name);
    return "exact" in other && other.registry === registry && other.repository === repository;
  });
  return asked ?? repoDigests[0];
}

/** Returns the names to remove with an image, or undefined if it has one that none of `references` accounts for. */
export function namesIfOnly(references: string[], tags: string[], repoDigests: string[]): string[] | undefined {
  const ours = references.map((reference) => shortName(engineReference(reference)));
  // A pull by tag leaves a digest too, which goes with the last tag of its repository.
  const digests = repoDigests.filter((digest) => !tags.some((tag) => sameRepository(tag, digest)));
  const onlyOurs =
    tags.every((tag) => ours.includes(shortName(tag))) &&
    digests.every((digest) => ours.some((reference) => sameRepository(reference, digest)));
  return onlyOurs ? [...tags, ...digests] : undefined;
}

/** Docker leaves Docker Hub out of a name, and other engines spell it out. */
function shortName(reference: string): string {
  return reference.replace(/^((index\.)?docker\.io\/)?(library\/)?/, "");
}

function sameRepository(a: string, b: string): boolean {
  const repositoryOf = (reference: string): string => shortName(reference).replace(/@.*|:[^:/]*$/, "");
  return repositoryOf(a) === repositoryOf(b);
}
