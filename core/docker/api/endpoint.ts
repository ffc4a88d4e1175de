import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { codeOf, Failure, messageOf } from "../../lib/errors";
import { printable } from "../../lib/text";

export interface TlsFiles {
  ca: Buffer;
  cert?: Buffer;
  key?: Buffer;
}

export type EngineEndpoint =
  | { kind: "unix"; url: string; path: string }
  | { kind: "tcp"; url: string; hostname: string; port: number; tls?: TlsFiles };

const FORMS = "set --docker-host or DOCKER_HOST to unix:///path/to/docker.sock or tcp://host:port";

/** The engine that `host` names, or with none the first usual socket that exists. */
export function findEndpoint(host: string | undefined, env: NodeJS.ProcessEnv): EngineEndpoint {
  if (!host || host === "unix://") return usualSocket(env);
  if (host.startsWith("unix://")) return unixSocket(host.slice("unix://".length));
  if (host.startsWith("ssh://")) {
    const tunnel = "ssh -N -L /tmp/docker.sock:/var/run/docker.sock HOST";
    throw new Failure(
      "no-engine",
      `ssh:// engines are not supported: run podwright on that machine, or forward its socket (${tunnel}) and use unix:///tmp/docker.sock`,
    );
  }
  const url = URL.parse(host.includes("://") ? host : `tcp://${host}`);
  if (url?.protocol !== "tcp:" || url.hostname === "" || url.username !== "" || url.pathname.length > 1) {
    throw new Failure("no-engine", `"${printable(host)}" is not an engine's address: ${FORMS}`);
  }
  const tls = env.DOCKER_TLS_VERIFY ? readTlsFiles(env) : undefined;
  const port = Number(url.port || (tls ? 2376 : 2375));
  return { kind: "tcp", url: `tcp://${url.hostname}:${port}`, hostname: url.hostname, port, tls };
}

/** What to tell the user when a connection to the engine fails. */
export function unreachable({ kind, url }: EngineEndpoint, error: unknown): Failure {
  const code = codeOf(error) ?? "";
  let advice = messageOf(error);
  const denied = code === "EACCES" || code === "EPERM";
  if (denied) {
    advice = `permission denied. Run podwright as root, or join the docker group (sudo usermod -aG docker "$USER") and log in again`;
  } else if (code === "ENOENT" || code === "ECONNREFUSED") {
    advice = `nothing listens there. Start the engine (sudo systemctl start docker), or name another with --docker-host`;
  } else if (code === "ECONNRESET" || code === "EPIPE") {
    advice = "it closed the connection";
  } else if (kind === "tcp" && /CERT|SSL|TLS|SIGNATURE/.test(code)) {
    advice += ". Check the files in DOCKER_CERT_PATH";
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

function readTlsFiles(env: NodeJS.ProcessEnv): TlsFiles {
  const folder = env.DOCKER_CERT_PATH || join(env.HOME ?? homedir(), ".docker");
  const read = (name: string): Buffer => readFileSync(join(folder, name));
  try {
    const ca = read("ca.pem");
    return existsSync(join(folder, "cert.pem")) ? { ca, cert: read("cert.pem"), key: read("key.pem") } : { ca };
  } catch (error) {
    throw new Failure(
      "no-engine",
      `DOCKER_TLS_VERIFY is set, but its files cannot be read (${printable(messageOf(error))}): set DOCKER_CERT_PATH to the folder with ca.pem, cert.pem and key.pem`,
    );
  }
}
