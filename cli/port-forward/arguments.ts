import { isIP } from "node:net";
import { Failure } from "../../core/lib/errors";
import { allContainers, type Pod } from "../../core/model/pod";

export interface PortPair {
  /** 0 for any free port. Absent for the same number as the remote port. */
  local?: number;
  /** A number, or the name of a container port. */
  remote: number | string;
}

/** `REMOTE`, `LOCAL:REMOTE` or `:REMOTE`. */
export function parsePortPair(text: string): PortPair {
  const [, local, remote] = /^(?:(\d*):)?([a-z0-9-]+)$/i.exec(text) ?? [];
  if (remote === undefined) {
    throw new Failure("usage", `"${text}" is not [LOCAL:]REMOTE. Write it like 80, 8080:80, :80 or 8080:http.`);
  }
  const inRange = (digits: string, lowest: number): number => {
    if (Number(digits) >= lowest && Number(digits) <= 0xffff) return Number(digits);
    throw new Failure("usage", `"${text}" is out of range: ports go from 1 to 65535`);
  };
  return {
    local: local === undefined ? undefined : inRange(local, 0),
    remote: /^-?\d+$/.test(remote) ? inRange(remote, 1) : remote,
  };
}

export function remotePortOf(pod: Pod, remote: number | string): number {
  if (typeof remote === "number") return remote;
  const ports = allContainers(pod).flatMap((container) => container.ports ?? []);
  const port = ports.find(({ name }) => name === remote);
  if (!port) {
    const names = ports.flatMap(({ name }) => name ?? []);
    const wayOut = names.length > 0 ? `It has: ${names.join(", ")}` : "Give the port's number.";
    throw new Failure("not-found", `pod ${pod.metadata.name} has no port named "${remote}". ${wayOut}`);
  }
  if ((port.protocol ?? "TCP") === "TCP") return port.containerPort;
  throw new Failure("usage", `port "${remote}" is ${port.protocol}, and only TCP can be forwarded`);
}

export interface ListenAddress {
  host: string;
  /** False for the ::1 of `localhost`, which many machines lack. */
  required: boolean;
}

/** Each text is a comma-separated list of IP addresses and `localhost`. */
export function parseAddresses(texts: string[]): ListenAddress[] {
  const required = new Map<string, boolean>();
  for (const text of texts.length > 0 ? texts.flatMap((list) => list.split(",")) : ["localhost"]) {
    if (text === "localhost") required.set("127.0.0.1", true).set("::1", required.get("::1") ?? false);
    else if (isIP(text)) required.set(text, true);
    else throw new Failure("usage", `--address takes IP addresses and localhost, not "${text}"`);
  }
  return [...required].map(([host, isRequired]) => ({ host, required: isRequired }));
}
