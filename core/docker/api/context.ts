import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { digest } from "../../lib/digest";
import { codeOf, Failure, quietly } from "../../lib/errors";
import { printable } from "../../lib/text";

/** The default context stands for the usual sockets, and has no files. */
export const DEFAULT_CONTEXT = "default";

/** An engine that `docker context create` has named. */
export interface DockerContext {
  host: string;
  skipVerify: boolean;
  /** `tlsFolder` need not exist. */
  tlsFolder: string;
}

export function dockerConfigFolder(env: NodeJS.ProcessEnv): string {
  return env.DOCKER_CONFIG || join(env.HOME || homedir(), ".docker");
}

/** Returns the context that `docker context use` last chose. Like `docker`, it ignores a file that it cannot read. */
export function currentContext(env: NodeJS.ProcessEnv): string {
  const file = join(dockerConfigFolder(env), "config.json");
  const { currentContext } = quietly(() => JSON.parse(readFileSync(file, "utf8"))) ?? {};
  return (typeof currentContext === "string" && currentContext) || DEFAULT_CONTEXT;
}

export function readContext(name: string, env: NodeJS.ProcessEnv): DockerContext {
  const folder = join(dockerConfigFolder(env), "contexts");
  try {
    const { Endpoints } = JSON.parse(readFileSync(join(folder, "meta", digest(name), "meta.json"), "utf8"));
    const { Host, SkipTLSVerify } = Endpoints.docker;
    return {
      host: Host.trim(),
      skipVerify: SkipTLSVerify === true,
      tlsFolder: join(folder, "tls", digest(name), "docker"),
    };
  } catch (error) {
    const cause = codeOf(error) === "ENOENT" ? "is not" : "cannot be read";
    throw new Failure(
      "no-engine",
      `the Docker context "${printable(name)}" ${cause} in ${folder}: set DOCKER_CONTEXT to one that \`docker context ls\` shows, or name the engine with --docker-host`,
    );
  }
}
