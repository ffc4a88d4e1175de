import { SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { type Container, type Probe, resolvePort } from "../../core/model/pod";
import { durationFlag } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";

/** The flags that describe a probe which is in no manifest yet. */
export const trialFlags = {
  http: textArg("[PORT]/PATH", "Try a GET (default port: the container's first, else 80)"),
  https: textArg("[PORT]/PATH", "The same over TLS (default port: the first, else 443)"),
  header: textArg("'NAME: VALUE'", "A header for --http or --https", { multiple: true, alias: "H" }),
  tcp: textArg("PORT", "Try a connection"),
  grpc: textArg("PORT[/SERVICE]", "Try a gRPC health check"),
} as const satisfies Flags;

type TrialFlags = FlagValues<typeof trialFlags>;

const HEADER = /^([-\w!#$%&'*+.^`|~]+):[ \t]*(\P{Cc}*)$/u;

/** Parses the probe that the command line describes, if any. The result takes the container, to resolve named ports. */
export function parseTrial(
  flags: TrialFlags,
  command: string[] | undefined,
): ((container: Container) => Probe) | undefined {
  const given = (["http", "https", "tcp", "grpc"] as const).filter((name) => flags[name] !== undefined);
  const [kind] = given;
  if (given.length + (command ? 1 : 0) > 1) {
    throw new Failure("usage", "try one probe at a time: one of --http, --https, --tcp, --grpc and -- COMMAND");
  }
  if (flags.header.length > 0 && kind !== "http" && kind !== "https") {
    throw new Failure("usage", "--header goes with --http or --https");
  }
  if (command?.length === 0) throw new Failure("usage", "-- must be followed by a command: -- cat /tmp/ready");
  if (command) return () => ({ exec: { command } });
  if (!kind) return undefined;

  const text = flags[kind] ?? "";
  const [, port = "", path = ""] = /^:?([^/]*)(.*)$/s.exec(text) ?? [];
  if (kind === "tcp") return (container) => ({ tcpSocket: { port: portIn(container, kind, text) } });
  if (kind === "grpc")
    return (container) => ({ grpc: { port: portIn(container, kind, port), service: path.slice(1) } });
  if (port.endsWith(":"))
    throw new Failure("usage", `--${kind} takes a port and a path, not a URL: --${kind} 8080/healthz`);
  const httpHeaders = flags.header.map(parseHeader);
  return (container) => {
    const usual = container.ports?.find(({ protocol = "TCP" }) => protocol === "TCP")?.containerPort;
    const number = port === "" ? (usual ?? (kind === "http" ? 80 : 443)) : portIn(container, kind, port);
    return { httpGet: { scheme: kind.toUpperCase(), port: number, path: path || "/", httpHeaders } };
  };
}

/** Probes count time in whole seconds. */
export function parseTimeout(text: string): number {
  return Math.ceil(durationFlag("timeout", text, SECOND) / SECOND);
}

function portIn(container: Container, flag: string, text: string): number {
  const port = resolvePort([container], text);
  if (port !== undefined && port >= 1 && port <= 65535) return port;
  const names = (container.ports ?? []).flatMap(({ name }) => name ?? []);
  const named = names.length > 0 ? ` or one of the names ${names.join(", ")}` : "";
  throw new Failure("usage", `--${flag} needs a port from 1 to 65535${named}, not "${text}"`);
}

function parseHeader(text: string): { name: string; value: string } {
  const [, name, value = ""] = HEADER.exec(text) ?? [];
  if (!name) throw new Failure("usage", "--header takes one line of the form 'Name: value'");
  return { name, value };
}
