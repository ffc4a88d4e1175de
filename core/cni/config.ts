import { accessSync, constants, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, Failure, messageOf } from "../lib/errors";
import { isObject } from "../lib/json";
import { printable } from "../lib/text";

const VERSIONS = ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"];
const MAX_CONFIG_BYTES = 2 ** 20;
/**
 * The CNI specification has this rule for a network's name. It also keeps a plugin's `type` from leading out of a
 * folder.
 */
const PLAIN_NAME = /^[a-zA-Z0-9][\w.-]*$/;

export interface Plugin {
  type: string;
  capabilities?: Record<string, unknown>;
  ipam?: Record<string, unknown>;
  [setting: string]: unknown;
}

export interface Network {
  name: string;
  cniVersion: string;
  /** `olderVersions` lists the other versions that the configuration allows, newest first. */
  olderVersions?: string[];
  plugins: Plugin[];
}

/**
 * Reads the network from the first file by name. A broken file is an error, since the next one may describe another
 * network.
 */
export function readNetwork(confDir: string): Network {
  const path = join(confDir, firstConfigIn(confDir));
  try {
    const stats = statSync(path);
    if (!stats.isFile() || stats.size > MAX_CONFIG_BYTES) throw new Error("it is not a file of at most 1 MiB");
    return networkOf(JSON.parse(readFileSync(path, "utf8")));
  } catch (error) {
    throw new Failure("failed", printable(`cannot use the CNI configuration ${path}: ${messageOf(error)}`));
  }
}

export function configsIn(confDir: string): string[] {
  let names: string[] = [];
  try {
    names = readdirSync(confDir);
  } catch (error) {
    if (codeOf(error) !== "ENOENT") {
      throw new Failure("failed", printable(`cannot read --cni-conf-dir: ${messageOf(error)}`));
    }
  }
  return names.filter((name) => /^[^.].*\.(conf|conflist|json)$/.test(name)).sort();
}

function firstConfigIn(confDir: string): string {
  const [first] = configsIn(confDir);
  if (first) return first;
  throw new Failure("failed", `${printable(confDir)} has no CNI configuration yet: add a .conflist or .conf file`);
}

function networkOf(content: unknown): Network {
  if (!isObject(content)) throw new Error("it is not a JSON object");
  const { name, cniVersions = [], plugins = [content] } = content;
  if (typeof name !== "string" || !PLAIN_NAME.test(name)) {
    throw new Error(`it needs a "name" of letters, digits, "_", "." and "-"`);
  }
  if (!Array.isArray(cniVersions)) throw new Error(`"cniVersions" must be a list`);
  const offered = [content.cniVersion, ...cniVersions];
  const [cniVersion, ...olderVersions] = VERSIONS.filter((version) => offered.includes(version)).reverse();
  if (!cniVersion) throw new Error(`its "cniVersion" or "cniVersions" must name one of ${VERSIONS.join(", ")}`);
  if (!Array.isArray(plugins) || plugins.length === 0) throw new Error(`"plugins" must list at least one plugin`);
  return { name, cniVersion, olderVersions, plugins: plugins.map(pluginOf) };
}

function pluginOf(plugin: unknown): Plugin {
  if (!isObject(plugin)) throw new Error("each plugin must be a JSON object");
  const { type, ipam = {}, capabilities = {} } = plugin;
  if (!isObject(ipam) || !isObject(capabilities)) throw new Error(`"ipam" and "capabilities" must be JSON objects`);
  for (const program of [type, ...(ipam.type ? [ipam.type] : [])]) {
    if (typeof program === "string" && PLAIN_NAME.test(program)) continue;
    throw new Error(`a "type" must be the file name of a plugin, not ${JSON.stringify(program ?? "")}`);
  }
  return plugin as Plugin;
}

export function findPlugin(type: string, binDirs: string[]): string {
  const path = binDirs.map((folder) => join(folder, type)).find(isProgram);
  if (path) return path;
  throw new Failure(
    "failed",
    printable(`the CNI plugin "${type}" is not in ${binDirs.join(" or ")}: install it, or set --cni-bin-dir`),
  );
}

export function requirePlugins({ plugins }: Network, binDirs: string[]): void {
  for (const { type, ipam } of plugins) {
    findPlugin(type, binDirs);
    if (ipam?.type) findPlugin(String(ipam.type), binDirs);
  }
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
