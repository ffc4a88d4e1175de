import { type Clock, SECOND, steadyNow } from "../lib/clock";
import { codeOf, Failure } from "../lib/errors";
import { keyPairOf } from "../lib/pem";
import { runProgram } from "../lib/run-program";
import { bearerToken, type Credential, type Credentials } from "./credentials";

export interface ExecPlugin {
  /** The name is the plugin's field in the kubeconfig, for messages. */
  name: string;
  apiVersion: string;
  command: string[];
  env: Record<string, string>;
  cluster?: object;
}

interface Issued {
  credential: Credential;
  expiresAt: number;
}

interface Attempt {
  answer: Promise<Credential>;
  issued?: Issued;
  /** This time is by `steadyNow`, whereas a credential expires by the wall clock. */
  pausedUntil: number;
}

const TIMEOUT_MS = 30 * SECOND;
/** However many requests are waiting, a plugin that fails or is refused runs no more often than this. */
const PAUSE_MS = SECOND;
const MAX_OUTPUT_BYTES = 1024 * 1024;

/** Runs the plugin when a request needs it, and keeps its answer until that expires or is refused. */
export function execCredentials(plugin: ExecPlugin, clock: Clock): Credentials {
  let last: Attempt | undefined;
  const ask = (): Attempt => {
    const answer = runPlugin(plugin, clock)
      .then((issued) => {
        attempt.issued = issued;
        return issued.credential;
      })
      .finally(() => {
        attempt.pausedUntil = steadyNow(clock) + PAUSE_MS;
      });
    const attempt: Attempt = { answer, pausedUntil: Number.POSITIVE_INFINITY };
    return attempt;
  };
  const stands = ({ issued, pausedUntil }: Attempt): boolean =>
    steadyNow(clock) < pausedUntil || (issued !== undefined && clock.now() < issued.expiresAt);
  return {
    current() {
      if (!last || !stands(last)) last = ask();
      return last.answer;
    },
    refused(credential) {
      if (last?.issued?.credential === credential) last.issued = undefined;
    },
  };
}

async function runPlugin(plugin: ExecPlugin, clock: Clock): Promise<Issued> {
  try {
    return readAnswer(plugin, await outputOf(plugin, clock));
  } catch (error) {
    if (error instanceof Failure) throw error;
    const reason = codeOf(error) ? `could not be started (${codeOf(error)})` : `took over ${TIMEOUT_MS / SECOND}s`;
    throw new Failure("usage", `${plugin.name} ${reason}`);
  }
}

async function outputOf({ name, apiVersion, command, env, cluster }: ExecPlugin, clock: Clock): Promise<string> {
  const info = JSON.stringify({ apiVersion, kind: "ExecCredential", spec: { interactive: false, cluster } });
  const deadline = { what: "it", timeoutMs: TIMEOUT_MS };
  // Its stderr is dropped, since that may show a credential.
  const { exitCode, stdout, overflowed } = await runProgram(clock, deadline, {
    command,
    env: { ...process.env, ...env, KUBERNETES_EXEC_INFO: info },
    maxOutputBytes: MAX_OUTPUT_BYTES,
    onOverflow: "kill",
  });
  if (overflowed) throw new Failure("usage", `${name} printed more than 1 MiB`);
  if (exitCode !== 0)
    throw new Failure("usage", `${name} ended with exit code ${exitCode}. Run it by hand to see why.`);
  return stdout;
}

function readAnswer({ name, apiVersion }: ExecPlugin, output: string): Issued {
  let answer: { apiVersion?: unknown; kind?: unknown; status?: Record<string, unknown> } | null;
  try {
    answer = JSON.parse(output);
  } catch {
    throw new Failure("usage", `${name} did not print JSON`);
  }
  if (answer?.kind !== "ExecCredential" || answer.apiVersion !== apiVersion) {
    throw new Failure("usage", `${name} did not print an ExecCredential of ${apiVersion}`);
  }
  const { status } = answer;
  const [token, certificate, key, expiry] = [
    "token",
    "clientCertificateData",
    "clientKeyData",
    "expirationTimestamp",
  ].map((field) => {
    const text = status?.[field];
    return typeof text === "string" && text !== "" ? { name: `${name}: status.${field}`, text } : undefined;
  });
  if (Boolean(certificate) !== Boolean(key) || !(token || certificate)) {
    throw new Failure("usage", `${name} must give status.token, or status.clientCertificateData and clientKeyData`);
  }
  const expiresAt = expiry ? Date.parse(expiry.text) : Number.POSITIVE_INFINITY;
  if (Number.isNaN(expiresAt)) throw new Failure("usage", `${expiry?.name} is not an RFC 3339 time`);
  return {
    credential: { token: token && bearerToken(token), keyPair: certificate && key && keyPairOf(certificate, key) },
    expiresAt,
  };
}
