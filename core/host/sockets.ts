import { readFile } from "node:fs/promises";
import { addressText } from "../lib/ipv4";

/** The numbers are those of /proc/net/tcp. */
const STATE = {
  established: 1,
  synReceived: 3,
  finWait1: 4,
  closed: 7,
  closeWait: 8,
  lastAck: 9,
  listen: 10,
  closing: 11,
};
/** In these states the server may have something left to read, or may have sent something that has not arrived. */
const UNFINISHED = [
  STATE.established,
  STATE.synReceived,
  STATE.finWait1,
  STATE.closeWait,
  STATE.lastAck,
  STATE.closing,
];

interface SocketRow {
  /** The address is in hexadecimal, as the kernel writes it. */
  address: string;
  port: number;
  state: number;
}

export interface Listener {
  protocol: "TCP" | "UDP";
  port: number;
  /** The address is absent for a listener on all addresses. */
  address?: string;
}

/** Reads the IPv4 and IPv6 sockets in a process's network namespace. There are none once the process has gone. */
async function readSockets(pid: number | "self", table: "tcp" | "udp", states: number[]): Promise<SocketRow[]> {
  const texts = await Promise.all(
    [table, `${table}6`].map((file) => readFile(`/proc/${pid}/net/${file}`, "latin1").catch(() => "")),
  );
  const wanted = states.map((state) => state.toString(16).toUpperCase().padStart(2, "0")).join("|");
  return [...texts.join("").matchAll(new RegExp(`: (\\w+):(\\w{4}) \\w+:\\w{4} (${wanted}) `, "g"))].map(
    ([, address = "", port = "", state = ""]) => ({
      address,
      port: Number.parseInt(port, 16),
      state: Number.parseInt(state, 16),
    }),
  );
}

/** Returns the IPv4 address that a kernel address is or stands for, if any. `::` takes IPv4 clients too. */
function ipv4Of(hex: string): string | undefined {
  const digits = /^(?:0{16}FFFF0000|0{24}(?=0{8}))?(\w{8})$/.exec(hex)?.[1];
  return digits && addressText(Buffer.from(digits, "hex").readUInt32LE());
}

/** Returns the ports on which this machine's processes take IPv4 clients. */
export async function readListeners(): Promise<Listener[]> {
  const [tcp, udp] = await Promise.all([
    readSockets("self", "tcp", [STATE.listen]),
    readSockets("self", "udp", [STATE.closed]),
  ]);
  const listeners = (protocol: Listener["protocol"], rows: SocketRow[]): Listener[] =>
    rows.flatMap(({ port, address: hex }) => {
      const address = ipv4Of(hex);
      return address ? [{ protocol, port, address: address === "0.0.0.0" ? undefined : address }] : [];
    });
  return [...listeners("TCP", tcp), ...listeners("UDP", udp)];
}

/**
 * Tells whether a client is connected to one of `ports` in the process's network. By default any listening port counts.
 */
export async function hasClients(pid: number, ports?: number[]): Promise<boolean> {
  const rows = await readSockets(pid, "tcp", [STATE.listen, ...UNFINISHED]);
  const served = new Set(ports ?? rows.filter(({ state }) => state === STATE.listen).map(({ port }) => port));
  // Connections over loopback are ignored, because a pod's containers may keep those to each other for good.
  const isInternal = (hex: string): boolean => hex === `${"0".repeat(24)}01000000` || !!ipv4Of(hex)?.startsWith("127.");
  return rows.some(
    ({ state, port, address }) => state !== STATE.listen && served.has(port) && !(!ports && isInternal(address)),
  );
}
