import type { Flags, FlagValues } from "../args/flag";

/** The flags of every command. */
export const commonFlags = {
  namespace: { type: "string", alias: "n", valueHint: "NAME", description: "The namespace (default: default)" },
  "state-dir": {
    type: "string",
    path: "folder",
    description: "Where the node keeps its state (default: /var/lib/podwright for root, else ~/.local/state/podwright)",
  },
  "node-name": {
    type: "string",
    valueHint: "NAME",
    description: "The node's name (default: the one that the state folder has, else the host name)",
  },
  "docker-host": {
    type: "string",
    valueHint: "URL",
    env: "DOCKER_HOST",
    description: "The engine, as unix:///path or tcp://host:port (default: Docker's context, else the usual sockets)",
  },
  config: {
    type: "string",
    path: "file",
    description: "A YAML or JSON file whose keys are the flags of `run`, or a KubeletConfiguration",
  },
  "log-level": {
    type: "string",
    choices: ["error", "warn", "info", "debug"],
    default: "info",
    description: "How much goes to stderr; debug adds each decision and engine call",
  },
} as const satisfies Flags;

export type CommonFlags = FlagValues<typeof commonFlags>;

export function namespaceOf(flags: CommonFlags): string {
  return flags.namespace ?? "default";
}
