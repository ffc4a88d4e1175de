// The vocabulary that Kubernetes puts on top of SPDY for commands and forwarded ports.

export const UPGRADE = "SPDY/3.1";
export const PROTOCOL_HEADER = "X-Stream-Protocol-Version";
export const PORT_FORWARD_PROTOCOL = "portforward.k8s.io";
/** Version 3 added resizing, and version 4 the exit code. */
export const COMMAND_PROTOCOLS = {
  "v4.channel.k8s.io": 4,
  "v3.channel.k8s.io": 3,
  "v2.channel.k8s.io": 2,
  "channel.k8s.io": 1,
} as const;
export type CommandProtocol = keyof typeof COMMAND_PROTOCOLS;

export const STREAM_TYPE = "streamtype";
export type Channel = "error" | "stdin" | "stdout" | "stderr" | "resize";

/** Which of a process's streams a client asks for. */
export interface Channels {
  stdin: boolean;
  stdout: boolean;
  stderr: boolean;
  tty: boolean;
}

/** Returns the requested channels, in the order in which clients open them. */
export function channelsOf({ stdin, stdout, stderr, tty }: Channels, protocol: CommandProtocol): Channel[] {
  const resize = tty && COMMAND_PROTOCOLS[protocol] >= 3;
  const wanted: Record<Channel, boolean> = { error: true, stdin, stdout, stderr: stderr && !tty, resize };
  return (Object.keys(wanted) as Channel[]).filter((channel) => wanted[channel]);
}

export type CommandResult = { exitCode: number } | { error: string };

interface Status {
  status?: string;
  message?: string;
  reason?: string;
  details?: { causes?: { reason?: string; message?: string }[] };
}

/**
 * Encodes the outcome that ends a command's error stream: a Status object or, before version 4, the text of a failure.
 */
export function encodeResult(outcome: CommandResult, protocol: CommandProtocol): string {
  const status = statusOf(outcome);
  return COMMAND_PROTOCOLS[protocol] >= 4 ? JSON.stringify({ metadata: {}, ...status }) : (status.message ?? "");
}

function statusOf(outcome: CommandResult): Status {
  if ("error" in outcome) return { status: "Failure", reason: "InternalError", message: outcome.error };
  if (outcome.exitCode === 0) return { status: "Success" };
  return {
    status: "Failure",
    reason: "NonZeroExitCode",
    message: `command terminated with non-zero exit code ${outcome.exitCode}`,
    details: { causes: [{ reason: "ExitCode", message: String(outcome.exitCode) }] },
  };
}

export function decodeResult(text: string): CommandResult {
  try {
    const { status, message, details }: Status = JSON.parse(text);
    if (status === "Success") return { exitCode: 0 };
    const exitCode = Number(details?.causes?.find(({ reason }) => reason === "ExitCode")?.message);
    return Number.isInteger(exitCode) ? { exitCode } : { error: message ?? text };
  } catch {
    return { error: "the other side did not say how the command ended" };
  }
}
