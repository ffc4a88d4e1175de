import { isIP } from "node:net";
import { decode, encode, RECURSION_DESIRED } from "dns-packet";
import { framed, frameReader, RCODES, rcodeOf } from "../dns/server/wire";
import { socketAddress } from "../host/sockaddr";
import { TimeoutError, withDeadline } from "../lib/clock";
import { formatDuration } from "../lib/duration";
import { messageOf } from "../lib/errors";
import type { ContainerID } from "../model/container-id";
import { DNS_PORT, nameServersIn, resolverSettings } from "../model/dns";
import type { ReachReport } from "../model/reach";
import type { Runtime } from "../model/runtime";
import { exchangeWith } from "../probes/connection";
import type { HandlerDeps } from "../probes/handler";

type LookUp = NonNullable<ReachReport["lookUp"]>;

export interface Resolver extends HandlerDeps {
  runtime: HandlerDeps["runtime"] & Pick<Runtime, "readFile" | "inspect">;
  sandbox: ContainerID;
  /** The hosts file and resolv.conf are this container's. */
  container: ContainerID;
  timeoutMs: number;
}

/** Returns the words for why a connection or a query has failed. */
export function failureText(error: unknown, timeoutMs: number): string {
  return error instanceof TimeoutError ? `no answer within ${formatDuration(timeoutMs)}` : messageOf(error);
}

/** lookUp finds a name's IPv4 address as a pod's C library would: in its hosts file, and then from its name servers. */
export async function lookUp(resolver: Resolver, name: string): Promise<LookUp> {
  const { runtime, container, timeoutMs } = resolver;
  const listed = addressInHosts((await runtime.readFile(container, "/etc/hosts")) ?? "", name);
  if (listed) return { by: "/etc/hosts", address: listed };
  const settings = (await runtime.readFile(container, "/etc/resolv.conf")) ?? "";
  let failure: LookUp = { by: "/etc/hosts", error: "no such name, and the pod has no name server" };
  for (const server of nameServersIn(settings).filter(isIP)) {
    try {
      for (const candidate of namesToTry(settings, name)) {
        const address = await askServer(resolver, server, candidate);
        if (address) return { by: server, address };
      }
      return { by: server, error: "no such name" };
    } catch (error) {
      failure = { by: server, error: failureText(error, timeoutMs) };
    }
  }
  return failure;
}

function addressInHosts(file: string, name: string): string | undefined {
  const lines = file.split("\n").map((line) => line.replace(/#.*/, "").trim().toLowerCase().split(/\s+/));
  return lines.find(([address = "", ...names]) => isIP(address) && names.includes(name.toLowerCase()))?.[0];
}

/** A name with fewer dots than `ndots` is tried in the search domains first, and any other last. */
export function namesToTry(settings: string, name: string): string[] {
  if (name.endsWith(".")) return [name];
  const searched = (resolverSettings(settings, "search").at(-1) ?? []).map((domain) => `${name}.${domain}`);
  const ndots = /ndots:(\d+)/.exec(resolverSettings(settings, "options").flat().join(" "))?.[1] ?? 1;
  return name.split(".").length > Number(ndots) ? [name, ...searched] : [...searched, name];
}

async function askServer(resolver: Resolver, server: string, name: string): Promise<string | undefined> {
  const { clock, timeoutMs } = resolver;
  const id = Math.floor(Math.random() * 0x1_0000);
  const query = encode({ id, flags: RECURSION_DESIRED, questions: [{ type: "A", name }] });
  const reply = await withDeadline(clock, { what: "the look-up", timeoutMs }, async (signal) => {
    return (await overUdp(resolver, server, query, signal)) ?? overTcp(resolver, server, query, signal);
  });
  if (![RCODES.ok, RCODES.noSuchName].includes(rcodeOf(reply))) throw new Error(`it fails for ${name}`);
  return decode(reply).answers?.flatMap((record) => (record.type === "A" ? record.data : []))[0];
}

/** Only root can send a datagram from a pod, and only on this machine. */
async function overUdp({ runtime, clock, sandbox }: Resolver, server: string, query: Buffer, signal: AbortSignal) {
  const pid = process.platform === "linux" && (await runtime.inspect(sandbox))?.pid;
  if (!pid) return undefined;
  const { askFromInside } = await import("../host/netns-datagram");
  return askFromInside({ id: sandbox.id, pid }, socketAddress(server, DNS_PORT), query, { clock, signal });
}

async function overTcp(resolver: Resolver, server: string, query: Buffer, signal: AbortSignal): Promise<Buffer> {
  const [read, replies] = [frameReader(), [] as Buffer[]];
  await exchangeWith(resolver, { sandbox: resolver.sandbox, host: server, port: DNS_PORT }, signal, {
    send: framed(query),
    receive: (chunk) => replies.push(...read(chunk)) > 0,
  });
  if (replies[0]) return replies[0];
  throw new Error("it closes the connection");
}
