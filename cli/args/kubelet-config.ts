import { ManifestError, quoted } from "../../core/manifests/diagnostics";
import { isNull, type MapNode, type Node } from "../../core/manifests/yaml/tree";

const API_VERSION = "kubelet.config.k8s.io/v1beta1";
const MERGE_EVICTION = "mergeDefaultEvictionSettings";

const DEFAULT_EVICTION = [
  "memory.available<100Mi",
  "nodefs.available<10%",
  "nodefs.inodesFree<5%",
  "imagefs.available<15%",
  "imagefs.inodesFree<5%",
];

/** KUBELET_DEFAULTS has the kubelet's value for each flag whose default in podwright is another. */
export const KUBELET_DEFAULTS: Record<string, string[]> = {
  "eviction-hard": DEFAULT_EVICTION,
  "healthz-port": ["10248"],
  "http-check-frequency": ["20s"],
  "image-gc-high-threshold": ["85"],
  "image-gc-low-threshold": ["80"],
  "pod-logs-dir": ["/var/log/pods"],
  // The kubelet has no setting for these two, and always behaves this way.
  "host-ipc-sources": ["*"],
  "probe-initial-delay": ["0s"],
};

/** FLAGS maps each path in a KubeletConfiguration to podwright's flag. */
const FLAGS: Record<string, string> = {
  address: "address",
  allowedUnsafeSysctls: "allowed-unsafe-sysctls",
  "authentication.x509.clientCAFile": "client-ca-file",
  cgroupRoot: "cgroup-root",
  clusterDNS: "cluster-dns",
  clusterDomain: "cluster-domain",
  containerLogMaxFiles: "container-log-max-files",
  containerLogMaxSize: "container-log-max-size",
  containerRuntimeEndpoint: "container-runtime-endpoint",
  "crashLoopBackOff.maxContainerRestartPeriod": "max-restart-backoff",
  evictionHard: "eviction-hard",
  evictionPressureTransitionPeriod: "eviction-pressure-transition-period",
  healthzBindAddress: "healthz-bind-address",
  healthzPort: "healthz-port",
  httpCheckFrequency: "http-check-frequency",
  imageGCHighThresholdPercent: "image-gc-high-threshold",
  imageGCLowThresholdPercent: "image-gc-low-threshold",
  imageMinimumGCAge: "minimum-image-ttl-duration",
  kubeletCgroups: "agent-cgroup",
  kubeReserved: "kube-reserved",
  "logging.format": "log-format",
  maxPods: "max-pods",
  podLogsDir: "pod-logs-dir",
  port: "port",
  providerID: "provider-id",
  registerNode: "register-node",
  registerWithTaints: "register-with-taints",
  rotateCertificates: "rotate-certificates",
  seccompDefault: "seccomp-default",
  serverTLSBootstrap: "rotate-server-certificates",
  staticPodPath: "paths",
  staticPodURL: "manifest-url",
  staticPodURLHeader: "manifest-url-header",
  syncFrequency: "sync-frequency",
  systemReserved: "system-reserved",
  tlsCertFile: "tls-cert-file",
  tlsPrivateKeyFile: "tls-private-key-file",
};

/** ALWAYS lists values that match what podwright does anyway, so ignoring them needs no warning. */
const ALWAYS: Record<string, unknown[]> = {
  "authentication.anonymous.enabled": [false],
  "authentication.webhook.enabled": [true],
  "authorization.mode": ["Webhook"],
  // podwright asks the engine for its driver, as the kubelet does.
  cgroupDriver: ["cgroupfs", "systemd"],
  cpuCFSQuota: [true],
  cpuManagerPolicy: ["none"],
  enableDebuggingHandlers: [true],
  enableProfilingHandler: [false],
  enableServer: [true],
  failSwapOn: [false],
  imagePullCredentialsVerificationPolicy: ["NeverVerifyPreloadedImages"],
  memoryManagerPolicy: ["None"],
  protectKernelDefaults: [false],
  resolvConf: ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"],
  tlsMinVersion: ["VersionTLS12"],
  topologyManagerPolicy: ["none"],
};

/** INSTEAD says, in the warning about an ignored setting, what podwright does. */
const INSTEAD: Record<string, string> = {
  "authentication.anonymous.enabled": "every caller needs a certificate or a token",
  "authentication.webhook.enabled": "the API server checks every token",
  "authorization.mode": "the API server authorizes every caller",
  enableDebuggingHandlers: "logs, exec and port-forward are served to those who are authorized",
  readOnlyPort: "there is no port without authentication",
  resolvConf: "pods get the machine's resolver",
};

/**
 * For these settings 0 is a real value. For the others it means the default, as do all zero values that kubeadm writes.
 */
const ZERO_COUNTS = ["healthzPort", "imageGCLowThresholdPercent"];
const RESERVABLE = ["cpu", "memory", "ephemeral-storage"];

