import type { NodeOptions } from "../../core/agent/start-node";
import { SECOND } from "../../core/lib/clock";
import { flagError } from "../../core/lib/errors";
import { POLICY_SOURCES, type Policy, type PolicySource } from "../../core/model/policy";
import { parseQuantity } from "../../core/model/quantity";
import { isSysctlPattern, sysctlNamespaceOf } from "../../core/podspec/sysctls";
import { durationFlag, integerFlag } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { cniFlags, cniOptions } from "./cni";
import { type CommonFlags, engineFlags, namespaceOf } from "./common";
import { frontDoorFlags, frontDoorOptions } from "./front-door";
import { proxyFlags, proxyOptions } from "./proxy";
import { nodeLabels, registrationFlags } from "./registration";
import { addressFlag, commaList } from "./values";

const SMALLEST_LOG_BYTES = 1024;

const sourcesFlag = (field: string, fallback: string) =>
  textArg("LIST", `Sources whose pods may use ${field}: file, http, api, * or none`, { default: fallback });

/** The commands that start pods take these flags. While an agent runs, its values apply and a sync's are ignored. */
export const nodeFlags = {
  validate: {
    type: "string",
    choices: ["strict", "warn"],
    default: "strict",
    description: "Whether an unknown field is an error or a note",
  },
  "pause-image": textArg("IMAGE", "On Docker, the sandbox's image (default: one that podwright imports itself)"),
  "cgroup-root": textArg("CGROUP", "On containerd, the cgroup that all pods are below (default: /)"),
  "sync-frequency": textArg("DURATION", "How often an unchanged pod is checked", { default: "60s" }),
  "max-restart-backoff": textArg("DURATION", "The longest wait before a restart", { default: "300s" }),
  "probe-initial-delay": textArg("DURATION", "For liveness and readiness probes with no initialDelaySeconds", {
    default: "10s",
  }),
  "container-log-max-size": textArg("SIZE", "The size at which a log is rotated", { default: "10Mi" }),
  "container-log-max-files": textArg("N", "How many files a container's log may have", { default: "5" }),
  "node-ip": textArg("IP", "The node's address (default: that of the default route)"),
  "node-labels": registrationFlags["node-labels"],
  "cluster-dns": textArg("IP,...", "Name servers for pods in place of podwright's own, or none for the engine's", {
    multiple: true,
  }),
  "cluster-domain": textArg("DOMAIN", "The domain of Services' names (default: cluster.local)"),
  ...cniFlags,
  ...proxyFlags,
  ...frontDoorFlags,
  "max-pods": textArg("N", "How many pods may run at once", { default: "110" }),
  "low-diskspace-threshold-mb": textArg("N", "With less disk free, new pods are refused", { default: "256" }),
  "system-reserved": textArg("AMOUNTS", "Kept for the system: cpu=500m,memory=1Gi,ephemeral-storage=5Gi"),
  "kube-reserved": textArg("AMOUNTS", "Kept for the agent and the engine, in the same form"),
  "host-network-sources": sourcesFlag("hostNetwork", "*"),
  "host-pid-sources": sourcesFlag("hostPID", "*"),
  "host-ipc-sources": sourcesFlag("hostIPC", "none"),
  "allowed-unsafe-sysctls": textArg(
    "NAME,...",
    "Unsafe sysctls that pods may set, such as net.ipv4.ip_forward or net.*",
    {
      multiple: true,
    },
  ),
} as const satisfies Flags;

export const recursiveFlag = {
  recursive: { type: "boolean", alias: "R", description: "Also read the manifests in sub-folders" },
} as const satisfies Flags;

export type NodeFlags = FlagValues<typeof nodeFlags> & CommonFlags;
export type NodeSettings = Omit<NodeOptions, "agentRunning" | "stateDir" | "followed" | "logger">;

export function nodeSettings(flags: NodeFlags): NodeSettings {
  const { dockerHost, cri } = engineFlags(flags);
  return {
    nodeName: flags["node-name"],
    dockerHost,
    cri: { ...cri, cgroupRoot: cgroupRoot(flags["cgroup-root"]) },
    pauseImage: flags["pause-image"],
    labels: nodeLabels(flags["node-labels"]),
    nodeIP: flags["node-ip"] === undefined ? undefined : addressFlag("node-ip", flags["node-ip"]),
    dns: dnsOptions(flags),
    cni: cniOptions(flags),
    proxy: proxyOptions(flags),
    frontDoor: frontDoorOptions(flags),
    policy: policyOf(flags),
    logRotation: {
      maxBytes: logSize(flags["container-log-max-size"]),
      maxFiles: integerFlag("container-log-max-files", flags["container-log-max-files"], 2),
    },
  };
}

