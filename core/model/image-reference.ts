import { Failure } from "../lib/errors";
import { printable, truncate } from "../lib/text";

export const DOCKER_HUB = "docker.io";

export interface ImageReference {
  /** The registry is a host, perhaps with a port. */
  registry: string;
  /** The repository looks like `library/busybox`. */
  repository: string;
  /**
   * `exact` is the reference to send to the engine. It always has a tag or digest, or the engine would pull every tag,
   * or take the name for an image ID. It is also safe in a URL's path, where escaping would not help: the engine
   * decodes a path before it picks the route.
   */
  exact: string;
  /** `canonical` is the same for every spelling of one image. */
  canonical: string;
}

const MAX_NAME_LENGTH = 255;
const HOST_LABEL = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/i;
const PATH_PART = /^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$/;
const INVALID = "invalid reference format";

/** Reads `[registry/]repository[:tag][@digest]` as the engine does. A digest wins over a tag. */
export function parseReference(text: string): ImageReference | { problem: string } {
  const [tagged = "", digest, ...surplus] = text.split("@");
  const colon = tagged.lastIndexOf(":");
  const hasTag = colon > tagged.lastIndexOf("/");
  const [name, tag] = hasTag ? [tagged.slice(0, colon), tagged.slice(colon + 1)] : [tagged, "latest"];
  if (name.length > MAX_NAME_LENGTH) {
    return { problem: `repository name must not be more than ${MAX_NAME_LENGTH} characters` };
  }
  if (/^[0-9a-f]{64}$/.test(text)) return { problem: "cannot specify 64-byte hexadecimal strings" };

  const { registry, repository } = splitName(name);
  const wellFormed = repository.split("/").every((part) => PATH_PART.test(part.toLowerCase()));
  if (!wellFormed || !isRegistry(registry) || !TAG.test(tag) || surplus.length > 0) return { problem: INVALID };
  if (repository !== repository.toLowerCase()) {
    return { problem: `${INVALID}: repository name (${repository}) must be lowercase` };
  }
  if (digest !== undefined && !DIGEST.test(digest)) {
    return { problem: `${INVALID}: a digest is sha256: and 64 lower-case hexadecimal digits` };
  }
  const version = digest === undefined ? `:${tag}` : `@${digest}`;
  return { registry, repository, exact: name + version, canonical: `${registry}/${repository}${version}` };
}

/**
 * Returns the `exact` form of a reference, and throws if it is invalid. An image ID, `sha256:...`, passes as a name and
 * a tag.
 */
export function engineReference(text: string): string {
  const image = parseReference(text);
  if ("exact" in image) return image.exact;
  throw new Failure(
    "failed",
    `"${printable(truncate(text, 200))}" is not [REGISTRY/]NAME[:TAG][@DIGEST]: ${image.problem}`,
  );
}

function splitName(name: string): { registry: string; repository: string } {
  const [first = "", ...rest] = name.split("/");
  const namesHost = rest.length > 0 && (first === "localhost" || /[.:A-Z]/.test(first));
  const repository = namesHost ? rest.join("/") : name;
  if (namesHost && first !== DOCKER_HUB && first !== `index.${DOCKER_HUB}`) return { registry: first, repository };
  return { registry: DOCKER_HUB, repository: repository.includes("/") ? repository : `library/${repository}` };
}

function isRegistry(registry: string): boolean {
  const host = registry.replace(/:\d+$/, "");
  return /^\[[0-9a-f:]+\]$/i.test(host) || host.split(".").every((label) => HOST_LABEL.test(label));
}

/** The runtime always has this image, and pulls nothing for it. It has no shell and no C library. */
export const EMPTY_IMAGE = "localhost/podwright-sandbox:current";
