import { type Clock, SECOND, withDeadline } from "../lib/clock";
import { codeOf, Failure } from "../lib/errors";
import { keyPairOf } from "../lib/pem";
import { killGroup } from "../lib/process-group";
import { bearerToken, type Credential, type Credentials } from "./credentials";

export interface ExecPlugin {
  /** Its field in the kubeconfig, for messages. */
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

const TIMEOUT_MS = 30 * SECOND;
/** However many requests are waiting, a plugin that fails or is refused runs no more often than this. */
const PAUSE_MS = SECOND;
const MAX_OUTPUT_BYTES = 1024 * 1024;

/** Runs the plugin when a request needs it, and keeps its answer until that expires or is refused. */
export function execCredentials(plugin: ExecPlugin, clock: Clock): Credentials {
  let last: { answer: Promise<Credential>; goodUntil: number; issued?: Credential; earliest?: number } | undefined;
  const ask = (): NonNullable<typeof last> => {
    const issuing = runPlugin(plugin, clock).then(({ credential, expiresAt }) => {
      attempt.issued = credential;
      attempt.earliest = clock.now() + PAUSE_MS;
      attempt.goodUntil = Math.max(expiresAt, attempt.earliest);
      return credential;
    });
    const attempt: NonNullable<typeof last> = { answer: issuing, goodUntil: Number.POSITIVE_INFINITY };
    issuing.catch(() => {
      attempt.goodUntil = clock.now() + PAUSE_MS;
    });
    return attempt;
  };
  return {
    current() {
      if (!last || clock.now() >= last.goodUntil) last = ask();
      return last.answer;
    },
    refused(credential) {
      if (last?.issued === credential) last.goodUntil = last.earliest ?? 0;
    },
  };
}

async function runPlugin(plugin: ExecPlugin, clock: Clock): Promise<Issued> {
  try {
    const output = await withDeadline(clock, { what: "it", timeoutMs: TIMEOUT_MS }, (signal) =>
      outputOf(plugin, signal),
    );
    return readAnswer(plugin, output);
  } catch (error) {
    if (error instanceof Failure) throw error;
    const reason = codeOf(error) ? `could not be started (${codeOf(error)})` : `took over ${TIMEOUT_MS / SECOND}s`;
    throw new Failure("usage", `${plugin.name} ${reason}`);
  }
}

async function outputOf({ name, apiVersion, command, env, cluster }: ExecPlugin, signal: AbortSignal): Promise<string> {
  const info = JSON.stringify({ apiVersion, kind: "ExecCredential", spec: { interactive: false, cluster } });
  // Its stderr is dropped, since that may show a credential. It has a process group, to be ended with its children.
  const child = Bun.spawn(command, {
    stdio: ["ignore", "pipe", "ignore"],
    env: { ...process.env, ...env, KUBERNETES_EXEC_INFO: info },
    detached: true,
  });
  const kill = (): void => killGroup(child.pid);
  signal.addEventListener("abort", kill);
  let output = Buffer.alloc(0);
  for await (const chunk of child.stdout) {
    output = Buffer.concat([output, chunk]);
    if (output.length <= MAX_OUTPUT_BYTES) continue;
    kill();
    throw new Failure("usage", `${name} printed more than 1 MiB`);
  }
  const code = await child.exited;
  if (code !== 0) throw new Failure("usage", `${name} ended with exit code ${code}. Run it by hand to see why.`);
  return output.toString();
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
