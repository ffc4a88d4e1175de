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
