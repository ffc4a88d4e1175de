import { isIPv6 } from "node:net";
import type { NFSVolumeSource } from "kubernetes-types/core/v1";

/** A Share is a folder that an NFS server exports. Its files are never podwright's to delete. */
export interface Share {
  source: "nfs";
  /** This is `server:/path`, as `mount` takes it. It is no path of this machine. */
  path: string;
  options: string[];
  readOnly: boolean;
}

export function shareFrom({ server, path, readOnly = false }: NFSVolumeSource, options: string[] = []): Share {
  const host = server.includes(":") && !server.startsWith("[") ? `[${server}]` : server;
  return { source: "nfs", path: `${host}:${path}`, options, readOnly };
}

/** isOnServer tells a share's `server:/path` from a path of this machine. */
export function isOnServer(path: string): boolean {
  return !path.startsWith("/");
}

/** isServerName accepts a host name or an IP address. So the name cannot be taken for an option, or for part of the path. */
export function isServerName(text: string): boolean {
  return /^\w[\w.-]*$/.test(text) || isIPv6(text.replace(/^\[(.*)\]$/, "$1"));
}

export function isExportPath(text: string): boolean {
  return text.startsWith("/") && !/\p{Cc}/u.test(text);
}
