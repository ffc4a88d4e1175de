import { existsSync } from "node:fs";
import type { Declaration } from "../../core/model/manifest";
import { clientPath, type SyncRequest, withoutClient } from "../../core/model/sync";
import { whyUnread } from "../../core/sources/linked-folders";
import type { Inputs } from "./inputs";

/** ClientInputs is what a sync with `--host` has read on the user's machine, in the form that the server gets. */
export type ClientInputs = Inputs & Pick<SyncRequest, "clientFiles">;

/**
 * forServer marks each path as the client's. It also answers what the node would otherwise look up on its own disk about
 * the files of earlier syncs, which are among `origins`.
 */
export function forServer(inputs: Inputs, origins: string[]): ClientInputs {
  const { files, folders, skippedFiles } = inputs;
  const earlier = origins.flatMap((origin) => withoutClient(origin) ?? []);
  const read = files.map(({ origin }) => origin);
  return {
    ...inputs,
    files: files.map((file) => ({
      ...file,
      origin: clientPath(file.origin),
      declarations: file.declarations.map(withClientFile),
      upgrades:
        file.upgrades &&
        Object.fromEntries(
          Object.entries(file.upgrades).map(([release, { declarations, errors }]) => [
            release,
            { declarations: declarations.map(withClientFile), errors },
          ]),
        ),
      project: file.project && { ...file.project, folder: clientPath(file.project.folder) },
    })),
    folders: folders.map((folder) => ({ ...folder, path: clientPath(folder.path) })),
    skippedFiles: skippedFiles.map(clientPath),
    clientFiles: Object.fromEntries(
      earlier.map((path) => [
        clientPath(path),
        { exists: existsSync(path), whyUnread: whyUnread(path, folders, read) },
      ]),
    ),
  };
}

function withClientFile(declaration: Declaration): Declaration {
  const { rendered } = declaration;
  return rendered ? { ...declaration, rendered: { ...rendered, file: clientPath(rendered.file) } } : declaration;
}
