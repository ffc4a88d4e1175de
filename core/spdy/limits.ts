import { MINUTE, SECOND } from "../lib/clock";

/** The payload of a control frame. Data frames need no limit: they are passed on in pieces, never collected. */
export const MAX_CONTROL_FRAME_BYTES = 16 * 1024;
/** A header block after inflation. Kubernetes sends under 100 bytes. */
export const MAX_HEADER_BLOCK_BYTES = 16 * 1024;
export const MAX_HEADERS = 64;
/** Open at once on one socket. A forwarded connection takes two. */
export const MAX_STREAMS = 1024;
/** Unread input of one stream, beyond which the whole socket is no longer read. */
export const STREAM_BUFFER_BYTES = 64 * 1024;
/** Replies that wait for a peer which does not read. */
export const MAX_UNSENT_CONTROL_FRAMES = 4 * MAX_STREAMS;

/** Time-outs are checked, and pings sent, this often. */
export const TICK_MS = 5 * SECOND;
/** Silence in the middle of a frame. */
export const FRAME_TIMEOUT_MS = 30 * SECOND;
/** Silence between frames: the kubelet's default. Pings count as traffic. */
export const IDLE_TIMEOUT_MS = 4 * 60 * MINUTE;
/** A full stream counts as stalled after this long. */
export const STALL_TIMEOUT_MS = 15 * SECOND;

/** The peer broke the protocol or a limit. It costs the peer its socket, and nobody else anything. */
export class ProtocolError extends Error {}
