import { dirname, relative } from "node:path";
import { quietly } from "../lib/errors";
import { plural } from "../lib/text";
import type { Declaration, Diagnostic } from "../model/manifest";
import { finderOf } from "./entry";
import type { ManifestReader } from "./manifest-cache";
import { filesBelow, readManifestBytes } from "./manifest-files";

const MOST_NAMED = 3;

/** Only for advice, so a file that cannot be read says nothing. */
function bytesOf(file: string): Buffer {
  return quietly(() => Buffer.from(readManifestBytes(file))) ?? Buffer.alloc(0);
}

/** The note for a folder that is read without its sub-folders, if they have manifests. */
export function passedOverNote(folder: string): Diagnostic | undefined {
  const names = [...Map.groupBy(filesBelow(folder), (file) => relative(folder, file).split("/")[0])]
    .filter(([, files]) => files.some((file) => /\bkind["']?\s*:/.test(bytesOf(file).toString())))
    .map(([name]) => name);
  if (names.length === 0) return undefined;
  const shown = [...names.slice(0, MOST_NAMED), ...(names.length > MOST_NAMED ? ["..."] : [])].join(", ");
  return {
    origin: folder,
    message: `passed over ${plural(names.length, "sub-folder")} with manifests (${shown}). To read sub-folders, add -R`,
  };
}

export interface Move {
  declaration: Declaration;
  warning: Diagnostic;
}

/** Those of the `lost` declarations that are now in a sub-folder, where they do not count. */
export function movesBelow(folder: string, lost: Declaration[], reader: ManifestReader): Move[] {
  if (lost.length === 0) return [];
  const lostAs = finderOf(lost);
  return filesBelow(folder).flatMap((origin) => {
    const bytes = bytesOf(origin);
    if (!lost.some(({ name }) => bytes.includes(name))) return [];
    const [declaration, ...others] = reader(bytes, origin).declarations.flatMap((one) => lostAs(one) ?? []);
    if (!declaration) return [];
    const subject = `${declaration.kind} ${declaration.name}${others.length > 0 ? ` and ${others.length} more` : ""}`;
    const message = `moving here removes ${subject}, because the sub-folder ${relative(folder, dirname(origin))} is not read. Move it back, or add -R`;
    return { declaration, warning: { origin, message, severity: "warning" } };
  });
}
