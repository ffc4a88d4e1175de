import { SECOND, timestamp } from "../../core/lib/clock";
import { formatAge, formatDuration } from "../../core/lib/duration";
import { printable, shellWord } from "../../core/lib/text";
import { type Container, type ObjectName, type Probe, resolvePort } from "../../core/model/pod";
import type { ProbeState, ProbeType } from "../../core/model/probe";
import { STDIN } from "../../core/model/sync";
import { probeSettings } from "../../core/podspec/probe-settings";

export const ROLE_NOUNS = {
  init: "Init container",
  sidecar: "Sidecar",
  app: "Container",
  ephemeral: "Debug container",
};
export const RESULT_STYLES = { success: "green", failure: "red", error: "yellow" } as const;

/** Makes a log line printable. Tabs become spaces, since stack traces and databases indent with them. */
export function logLine(line: string): string {
  return printable(line.replaceAll("\t", "    "));
}

export function ago(at: number, now: number): string {
  return `${formatAge(now - at)} ago`;
}

/** `in 12s`, or `now`. */
export function due(at: number, now: number): string {
  return at > now ? `in ${formatDuration(Math.ceil((at - now) / SECOND) * SECOND)}` : "now";
}

/** `2026-01-02T03:04:05Z (5m ago)`, or `(in 5m)`. */
export function timeAndAge(at: number, now: number): string {
  return `${timestamp(at)} (${relativeTime(at, now)})`;
}

export function relativeTime(at: number, now: number): string {
  return at > now ? `in ${formatAge(at - now)}` : ago(at, now);
}

/** `45.3Mi`. */
export function roughBytes(bytes: number): string {
  const [unit, suffix] = bytes >= 2 ** 30 ? [2 ** 30, "Gi"] : bytes >= 2 ** 20 ? [2 ** 20, "Mi"] : [2 ** 10, "Ki"];
  return bytes === 0 ? "0" : `${Number((bytes / unit).toFixed(1))}${suffix}`;
}

/** Returns ` -n shop` for a suggested command, or nothing for the default namespace. */
export function namespaceOption(namespace: string): string {
  return namespace === "default" ? "" : ` -n ${namespace}`;
}

/** `deployment/web`, as the user types it. */
export function objectLabel({ kind, name }: { kind: string; name: string }): string {
  return `${kind.toLowerCase()}/${name}`;
}

/** `web.yaml:7`. A line of stdin cannot be looked up, so it is left out. */
export function placeText(origin: string, line: number | undefined): string {
  return origin === STDIN || line === undefined ? origin : `${origin}:${line}`;
}

/** `podwright status deployment/web -n shop`. */
export function commandFor(command: string, object: ObjectName & { kind: string }): string {
  return `podwright ${command} ${objectLabel(object)}${namespaceOption(object.namespace)}`;
}

/** A command as it would be typed into a shell. */
export function commandLine(words: string[]): string {
  return words.map(shellWord).join(" ");
}

/** Describes what a probe does. Header values are left out: they often hold credentials. */
export function probeTarget({ exec, httpGet, tcpSocket, grpc }: Probe, container: Container, podIP = ""): string {
  const address = (port: number | string, host?: string): string => {
    const name = host || podIP;
    return `${name.includes(":") ? `[${name}]` : name}:${resolvePort([container], port) ?? port}`;
  };
  if (httpGet) {
    const { scheme = "HTTP", host, port, path = "" } = httpGet;
    return `GET ${scheme.toLowerCase()}://${address(port, host)}${path.startsWith("/") ? "" : "/"}${path}`;
  }
  if (tcpSocket) return `tcp ${address(tcpSocket.port, tcpSocket.host)}`;
  if (grpc) return `grpc ${address(grpc.port)}${grpc.service ? ` service ${grpc.service}` : ""}`;
  return `exec ${commandLine(exec?.command ?? [])}`;
}

/** What happens when a probe has failed too often. */
export function consequenceOf(type: ProbeType): string {
  return type === "readiness" ? "the container is not ready" : "the container is killed";
}

/** Describes the agent's recent results of a probe, against its thresholds. */
export function describeProbeState(
  { type, verdict, last, streak, nextAt }: ProbeState,
  probe: Probe,
  now: number,
): string {
  if (!last) return nextAt === undefined ? "not run" : `first due ${due(nextAt, now)}`;
  const { successThreshold, failureThreshold } = probeSettings(probe);
  const when = ago(last.at, now);
  const run = `${when}, ${streak} in a row`;
  switch (last.result) {
    case "success":
      return verdict ? `passed ${when}` : `passed ${run}; at ${successThreshold} the container is ready`;
    case "failure":
      return verdict === false
        ? `failed ${run} (threshold ${failureThreshold})`
        : `failed ${run}; at ${failureThreshold} ${consequenceOf(type)}`;
    case "error":
      return `could not be run ${when}, which counts as neither a pass nor a failure`;
  }
}
