import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { codeOf, Failure, ifPresent, messageOf } from "../../lib/errors";
import { printable } from "../../lib/text";
import { DEFAULT_CONTEXT, type DockerContext, dockerConfigFolder, readContext } from "./context";

export interface TlsSettings {
  /** With `verify`, the engine's certificate is checked against `ca`, or else against the system's authorities. */
  verify: boolean;
  ca?: Buffer;
  cert?: Buffer;
  key?: Buffer;
}

export type EngineEndpoint =
  | { kind: "unix"; url: string; path: string }
  | { kind: "tcp"; url: string; hostname: string; port: number; tls?: TlsSettings };

/** Tells whether the address is on this machine. It may still be a tunnel to another. */
export function isNearby(endpoint: EngineEndpoint): boolean {
  return endpoint.kind === "unix" || /^(localhost$|127\.|\[::1\])/.test(endpoint.hostname);
}

const FORMS = "set --docker-host or DOCKER_HOST to unix:///path/to/docker.sock or tcp://host:port";

/** Returns the engine that `host` names, else the context's, else the first of the usual sockets that exists. */
export function findEndpoint(
  host: string | undefined,
  env: NodeJS.ProcessEnv,
  context = DEFAULT_CONTEXT,
): EngineEndpoint {
  if (!host && context !== DEFAULT_CONTEXT) {
    const named = readContext(context, env);
    return endpointAt(named.host, () => tlsOfContext(named));
  }
  return !host || host === "unix://" ? usualSocket(env) : endpointAt(host, () => tlsOfVariables(env));
}

function endpointAt(host: string, readTls: () => TlsSettings | undefined): EngineEndpoint {
  if (host.startsWith("unix://")) return unixSocket(host.slice("unix://".length));
  if (host.startsWith("ssh://")) {
    throw new Failure(
      "no-engine",
      [
        "ssh:// engines are not supported. To act on the node of that machine, use: podwright --host ssh://USER@SERVER COMMAND",
        "For a second node on its engine, forward its socket, and give this node a --node-name of its own.",
      ].join("\n"),
    );
  }
  const url = URL.parse(host.includes("://") ? host : `tcp://${host}`);
  if (url?.protocol !== "tcp:" || url.hostname === "" || url.username !== "" || url.pathname.length > 1) {
    throw new Failure("no-engine", `"${printable(host)}" is not an engine's address: ${FORMS}`);
  }
  const tls = readTls();
  const port = Number(url.port || (tls ? 2376 : 2375));
  return { kind: "tcp", url: `tcp://${url.hostname}:${port}`, hostname: url.hostname, port, tls };
}

/** Turns a connection's error into a `no-engine` Failure that tells the user what to do. */
export function unreachable({ kind, url }: EngineEndpoint, error: unknown): Failure {
  const code = codeOf(error) ?? "";
  let advice = messageOf(error);
  const denied = code === "EACCES" || code === "EPERM";
  if (denied) {
    advice = `permission denied. Run podwright as root, or join the docker group (sudo usermod -aG docker "$USER") and log in again`;
  } else if (code === "ENOENT" || code === "ECONNREFUSED") {
    advice = `nothing listens there. Start the engine (sudo systemctl start docker), or name another with --docker-host. For a node on a server, use --host ssh://SERVER`;
  } else if (code === "ECONNRESET" || code === "EPIPE") {
    advice = "it closed the connection";
  } else if (kind === "tcp" && /CERT|SSL|TLS|SIGNATURE/.test(code)) {
    advice += ". Check the files in DOCKER_CERT_PATH, or those of the context";
  }
  return new Failure("no-engine", `cannot reach the Docker engine at ${printable(url)}: ${advice}`, {
    cause: error,
    code: denied ? "engine-denied" : undefined,
  });
}

function unixSocket(path: string): EngineEndpoint {
  return { kind: "unix", url: `unix://${path}`, path };
}

function usualSocket(env: NodeJS.ProcessEnv): EngineEndpoint {
  const home = env.HOME ?? homedir();
  const userRun = env.XDG_RUNTIME_DIR ?? `/run/user/${process.getuid?.()}`;
  const path = [
    "/var/run/docker.sock",
    join(userRun, "docker.sock"),
    join(home, ".docker/run/docker.sock"),
    join(home, ".docker/desktop/docker.sock"),
    join(userRun, "podman/podman.sock"),
    "/run/podman/podman.sock",
  ].find((candidate) => existsSync(candidate));
  if (path) return unixSocket(path);
  throw new Failure(
    "no-engine",
    `found no Docker engine at /var/run/docker.sock or the other usual sockets: install and start one, or ${FORMS}`,
  );
}

/** As for `docker`, DOCKER_TLS encrypts without checking who answers. */
function tlsOfVariables(env: NodeJS.ProcessEnv): TlsSettings | undefined {
  if (!env.DOCKER_TLS_VERIFY && !env.DOCKER_TLS) return undefined;
  const files = readTlsFiles(env.DOCKER_CERT_PATH || dockerConfigFolder(env));
  const verify = Boolean(env.DOCKER_TLS_VERIFY);
  if (files.ca || !verify) return { ...files, verify };
  throw new Failure(
    "no-engine",
    "DOCKER_TLS_VERIFY is set, but there is no ca.pem: set DOCKER_CERT_PATH to the folder with ca.pem, cert.pem and key.pem",
  );
}

function tlsOfContext({ tlsFolder, skipVerify }: DockerContext): TlsSettings | undefined {
  const files = readTlsFiles(tlsFolder);
  return skipVerify || files.ca || files.cert ? { ...files, verify: !skipVerify } : undefined;
}

function readTlsFiles(folder: string): Omit<TlsSettings, "verify"> {
  const read = (name: string): Buffer => readFileSync(join(folder, name));
  try {
    const [ca, cert] = ["ca.pem", "cert.pem"].map((name) => ifPresent(() => read(name)));
    return { ca, cert, key: cert && read("key.pem") };
  } catch (error) {
    throw new Failure("no-engine", `the engine's TLS files cannot be read: ${printable(messageOf(error))}`);
  }
}
