import { cpSync, existsSync, mkdirSync, realpathSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { say } from "../../cli/output";
import { run } from "../tool";
import { CACHE_FOLDER, fillCache } from "./folders";
import { findProgram } from "./packages";

/** A CondaProgram is an executable in a conda-forge package that needs few other files, or none. */
export interface CondaProgram {
  name: string;
  /** The default is the program's name. */
  package?: string;
  version: string;
  /** It needs these files of `lib`, which are newer than the system's. */
  libraries?: string[];
}

const cacheOf = ({ name, version }: CondaProgram): string => join(CACHE_FOLDER, `${name}-${version}`);

/** Returns the path of the program, if this machine has it. */
export function findCondaProgram(program: CondaProgram): string | undefined {
  const cached = join(cacheOf(program), "bin", program.name);
  return existsSync(cached) ? cached : (findProgram(program.name) ?? undefined);
}

/** Installs it if it is missing and micromamba is not. It needs the network, so it comes before isolation. */
export async function installCondaProgram(program: CondaProgram, purpose: string): Promise<void> {
  const { name, version } = program;
  const [micromamba, cache] = [findProgram("micromamba"), cacheOf(program)];
  if (existsSync(cache) || !micromamba) return;
  say(`For ${purpose}, micromamba will install ${name} ${version} from conda-forge into ${cache}`);
  await fillCache(cache, async (draft) => {
    const options = [
      "--yes",
      "--quiet",
      "--prefix",
      join(draft, "env"),
      `--relocate-prefix=${cache}`,
      "--override-channels",
      "--channel",
      "conda-forge",
    ];
    await run(micromamba, "create", ...options, `${program.package ?? name}=${version}`);
    mkdirSync(join(draft, "bin"));
    renameSync(join(draft, "env/bin", name), join(draft, "bin", name));
    for (const library of program.libraries ?? [])
      cpSync(realpathSync(join(draft, "env/lib", library)), join(draft, "lib", library));
    rmSync(join(draft, "env"), { recursive: true });
  });
}
