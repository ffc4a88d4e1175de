import {
  closeSync,
  existsSync,
  ftruncateSync,
  openSync,
  readFileSync,
  readSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { isInContainer } from "../host/processes";
import { SECOND } from "../lib/clock";
import { nameServersIn } from "../model/dns";
import { OutdatedFiles } from "../model/pod-setup";
import type { FileAccess } from "../model/runtime";
import { hostsLines, hostsPatches } from "../podspec/hosts-file";
import { extendsEngineResolver, hasOwnResolver, resolverFile } from "../podspec/resolv-conf";
import { isDiskFull, readTail, readText, replaceFile } from "./files";
import { type Handle, openBeneath } from "./open-beneath";
import { oncePerSandbox, type PodFilesContext } from "./pod-volumes";

// The second is where systemd-resolved lists the servers behind its loopback address.
const NODE_RESOLVER_FILES = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];
// Containers can write to the hosts file. With more than this beside our lines, it is begun afresh rather than read.
const MAX_ADDED_HOSTS_BYTES = 64 * 1024;
const MAX_RESOLVER_BYTES = 64 * 1024;
/** No volume has a dot in its name. */
const ENGINE_RESOLVER = { name: "resolv.conf" };

/** Returns the files that a full disk has left as they were. */
export async function refreshNetworkFiles(context: PodFilesContext, runtime: FileAccess): Promise<OutdatedFiles[]> {
  const { paths, pod, node, podIP, serviceHosts, sandbox, lostNameServer, withoutNameServerSince } = context;
  const outdated: OutdatedFiles[] = [];
  const refresh = async (name: string, path: string, write: (path: string) => unknown): Promise<void> => {
    try {
      await write(path);
    } catch (error) {
      if (!isDiskFull(error) || !existsSync(path)) throw error;
      outdated.push(new OutdatedFiles(`${name} keeps its old content: no space left on device`));
    }
  };
  const nodeHosts = pod.spec.hostNetwork ? (readText("/etc/hosts") ?? "") : "";
  await refresh("/etc/hosts", paths.hosts(pod.metadata.uid), (path) =>
    refreshHosts(path, hostsLines({ pod, podIP, serviceHosts, nodeHosts, domain: node.clusterDomain })),
  );
  if (!hasOwnResolver(pod, node) && !sandbox.pluginNetwork && !lostNameServer) return outdated;
  await refresh("/etc/resolv.conf", paths.resolver(pod.metadata.uid), async (path) => {
    const text = resolverFile(pod, await inheritedResolvers(context, runtime), node);
    if (lostNameServer || withoutNameServerSince !== undefined) {
      // The copy is what the pod falls back on if the server goes.
      if (!sandbox.pluginNetwork) await engineResolverCopy(context, runtime);
      using ofEngine = engineResolverOf(context);
      for (const file of [path, ofEngine?.path]) if (file) switchNameServer(file, context, text);
    }
    // Running containers keep the file that they were started with, as they keep the engine's.
    if (readTail(path, Buffer.byteLength(text) + 1)?.toString() !== text) replaceFile(path, text, 0o644);
  });
  return outdated;
}

/** Opens the resolv.conf that the engine shares among the containers of a pod that has none from podwright. */
function engineResolverOf({ sandbox: { id, pid, pluginNetwork } }: PodFilesContext): Handle | undefined {
  if (pluginNetwork || pid === undefined || !isInContainer(pid, id.id)) return undefined;
  return openBeneath(`/proc/${pid}/root/.`, "etc/resolv.conf", "file").handle;
}

/**
 * Writes `text` into the very file that running containers have, if it names a server which has gone or lacks one which has
 * come. A file that the pod has edited stays, since a VPN's client does that to keep look-ups in its tunnel.
 */
function switchNameServer(path: string, context: PodFilesContext, text: string): void {
  const { lostNameServer, withoutNameServerSince = 0 } = context;
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size > MAX_RESOLVER_BYTES) return;
  const before = readFileSync(path, "latin1");
  const hasLost = lostNameServer !== undefined && nameServersIn(before)[0] === lostNameServer;
  if (!hasLost && stats.mtimeMs > withoutNameServerSince) return;
  // Blank lines cover the rest of the old text, so that no reader finds the file empty or mixed.
  writeFileSync(path, text.padEnd(before.length, "\n"), { flag: "r+" });
  truncateSync(path, Buffer.byteLength(text));
  // A later time would pass for the pod's own edit, and with the same time Go's resolver would not read the file again.
  utimesSync(path, stats.atime, new Date(stats.mtimeMs - SECOND));
}

export function nodeResolverFiles(): string[] {
  return NODE_RESOLVER_FILES.flatMap((file) => readText(file) ?? []);
}

async function inheritedResolvers(context: PodFilesContext, runtime: FileAccess): Promise<string[]> {
  const { pod, node, sandbox } = context;
  const fallsBack = context.lostNameServer !== undefined && !hasOwnResolver(pod, node);
  if (!sandbox.pluginNetwork && (fallsBack || extendsEngineResolver(pod, node))) {
    const text = await engineResolverCopy(context, runtime);
    if (text) return [text];
  }
  return nodeResolverFiles();
}

async function engineResolverCopy(context: PodFilesContext, runtime: FileAccess): Promise<string | undefined> {
  const copy = context.paths.engineResolver(context.pod.metadata.uid);
  await oncePerSandbox(context, ENGINE_RESOLVER, async () =>
    replaceFile(copy, (await runtime.readFile(context.sandbox.id, "/etc/resolv.conf")) ?? "", 0o600),
  );
  return readText(copy);
}

function refreshHosts(path: string, lines: string[]): void {
  const text = `${lines.join("\n")}\n`;
  // Tells our lines from those that a container added.
  const record = `${path}.written`;
  const written = readText(record);
  if (!existsSync(path)) replaceFile(path, text, 0o644);
  else if (written === text) return;
  else patchHosts(path, written ?? "", text);
  replaceFile(record, text, 0o600);
}

function patchHosts(path: string, before: string, after: string): void {
  const byteLines = (text: string): string[] => Buffer.from(text).toString("latin1").split("\n");
  const descriptor = openSync(path, "r+");
  try {
    // Lines that are switched off leave room too, so the old ones count twice.
    const buffer = Buffer.alloc(2 * Buffer.byteLength(before) + Buffer.byteLength(after) + MAX_ADDED_HOSTS_BYTES);
    const size = readSync(descriptor, buffer, 0, buffer.length, 0);
    const fits = size < buffer.length;
    if (!fits) ftruncateSync(descriptor);
    const patches = hostsPatches(buffer.toString("latin1", 0, fits ? size : 0), byteLines(before), byteLines(after));
    for (const { offset, text } of patches) writeSync(descriptor, Buffer.from(text, "latin1"), 0, text.length, offset);
  } finally {
    closeSync(descriptor);
  }
}
