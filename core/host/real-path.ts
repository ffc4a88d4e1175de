import { readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";

/** Linux also follows at most this many links. */
const MAX_LINKS = 40;

/**
 * realPath resolves the links in an absolute path, as far as they can be read. It never fails: the path need not exist yet, and a
 * link may lead to a folder that is still to be made.
 */
export function realPath(path: string, linksLeft = MAX_LINKS): string {
  try {
    return realpathSync(path);
  } catch {
    if (dirname(path) === path) return path;
  }
  const parent = realPath(dirname(path), linksLeft);
  const entry = join(parent, basename(path));
  try {
    return linksLeft > 0 ? realPath(resolve(parent, readlinkSync(entry)), linksLeft - 1) : entry;
  } catch {
    return entry;
  }
}
