import { dirname } from "node:path";
import { shellWord } from "../lib/text";
import type { Diagnostic, Manifest } from "../model/manifest";
import type { InputFiles } from "./input-files";

/** A Survey says which of the files that were found are rendered, and which only go into others. */
export interface Survey {
  /** These files are rendered: kustomizations, `Chart.yaml`s, encrypted files, and files that name a chart or a path. */
  rendered: Set<string>;
  /** These files are not applied by themselves. Those that no other file uses have a note. */
  leftOut: Map<string, Diagnostic | undefined>;
  /** Each list has kustomizations that were found in one folder and are overlays of one base. */
  overlays: { base: string; origins: string[] }[];
  /** These files are broken or name a path that is not there, so it is not known what else they use. */
  unresolved: string[];
}

export interface FoundFile {
  /** This changes whenever the content may have. */
  version: string;
  /** The user has named this file or its own folder, so it was not just found by -R. */
  isNamed: boolean;
}

export interface Rendering extends Manifest {
  /** These parts could not be rendered, and may be at another try. Only a dry run goes on without them. */
  failures: Diagnostic[];
  /** The rendering looked for an optional object and found none, so a new file anywhere may change it. */
  missedOptional: boolean;
}

/** A Renderer makes manifests with the user's kustomize, helm and sops. Both methods note what they read in `inputs`. */
export interface Renderer {
  survey(files: Map<string, FoundFile>, inputs: InputFiles): Survey;
  /** It never rejects: whatever is wrong is among the errors and failures. */
  render(origin: string, inputs: InputFiles, signal?: AbortSignal): Promise<Rendering>;
}

/** overlaysQuestion asks which of several overlays is meant. */
export function overlaysQuestion({ base, origins }: Survey["overlays"][number], command: "sync" | "run"): string {
  const folders = origins.map(dirname);
  const example = `podwright ${command} ${shellWord(folders[0] ?? "")}`;
  return `${folders.join(" and ")} are overlays of ${base}. Which do you mean? Name it, or each that should run: ${example}`;
}
