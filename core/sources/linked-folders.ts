import { lstatSync } from "node:fs";
import { dirname } from "node:path";
import { realPath } from "../host/real-path";
import { Failure, quietly } from "../lib/errors";
import type { SyncRequest } from "../model/sync";
import { isUnder, type ManifestFolder } from "./manifest-files";

/**
 * whyUnread explains a file that a reading of `folders` did not find only because a link has taken the place of its
 * sub-folder. Such a file was not removed, so its objects stay. One that `read` has under another path has simply moved.
 */
export function whyUnread(origin: string, folders: ManifestFolder[], read: string[]): string | undefined {
  const [link] = folders.flatMap((folder) => (isUnder(folder, origin) && linkBetween(folder.path, origin)) || []);
  if (link === undefined) return undefined;
  const real = realPath(origin);
  if (read.some((file) => realPath(file) === real)) return undefined;
  const wayOut = `To read it, name ${link} as a path too. To remove what it had, remove the link`;
  return `${link} has become a link, which -R does not enter, so what this file had is kept. ${wayOut}`;
}

/** refuseRemovalsBehindLinks throws if a sync would remove objects of files that `whyUnread` explains. */
export function refuseRemovalsBehindLinks({ files, folders = [], clientFiles }: SyncRequest, origins: string[]): void {
  const read = files.map(({ origin }) => origin);
  for (const origin of new Set(origins)) {
    const why = clientFiles ? clientFiles[origin]?.whyUnread : whyUnread(origin, folders, read);
    if (why) throw new Failure("usage", `${origin}: ${why}.`);
  }
}

function linkBetween(top: string, file: string): string | undefined {
  for (let folder = dirname(file); folder.length > top.length; folder = dirname(folder)) {
    // The folder may be gone, and a folder above it may still be a link.
    if (quietly(() => lstatSync(folder))?.isSymbolicLink()) return folder;
  }
  return undefined;
}
