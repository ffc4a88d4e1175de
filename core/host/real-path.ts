import { readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { quietly } from "../lib/errors";

/** Linux also follows at most this many links. */
const MAX_LINKS = 40;

/**
 * realPath resolves the links in an absolute path, as far as they can be read. It never fails: the path need not exist yet, and a
 * link may lead to a folder that is still to be made.
 */
export function realPath(path: string, linksLeft = MAX_LINKS): string {
  const real = quietly(() => realpathSync(path));
  if (real !== undefined) return real;
  if (dirname(path) === path) return path;
  const parent = realPath(dirname(path), linksLeft);
  const entry = join(parent, basename(path));
  const target = linksLeft > 0 ? quietly(() => readlinkSync(entry)) : undefined;
  return target === undefined ? entry : realPath(resolve(parent, target), linksLeft - 1);
}
