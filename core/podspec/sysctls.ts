import type { Pod } from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";

/** Kubernetes 1.34 allows these sysctls on every node, because they cannot affect another pod. */
const SAFE_SYSCTLS = new Set([
  "kernel.shm_rmid_forced",
  "net.ipv4.ip_local_port_range",
  "net.ipv4.ip_local_reserved_ports",
  "net.ipv4.ip_unprivileged_port_start",
  "net.ipv4.ping_group_range",
  "net.ipv4.tcp_fin_timeout",
  "net.ipv4.tcp_keepalive_intvl",
  "net.ipv4.tcp_keepalive_probes",
  "net.ipv4.tcp_keepalive_time",
  "net.ipv4.tcp_rmem",
  "net.ipv4.tcp_syncookies",
  "net.ipv4.tcp_wmem",
]);

/** Each IPC namespace has its own values of these. The last two are for the patterns `kernel.shm*` and `kernel.msg*`. */
const IPC_SYSCTLS = [
  "sem",
  "shmall",
  "shmmax",
  "shmmni",
  "shm_rmid_forced",
  "msgmax",
  "msgmnb",
  "msgmni",
  "shm",
  "msg",
];

export function isSysctlName(text: string): boolean {
  return text.length <= 253 && text.split(/[./]/).every((part) => /^[a-z0-9]([-\w]*[a-z0-9])?$/.test(part));
}

/** A pattern is a name, or the beginning of one with a `*` after it. */
export function isSysctlPattern(text: string): boolean {
  return isSysctlName(text.replace(/\*$/, "a"));
}

/** In a name that begins with slashes, dots and slashes trade places: `net/ipv4/conf/eth0.1/x` is `net.ipv4.conf.eth0/1.x`. */
function dotted(name: string): string {
  return /^[^.]*\//.test(name) ? name.replace(/[./]/g, (mark) => (mark === "." ? "/" : ".")) : name;
}

/** Returns the namespace that a sysctl or a pattern belongs to. One that has none would change the whole machine. */
export function sysctlNamespaceOf(nameOrPattern: string): "net" | "ipc" | undefined {
  const name = dotted(nameOrPattern).replace(/\*$/, "");
  if (name.startsWith("net.")) return "net";
  return name.startsWith("fs.mqueue.") || IPC_SYSCTLS.some((one) => name === `kernel.${one}`) ? "ipc" : undefined;
}

export function sysctlsOf({ spec }: Pod): Record<string, string> {
  return Object.fromEntries((spec.securityContext?.sysctls ?? []).map(({ name, value }) => [dotted(name), value]));
}

/** Returns why a node with these `--allowed-unsafe-sysctls` refuses the pod. Each message begins as the kubelet's does. */
export function checkSysctls({ spec }: Pod, allowed: string[] = []): WaitingReason | undefined {
  const names = (spec.securityContext?.sysctls ?? []).map(({ name }) => name);
  const forbidden = (name: string, why: string): WaitingReason => ({
    reason: "SysctlForbidden",
    message: `forbidden sysctl: "${name}" ${why}`,
  });
  for (const name of names) {
    const why = whyNever(name, spec);
    if (why) return forbidden(name, why);
  }
  const unlisted = names.filter((name) => !isAllowed(dotted(name), allowed.map(dotted)));
  if (unlisted[0] === undefined) return undefined;
  const flag = `--allowed-unsafe-sysctls ${unlisted.join(",")}`;
  return forbidden(unlisted[0], `not allowlisted. To allow it, start podwright with ${flag}`);
}

function isAllowed(name: string, allowed: string[]): boolean {
  const matches = (one: string): boolean => (one.endsWith("*") ? name.startsWith(one.slice(0, -1)) : name === one);
  return SAFE_SYSCTLS.has(name) || allowed.some(matches);
}

/** Returns why no flag can allow a sysctl in this pod. */
function whyNever(name: string, { hostNetwork, hostIPC }: Pod["spec"]): string | undefined {
  const namespace = sysctlNamespaceOf(name);
  if (!namespace) return "not allowlisted, and cannot be: it would change the whole machine. Set it on the host";
  if (namespace === "net" && hostNetwork) return "not allowed with host net enabled";
  if (namespace === "ipc" && hostIPC) return "not allowed with host ipc enabled";
  return undefined;
}