function policyOf(flags: NodeFlags): Policy {
  const duration = (
    name: "sync-frequency" | "max-restart-backoff" | "probe-initial-delay",
    minimumMs: number,
  ): number => durationFlag(name, flags[name], minimumMs);
  const sources = (name: `host-${"network" | "pid" | "ipc"}-sources`): PolicySource[] => sourceList(name, flags[name]);
  return {
    syncFrequencyMs: duration("sync-frequency", SECOND),
    maxRestartBackoffMs: duration("max-restart-backoff", SECOND),
    probeInitialDelayMs: duration("probe-initial-delay", 0),
    hostSources: {
      hostNetwork: sources("host-network-sources"),
      hostPID: sources("host-pid-sources"),
      hostIPC: sources("host-ipc-sources"),
    },
    allowedUnsafeSysctls: commaList(flags["allowed-unsafe-sysctls"]).map(sysctlPattern),
    maxPods: integerFlag("max-pods", flags["max-pods"], 1),
    lowDiskBytes: integerFlag("low-diskspace-threshold-mb", flags["low-diskspace-threshold-mb"]) * 2 ** 20,
    reserved: {
      system: reservation("system-reserved", flags["system-reserved"]),
      kube: reservation("kube-reserved", flags["kube-reserved"]),
    },
  };
}

function cgroupRoot(text: string | undefined): string | undefined {
  if (text === undefined || text === "/") return undefined;
  if (/^(\/\w[\w.-]*)+\/?$/.test(text)) return text.replace(/\/$/, "");
  throw flagError("--cgroup-root", `takes a path such as /pods, not "${text}"`);
}

function sourceList(name: string, text: string): PolicySource[] {
  return text.split(",").flatMap((word) => {
    const wanted = word.trim();
    const sources = POLICY_SOURCES.filter((source) => wanted === source || wanted === "*");
    if (sources.length > 0 || wanted === "" || wanted === "none") return sources;
    throw flagError(`--${name}`, `takes a list of ${POLICY_SOURCES.join(", ")}, or * or none, not "${wanted}"`);
  });
}

function sysctlPattern(text: string): string {
  if (isSysctlPattern(text) && sysctlNamespaceOf(text)) return text;
  const namespaced = "net.*, kernel.shm*, kernel.msg*, kernel.sem and fs.mqueue.*";
  throw flagError(
    "--allowed-unsafe-sysctls",
    `takes names or patterns of namespaced sysctls (${namespaced}), not "${text}"`,
  );
}

const RESERVABLE = new Map([
  ["cpu", { field: "cpuMillis", scale: 1000 }],
  ["memory", { field: "memoryBytes", scale: 1 }],
  ["ephemeral-storage", { field: "storageBytes", scale: 1 }],
]);

function reservation(name: string, text = ""): Policy["reserved"]["system"] {
  const pairs = text.split(",").filter((pair) => pair.trim() !== "");
  return Object.fromEntries(
    pairs.map((pair) => {
      const [, resource = "", quantity = ""] = /^\s*([^=]*)=(.*?)\s*$/.exec(pair) ?? [];
      const [known, amount] = [RESERVABLE.get(resource), parseQuantity(quantity)];
      if (known && amount !== undefined && amount >= 0) return [known.field, Math.round(amount * known.scale)];
      throw flagError(`--${name}`, `takes amounts such as cpu=500m,memory=1Gi,ephemeral-storage=5Gi, not "${pair}"`);
    }),
  );
}

/** Returns only the settings that were given. */
function dnsOptions(flags: NodeFlags): NodeSettings["dns"] {
  const servers = commaList(flags["cluster-dns"]);
  const clusterDNS = servers.join() === "none" ? [] : servers.map((text) => addressFlag("cluster-dns", text));
  return {
    ...(servers.length > 0 && { clusterDNS }),
    ...(flags["cluster-domain"] !== undefined && { clusterDomain: domain(flags["cluster-domain"]) }),
  };
}

function domain(text: string): string {
  if (/^[a-z0-9]([a-z0-9.-]*[a-z0-9])?\.?$/.test(text)) return text.replace(/\.$/, "");
  throw flagError("--cluster-domain", `takes a domain such as cluster.local, not "${text}"`);
}

function logSize(text: string): number {
  const bytes = parseQuantity(text);
  if (bytes !== undefined && bytes >= SMALLEST_LOG_BYTES) return Math.ceil(bytes);
  throw flagError("--container-log-max-size", `takes a size of 1Ki or more, such as 10Mi, not "${text}"`);
}

/** Returns the options for reading manifests. The namespace is for objects that name none. */
export function readingOptions(flags: NodeFlags): { namespace: string; validate: NodeFlags["validate"] } {
  const namespace = namespaceOf(flags);
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(namespace)) return { namespace, validate: flags.validate };
  throw flagError("--namespace", `takes up to 63 lower-case letters, digits and "-", not "${namespace}"`);
}
