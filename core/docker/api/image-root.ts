import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { quietly } from "../../lib/errors";

const SYSTEM_SOCKET = "/run/containerd/containerd.sock";
const SYSTEM_CONFIG = "/etc/containerd/config.toml";
const DEFAULT_ROOT = "/var/lib/containerd";

export interface StorageInfo {
  DockerRootDir: string;
  DriverStatus?: [string, string][] | null;
  /** Engines report `Containerd` from API 1.46. */
  Containerd?: { Address?: string };
}

/**
 * Returns where a local engine keeps images and writable layers. With the containerd image store, that is containerd's
 * folder.
 */
export function imageRootOf({ DockerRootDir, DriverStatus, Containerd }: StorageInfo, config = SYSTEM_CONFIG): string {
  if (!DriverStatus?.some(([, value]) => value.startsWith("io.containerd.snapshotter"))) return DockerRootDir;
  const socket = Containerd?.Address ?? (existsSync(SYSTEM_SOCKET) ? SYSTEM_SOCKET : undefined);
  return socket === undefined || isEnginesOwn(socket) ? DockerRootDir : rootIn(config);
}

/** A containerd that dockerd started keeps its files below dockerd's. Only root can look beside its socket. */
function isEnginesOwn(socket: string): boolean {
  return dirname(socket).endsWith("/docker/containerd") || existsSync(join(dirname(socket), "containerd.toml"));
}

function rootIn(config: string): string {
  const settings = quietly(() => Bun.TOML.parse(readFileSync(config, "utf8")) as { root?: string });
  return settings?.root || DEFAULT_ROOT;
}