interface Entry {
  line: number;
  node: Node;
}

export interface KubeletSettings {
  /** The settings by flag name, as in a configuration file of podwright's own. */
  entries: Map<string, Entry>;
  ignored: { line: number; message: string }[];
}

export function isKubeletConfiguration({ entries }: MapNode): boolean {
  return scalarText(entries.get("kind")?.node) === "KubeletConfiguration";
}

export function kubeletSettings(document: MapNode): KubeletSettings {
  if (scalarText(document.entries.get("apiVersion")?.node) !== API_VERSION)
    throw new ManifestError({
      line: document.line,
      message: `a KubeletConfiguration needs apiVersion: ${API_VERSION}`,
    });
  const { entries, ignored }: KubeletSettings = { entries: new Map(), ignored: [] };
  const ignore = (path: string, line: number): void => {
    const instead = Object.hasOwn(INSTEAD, path) ? INSTEAD[path] : "podwright has no such setting";
    ignored.push({ line, message: `${quoted(path)} is ignored: ${instead}` });
  };
  const visit = (path: string, { line, node }: Entry): void => {
    const flag = Object.hasOwn(FLAGS, path) ? FLAGS[path] : undefined;
    if (isUnset(path, node)) return;
    if (flag) entries.set(flag, { line, node: inFlagForm(path, node, (key, at) => ignore(`${path}.${key}`, at)) });
    else if (node.kind === "map") for (const [key, entry] of node.entries) visit(`${path}.${key}`, entry);
    else if (!(node.kind === "scalar" && Object.hasOwn(ALWAYS, path) && ALWAYS[path]?.includes(node.value)))
      ignore(path, line);
  };
  for (const [key, entry] of document.entries)
    if (!["kind", "apiVersion", MERGE_EVICTION].includes(key)) visit(key, entry);

  // The signals that evictionHard leaves out are off, unless the defaults are merged. A signal's last threshold counts.
  const thresholds = entries.get("eviction-hard")?.node;
  if (mergesEviction(document) && thresholds?.kind === "list")
    thresholds.items.unshift(...DEFAULT_EVICTION.map((text) => scalar(text, thresholds.line)));
  return { entries, ignored };
}

function isUnset(path: string, node: Node): boolean {
  // An empty evictionHard is a real value: it turns eviction off.
  if (node.kind === "map" && path === "evictionHard") return false;
  if (node.kind !== "scalar") return (node.kind === "list" ? node.items.length : node.entries.size) === 0;
  // An empty resolvConf is a real value: it turns the resolver off.
  if (node.text === "" && path === "resolvConf") return isNull(node);
  return isNull(node) || (["", "0", "0s"].includes(node.text) && !ZERO_COUNTS.includes(path));
}

function mergesEviction({ entries }: MapNode): boolean {
  const entry = entries.get(MERGE_EVICTION);
  if (!entry || isNull(entry.node)) return false;
  if (entry.node.kind === "scalar" && typeof entry.node.value === "boolean") return entry.node.value;
  throw new ManifestError({ line: entry.line, message: `${MERGE_EVICTION} takes true or false` });
}

/** Spells the settings that have a structure as their flags do. Anything else is left for the flag to check. */
function inFlagForm(path: string, node: Node, ignore: (key: string, line: number) => void): Node {
  const list = (texts: string[]): Node => ({
    kind: "list",
    line: node.line,
    items: texts.map((text) => scalar(text, node.line)),
  });
  if (node.kind === "list" && path === "registerWithTaints") return list(node.items.map(taintText));
  if (node.kind !== "map") return node;
  const pairs = (separator: string, isKnown: (key: string) => boolean): string[] =>
    [...node.entries].flatMap(([key, entry]) => {
      if (!isKnown(key)) ignore(key, entry.line);
      const values = entry.node.kind === "list" ? entry.node.items : [entry.node];
      return isKnown(key) ? values.map((value) => key + separator + scalarText(value)) : [];
    });
  if (path === "staticPodURLHeader") return list(pairs(":", () => true));
  if (path === "evictionHard") return list(pairs("<", (signal) => !signal.startsWith("containerfs.")));
  if (!path.endsWith("Reserved")) return node;
  // The comma keeps the value from being empty, which is an error, when every resource was ignored.
  return scalar(`${pairs("=", (resource) => RESERVABLE.includes(resource))},`, node.line);
}

function taintText(taint: Node): string {
  const field = (name: string): string => (taint.kind === "map" ? scalarText(taint.entries.get(name)?.node) : "");
  return `${field("key")}=${field("value")}:${field("effect")}`;
}

function scalarText(node: Node | undefined): string {
  return node?.kind === "scalar" && !isNull(node) ? node.text : "";
}

function scalar(text: string, line: number): Node {
  return { kind: "scalar", line, value: text, text, quoted: true };
}
