import type { EngineFlags } from "../../core/agent/runtime";
import { flagError } from "../../core/lib/errors";
import { type Flags, type FlagValues, pathArg, textArg } from "../args/flag";

/** The flags of every command. */
export const commonFlags = {
  namespace: textArg("NAME", "The namespace (default: default)", { alias: "n" }),
  host: textArg("URL", "Act on the node of another machine, as ssh://[USER@]SERVER[:PORT]"),
  sudo: { type: "boolean", description: "With --host: run podwright there through sudo, with no password" },
  "state-dir": pathArg(
    "folder",
    "Where the node keeps its state (default: /var/lib/podwright for root, else ~/.local/state/podwright)",
  ),
  "node-name": textArg("NAME", "The node's name (default: the one that the state folder has, else the host name)"),
  "docker-host": textArg(
    "URL",
    "The engine, as unix:///path or tcp://host:port (default: Docker's context, else the usual sockets)",
    { env: "DOCKER_HOST" },
  ),
  "container-runtime-endpoint": textArg(
    "URL",
    "Use containerd, as unix:///path (default: its usual socket, on a machine with no Docker)",
  ),
  config: pathArg("file", "A YAML or JSON file whose keys are the flags of `run`, or a KubeletConfiguration"),
  "log-level": {
    type: "string",
    choices: ["error", "warn", "info", "debug"],
    default: "info",
    description: "How much goes to stderr; debug adds each decision and engine call",
  },
} as const satisfies Flags;

export const containerFlag = {
  container: textArg("NAME", "The container (default: the pod's main one)", { alias: "c" }),
} as const satisfies Flags;

export const terminalFlags = {
  stdin: { type: "boolean", alias: "i", description: "Pass standard input to the command" },
  tty: { type: "boolean", alias: "t", description: "Give the command a terminal; needs -i" },
} as const satisfies Flags;

export type CommonFlags = FlagValues<typeof commonFlags>;

export function namespaceOf(flags: CommonFlags): string {
  return flags.namespace ?? "default";
}

export function engineFlags(flags: CommonFlags): EngineFlags {
  const typed = flags["container-runtime-endpoint"];
  const endpoint = typed?.startsWith("/") ? `unix://${typed}` : typed;
  if (endpoint && !endpoint.startsWith("unix:///"))
    throw flagError("--container-runtime-endpoint", "takes a socket, such as unix:///run/containerd/containerd.sock");
  return { dockerHost: flags["docker-host"], cri: { endpoint: endpoint || undefined } };
}
