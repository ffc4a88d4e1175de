import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { type Clock, SECOND } from "../lib/clock";
import { codeOf, messageOf } from "../lib/errors";
import { runProgram } from "../lib/run-program";
import type { ImageReference } from "../model/image-reference";
import {
  asObject,
  asText,
  type JsonObject,
  type Login,
  matchingLogins,
  parseJsonObject,
  readAuths,
  serverOf,
} from "./keyring";

export interface ConfigLookup {
  clock: Clock;
  env: NodeJS.ProcessEnv;
  signal: AbortSignal;
  /** onProblem reports a broken file or helper. The pull is still tried, because the image may be public. */
  onProblem(message: string): void;
}

/** A helper may be waiting for a passphrase that nobody will type. */
export const HELPER_TIMEOUT_MS = 30 * SECOND;
const MAX_BYTES = 1024 * 1024;

/**
 * Returns the logins that `docker login` left for this image's registry: its credential helper's, then the file's own.
 */
export async function dockerConfigLogins(image: ImageReference, lookup: ConfigLookup): Promise<Login[]> {
  const { env, signal, onProblem } = lookup;
  const orReport = (error: unknown): undefined => {
    signal.throwIfAborted();
    onProblem(messageOf(error));
  };
  const path = join(env.DOCKER_CONFIG || join(env.HOME || homedir(), ".docker"), "config.json");
  const config = await Promise.try(readConfig, path).catch(orReport);
  if (!config) return [];
  const server = serverOf(image);
  const helpers = asObject(config.credHelpers) ?? {};
  // An empty name in `credHelpers` turns `credsStore` off for that registry.
  const helper = asText(helpers[server] ?? helpers[image.registry] ?? config.credsStore);
  const fromHelper = helper
    ? await askHelper(`docker-credential-${helper}`, server, lookup).catch(orReport)
    : undefined;
  const fromFile = matchingLogins(readAuths(asObject(config.auths) ?? {}, path), image);
  return fromHelper ? [fromHelper, ...fromFile] : fromFile;
}

function readConfig(path: string): JsonObject | undefined {
  let text: string;
  try {
    const file = statSync(path);
    if (!file.isFile() || file.size > MAX_BYTES) throw new Error("it must be a file of at most 1 MiB");
    text = readFileSync(path, "utf8").trim();
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw new Error(`${path} is not used: ${messageOf(error)}`);
  }
  const config = parseJsonObject(text || "{}");
  if (!config) throw new Error(`${path} is not used: it is not a JSON object`);
  return config;
}

/** Nothing that a helper prints is repeated in an error, as it may hold the password. */
async function askHelper(program: string, server: string, lookup: ConfigLookup): Promise<Login | undefined> {
  const { clock, env, signal } = lookup;
  const executable = program.includes("/") ? null : Bun.which(program, { PATH: env.PATH ?? "" });
  if (!executable) throw new Error(`Docker's config.json names ${program}, which is not on podwright's PATH`);
  const deadline = { what: program, timeoutMs: HELPER_TIMEOUT_MS, signal };
  const { exitCode, stdout } = await runProgram(clock, deadline, {
    command: [executable, "get"],
    env,
    stdin: server,
    maxOutputBytes: MAX_BYTES,
    onOverflow: "kill",
    sharesTerminal: true,
  });
  if (exitCode !== 0 && stdout.includes("credentials not found")) return undefined;
  const answer = exitCode === 0 ? parseJsonObject(stdout) : undefined;
  if (!answer) {
    const fault = exitCode === 0 ? "did not answer in JSON" : `ended with exit code ${exitCode}`;
    throw new Error(`${program} ${fault}. To see why, run: echo ${server} | ${program} get`);
  }
  const [username, secret] = [asText(answer.Username), asText(answer.Secret)];
  if (!secret) return undefined;
  const login = username === "<token>" ? { identityToken: secret } : { username, password: secret };
  return { origin: program, credentials: { server, ...login } };
}
