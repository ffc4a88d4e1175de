import type { Clock } from "../lib/clock";
import { type Container, resolvePort } from "../model/pod";
import type { ProbeOutcome } from "../model/probe";
import type { ContainerReader, ContainerStreams } from "../model/runtime";

export interface HandlerDeps {
  runtime: ContainerReader & ContainerStreams;
  clock: Clock;
}

export interface ProbeResult extends Pick<ProbeOutcome, "result" | "output"> {
  /** `suspect` marks a success that the user should be warned about. */
  suspect?: boolean;
  /** The body of a failed HTTP reply. It may hold anything, so it stays out of events and status. */
  body?: string;
  /** `code` names the cause, if it is one that `podwright probe` has advice for. */
  code?: NoResponseCode | "no-such-command";
}

export type NoResponseCode = "connection-refused" | "not-tls";

/** The container was asked and did not answer as it should. Any other error means that it could not be asked. */
export class NoResponse extends Error {
  readonly code?: NoResponseCode;

  constructor(message: string, options?: ErrorOptions & { code?: NoResponseCode }) {
    super(message, options);
    this.code = options?.code;
  }
}

/** Servers tell probes from real traffic by these, so they are the kubelet's. */
export const PROBE_USER_AGENT = "kube-probe/1.34";
export const HOOK_USER_AGENT = "kube-lifecycle/1.34";

/** The most of a command's output or a reply's body that is read. */
export const MAX_OUTPUT_BYTES = 10 * 1024;
/** Events and status keep at most this much of the output. */
export const MAX_KEPT_CHARACTERS = 1024;

export function portOf(container: Container, port: number | string): number {
  const number = resolvePort([container], port);
  if (number === undefined) throw new Error(`container ${container.name} has no port named "${port}"`);
  if (!Number.isInteger(number) || number < 1 || number > 65535) throw new Error(`invalid port number: ${number}`);
  return number;
}
