import type { Pod } from "../model/pod";
import type { HostEntry } from "../model/pod-setup";
import { hostnamesOf } from "./sandbox-config";

export interface HostsFacts {
  pod: Pod;
  podIP: string;
  serviceHosts: HostEntry[];
  /** This is the text of the node's own hosts file, which a pod on the host's network starts from. */
  nodeHosts: string;
  domain?: string;
}

const STANDARD_LINES = [
  "127.0.0.1\tlocalhost",
  "::1\tlocalhost ip6-localhost ip6-loopback",
  "fe00::0\tip6-localnet",
  "fe00::0\tip6-mcastprefix",
  "fe00::1\tip6-allnodes",
  "fe00::2\tip6-allrouters",
];

/** Returns the kubelet's hosts file, then the Services' names. As with DNS, a name that the file already has wins. */
export function hostsLines({ pod, podIP, serviceHosts, nodeHosts, domain }: HostsFacts): string[] {
  const { short, full } = hostnamesOf(pod, domain);
  const own = podIP ? [hostsLine({ ip: podIP, names: full ? [full, short] : [short] })] : [];
  const lines = pod.spec.hostNetwork
    ? ["# Kubernetes-managed hosts file (host network).", ...nodeHosts.trimEnd().split("\n")]
    : ["# Kubernetes-managed hosts file.", ...STANDARD_LINES, ...own];
  const aliases = (pod.spec.hostAliases ?? []).map(({ ip = "", hostnames = [] }) =>
    hostsLine({ ip, names: hostnames }),
  );
  if (aliases.length > 0) lines.push("", "# Entries added by HostAliases.", ...aliases);

  const taken = new Set(lines.flatMap((line) => line.replace(/#.*/, "").trim().split(/\s+/).slice(1)));
  const services = serviceHosts
    .map(({ ip, names }) => ({ ip, names: names.filter((name) => !taken.has(name)) }))
    .filter(({ names }) => names.length > 0);
  return [...lines, ...new Set(services.map(hostsLine))].map((line) => line.trimEnd());
}

function hostsLine({ ip, names }: HostEntry): string {
  return [ip, ...names].join("\t");
}

export interface Patch {
  offset: number;
  text: string;
}

/**
 * hostsPatches returns the writes that turn the lines `before` into the lines `after` in a file that others are
 * reading. A mounted file cannot be replaced, so each write leaves it valid: a line that stays never moves, a new one
 * is written as a comment and switched on by its first byte, and only then are old ones switched off the same way.
 * Their room is reused by a later change. Lines that a container added itself stay. One character stands for one byte.
 */
export function hostsPatches(file: string, before: string[], after: string[]): Patch[] {
  let end = 0;
  const slots = file.split("\n").map((text) => {
    const slot = { offset: end, width: text.length, line: text.trimEnd() };
    end += text.length + 1;
    return slot;
  });
  const patches: Patch[] = [];
  end = file.length;
  if (file !== "" && !file.endsWith("\n")) patches.push({ offset: end++, text: "\n" });

  const present = new Set(slots.map(({ line }) => line));
  const wanted = new Set(after);
  const free = slots.filter(({ line }) => line === "#");
  for (const line of wanted) {
    if (line === "" || present.has(line)) continue;
    const index = free.findIndex(({ width }) => width >= line.length);
    const [slot] = index < 0 ? [] : free.splice(index, 1);
    const offset = slot?.offset ?? end;
    patches.push({ offset, text: `#${line.slice(1)}${slot ? "" : "\n"}` }, { offset, text: line.charAt(0) });
    if (!slot) end += line.length + 1;
  }

  const ours = new Set(before);
  for (const { offset, width, line } of slots) {
    if (line === "" || line === "#" || !ours.has(line) || wanted.has(line)) continue;
    patches.push({ offset, text: "#" }, { offset, text: "#".padEnd(width) });
  }
  return patches;
}
