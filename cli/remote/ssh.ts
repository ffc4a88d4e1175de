import { SECOND, systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { printable, truncate } from "../../core/lib/text";
import { VERSION } from "../../core/lib/version";
import { complain, say } from "../output";
import { type Address, loginCommand } from "./address";
import { GREETING } from "./protocol";

/**
 * As scp does, this turns off what a Host may have for interactive logins. The last two end the wait for a server that
 * has gone silent.
 */
const SSH_OPTIONS = [
  "RemoteCommand=none",
  "ClearAllForwardings=yes",
  "ControlMaster=no",
  "ConnectTimeout=30",
  "ServerAliveInterval=15",
].map((option) => `-o${option}`);

/** A terminal sends Ctrl-C to ssh too, which must stay to pass it on. ssh leaves a signal ignored that it finds so. */
const IGNORING_INTERRUPTS = ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh"];

const NOT_INSTALLED = 127;
const SSH_FAILED = 255;
/** What ssh has said is shown after this long with no greeting, because it may be waiting for the user. */
const PATIENCE_MS = 3 * SECOND;
const CLOSE_TIMEOUT_MS = SECOND;
const LONGEST_TEXT = 2 ** 16;
const LONGEST_QUOTE = 60;

/** SshSession is podwright's `__remote` on a server, which has answered with this version. */
export interface SshSession {
  input: AsyncIterable<Uint8Array>;
  write(bytes: Uint8Array): void;
  /** `close` ends ssh, and returns its exit code and what it or the server has written to stderr. */
  close(): Promise<{ code: number; said: string }>;
}

/** This is the only text that the login shell sees. It means the same to sh, fish and csh, and holds no argument. */
function serverCommand(sudo: boolean): string {
  const find = `PATH=$PATH:/usr/local/bin:/usr/sbin:/sbin; p=$(command -v podwright) || exit ${NOT_INSTALLED}`;
  return `sh -c '${find}; exec ${sudo ? "sudo -n " : ""}"$p" __remote'`;
}

export async function startSsh(address: Address, sudo: boolean, interrupted: AbortSignal): Promise<SshSession> {
  const program = Bun.which("ssh");
  if (!program)
    throw new Failure(
      "failed",
      "--host needs ssh, which is not on the PATH. Install OpenSSH's client (openssh-client).",
    );
  const { user, host, port } = address;
  const ssh = [program, ...SSH_OPTIONS, ...(user ? ["-l", user] : []), ...(port ? ["-p", port] : [])];
  // Through a ControlMaster, ssh ends on Ctrl-C even if that is ignored. It asks nothing then, so it needs no terminal.
  const isShared = (await Bun.spawn([...ssh, "-O", "check", "--", host], { stderr: "ignore" }).exited) === 0;
  const child = Bun.spawn([...IGNORING_INTERRUPTS, ...ssh, "-T", "--", host, serverCommand(sudo)], {
    stdio: ["pipe", "pipe", "pipe"],
    detached: isShared,
  });
  const stderr = holdBack(child.stderr);
  const close = async (): Promise<{ code: number; said: string }> => {
    void attempt(() => child.stdin.end());
    const late = Promise.withResolvers<void>();
    using _ = { [Symbol.dispose]: systemClock.after(CLOSE_TIMEOUT_MS, late.resolve) };
    await Promise.race([Promise.all([child.exited, stderr.ended]), late.promise]);
    child.kill();
    return { code: await child.exited, said: stderr.take() };
  };

  const chunks = child.stdout[Symbol.asyncIterator]();
  const giveUp = Promise.withResolvers<never>();
  const onInterrupt = (): void => giveUp.reject(new Failure("failed", `interrupted. Nothing was sent to ${host}.`));
  interrupted.addEventListener("abort", onInterrupt);
  if (interrupted.aborted) onInterrupt();
  const cancel = systemClock.after(PATIENCE_MS, () => stderr.show(true));
  try {
    const { banner, version } = await Promise.race([readGreeting(chunks), giveUp.promise]);
    if (version === undefined) throw startFailure(address, sudo, await close(), banner);
    if (version !== VERSION) throw otherVersion(host, `podwright ${printable(version)}`);
    stderr.show(false);
    if (banner) complain("note", bannerNote(host, banner));
  } catch (error) {
    child.kill();
    throw error;
  } finally {
    cancel();
    interrupted.removeEventListener("abort", onInterrupt);
  }
  const write = (bytes: Uint8Array): void =>
    void attempt(() => Promise.all([child.stdin.write(bytes), child.stdin.flush()]));
  return { input: { [Symbol.asyncIterator]: () => chunks }, write, close };
}

/** A write fails only if ssh has ended, which the end of its output reports. */
async function attempt(write: () => unknown): Promise<void> {
  try {
    await write();
  } catch {}
}

/** holdBack keeps what ssh writes to stderr, so that it can be part of one message if ssh fails. */
function holdBack(stream: ReadableStream<Uint8Array>): {
  ended: Promise<void>;
  take(): string;
  /** `show` prints what is held, and with `goOn` all that follows. */
  show(goOn: boolean): void;
} {
  let held = "";
  let isShown = false;
  const take = (): string => {
    const text = held.replaceAll("\r", "").trim();
    held = "";
    return text;
  };
  const show = (goOn: boolean): void => {
    isShown = goOn;
    const text = take();
    if (text) say(text);
  };
  const read = async (): Promise<void> => {
    for await (const chunk of stream) {
      held = (held + Buffer.from(chunk).toString()).slice(-LONGEST_TEXT);
      if (isShown) show(true);
    }
  };
  return { ended: read(), take, show };
}

/** The server sends nothing after its greeting until it is asked, so no byte of the link is read here. */
async function readGreeting(chunks: AsyncIterator<Uint8Array>): Promise<{ banner: string; version?: string }> {
  let text = "";
  for (let next = await chunks.next(); !next.done; next = await chunks.next()) {
    text = (text + Buffer.from(next.value).toString()).slice(-LONGEST_TEXT);
    const match = new RegExp(`\\n${GREETING} (\\S+)\\n`).exec(text);
    if (match) return { banner: text.slice(0, match.index).trim(), version: match[1] };
  }
  return { banner: text.trim() };
}

function bannerNote(host: string, banner: string): string {
  const quote = printable(truncate(banner.split("\n")[0] ?? "", LONGEST_QUOTE));
  return `the login shell on ${host} prints "${quote}", which is ignored. To end this note, print it only in interactive shells.`;
}

function otherVersion(host: string, theirs: string): Failure {
  return new Failure("failed", `${host} has ${theirs}, and this is ${VERSION}. Install one version on both machines.`);
}

function startFailure(
  address: Address,
  sudo: boolean,
  { code, said }: { code: number; said: string },
  banner: string,
): Failure {
  const { host } = address;
  const cause = said || banner ? `: ${said || banner}\n` : ". ";
  if (code === SSH_FAILED)
    return new Failure(
      "no-engine",
      `ssh cannot log in to ${host}${cause}Check that this works: ${loginCommand(address)}`,
    );
  if (said.includes('unknown command "__remote"')) return otherVersion(host, "an older podwright, without --host");
  if (sudo && /\bsudo/.test(said)) {
    const wayOut = "Log in as root, or let this user run podwright through sudo with no password (NOPASSWD).";
    return new Failure("failed", `sudo did not run podwright on ${host}${cause}${wayOut}`);
  }
  if (code === NOT_INSTALLED)
    return new Failure(
      "failed",
      `${host} has no podwright. Install version ${VERSION} there, as /usr/local/bin/podwright.`,
    );
  const wayOut = `Check that this works: ${loginCommand(address)} podwright --version`;
  return new Failure("failed", `podwright did not start on ${host} (exit code ${code})${cause}${wayOut}`);
}
