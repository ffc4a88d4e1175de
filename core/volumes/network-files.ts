import { closeSync, existsSync, fstatSync, ftruncateSync, openSync, readFileSync, writeSync } from "node:fs";
import { hostsLines, hostsPatches } from "../podspec/hosts-file";
import { hasOwnResolver, resolverFile } from "../podspec/resolv-conf";
import { readText, replaceFile } from "./files";
import type { PodFilesContext } from "./pod-volumes";

// The second is where systemd-resolved lists the servers behind its loopback address.
const NODE_RESOLVER_FILES = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];
// Containers can write to the file. Past this size it is begun afresh rather than read.
const MAX_HOSTS_BYTES = 8 * 1024 * 1024;

export function refreshNetworkFiles({ paths, pod, node, podIP, serviceHosts, sandbox }: PodFilesContext): void {
  const nodeHosts = pod.spec.hostNetwork ? (readText("/etc/hosts") ?? "") : "";
  refreshHosts(
    paths.hosts(pod.metadata.uid),
    hostsLines({ pod, podIP, serviceHosts, nodeHosts, domain: node.clusterDomain }),
  );
  if (!hasOwnResolver(pod, node) && !sandbox.pluginNetwork) return;
  // Running containers keep the file that they were started with, as they keep the engine's.
  const text = resolverFile(
    pod,
    NODE_RESOLVER_FILES.flatMap((file) => readText(file) ?? []),
    node,
  );
  const path = paths.resolver(pod.metadata.uid);
  if (readText(path) !== text) replaceFile(path, text, 0o644);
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
    if (fstatSync(descriptor).size > MAX_HOSTS_BYTES) ftruncateSync(descriptor);
    const patches = hostsPatches(readFileSync(descriptor, "latin1"), byteLines(before), byteLines(after));
    for (const { offset, text } of patches) writeSync(descriptor, Buffer.from(text, "latin1"), 0, text.length, offset);
  } finally {
    closeSync(descriptor);
  }
}
