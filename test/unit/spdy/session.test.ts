import { expect, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { encodeFrame, type Frame, FrameParser } from "../../../core/spdy/frames";
import { HeaderEncoder } from "../../../core/spdy/headers";
import {
  FRAME_TIMEOUT_MS,
  IDLE_TIMEOUT_MS,
  MAX_STREAMS,
  MAX_UNSENT_CONTROL_FRAMES,
  ProtocolError,
  STALL_TIMEOUT_MS,
  STREAM_BUFFER_BYTES,
  TICK_MS,
} from "../../../core/spdy/limits";
import { type SessionOptions, SpdySession } from "../../../core/spdy/session";
import type { SpdyStream } from "../../../core/spdy/stream";
import { FakeClock, settle } from "../../support/fake-clock";
import { closed, exchange, readAll, socketPair } from "../../support/sockets";

const NO_HEADERS = new Map<string, string>();

function serve(options: Partial<SessionOptions> = {}) {
  const clock = new FakeClock();
  const [peer, socket] = socketPair();
  const streams: SpdyStream[] = [];
  const onStream = (stream: SpdyStream) => {
    streams.push(stream);
    stream.accept();
  };
  const server = new SpdySession(socket, { role: "server", clock, onStream, ...options });
  return { clock, peer, socket, server, streams };
}

function connected(options: Partial<SessionOptions> = {}) {
  const served = serve(options);
  const client = new SpdySession(served.peer, { role: "client", clock: served.clock });
  const open = async () => {
    const near = client.open(NO_HEADERS);
    await near.reply;
    return [near, served.streams.at(-1) as SpdyStream] as const;
  };
  return { ...served, client, open };
}

function opener() {
  const encoder = new HeaderEncoder();
  return (streamId: number, fin = false) =>
    encodeFrame({ type: "syn-stream", streamId, fin, block: encoder.encode(NO_HEADERS) });
}

test("streams keep their own bytes, and answer after the other side's end", async () => {
  const { client } = connected({ onStream: async (stream) => stream.end(await readAll(stream)) });
  const requests = Array.from({ length: 20 }, (_, index) => randomBytes(index * 20_000));
  const replies = await Promise.all(requests.map((request) => exchange(client.open(NO_HEADERS), request)));
  expect(replies).toEqual(requests.map((request) => request.toString("latin1")));
});

test("a writer waits for a reader, however long, and loses nothing", async () => {
  const stalled: SpdyStream[] = [];
  const { open, clock, server } = connected({ onStalled: (stream) => stalled.push(stream) });
  const [near, far] = await open();
  const payload = randomBytes(100 * STREAM_BUFFER_BYTES);
  near.end(payload);
  await clock.advance(STALL_TIMEOUT_MS - 1);
  expect(stalled).toEqual([]);
  await clock.advance(2 * FRAME_TIMEOUT_MS);
  expect(stalled[0]).toBe(far);
  expect(far.readableLength).toBeLessThanOrEqual(2 * STREAM_BUFFER_BYTES);
  expect(near.writableFinished).toBe(false);
  expect(server.ended.aborted).toBe(false);
  expect((await readAll(far)).equals(payload)).toBe(true);
});

test("resetting a full stream frees the others", async () => {
  const { open } = connected();
  const [stuck, unread] = await open();
  const [near, far] = await open();
  stuck.write(Buffer.alloc(100 * STREAM_BUFFER_BYTES));
  await settle();
  unread.destroy();
  await closed(stuck);
  expect(stuck.errored).toMatchObject({ code: "ECONNRESET" });
  near.end("ping");
  expect(String(await readAll(far))).toBe("ping");
});

test("a lost socket fails open streams, while finished ones can still be read", async () => {
  const { open, socket, clock } = connected();
  const [unfinished] = await open();
  const [near, far] = await open();
  near.end();
  far.end("last words");
  await settle();
  socket.destroy();
  await closed(unfinished);
  expect(unfinished.errored).toMatchObject({ code: "ECONNRESET" });
  expect(String(await readAll(near))).toBe("last words");
  expect(clock.pendingTimers).toBe(0);
});

test("streams beyond the limit are refused until one ends", async () => {
  const { client, open } = connected();
  const streams = Array.from({ length: MAX_STREAMS }, () => client.open(NO_HEADERS));
  await Promise.all(streams.map(({ reply }) => reply));
  expect(await open().catch((error) => error.code)).toBe("ECONNRESET");
  streams[0]?.destroy();
  expect((await open())[1].destroyed).toBe(false);
});

test("the peer's pings are echoed, also from the bytes that came with the upgrade", async () => {
  const { peer } = serve({ head: encodeFrame({ type: "ping", id: 1 }) });
  peer.write(Buffer.concat([2, 3].map((id) => encodeFrame({ type: "ping", id }))));
  await settle();
  expect([...new FrameParser().parse(peer.read(peer.readableLength))]).toEqual(
    [1, 3].map((id): Frame => ({ type: "ping", id })),
  );
});

test.each<[string, (open: ReturnType<typeof opener>) => Buffer[]]>([
  ["may not open stream 2", (open) => [open(2)]],
  ["may not open stream 3 after stream 3", (open) => [open(3), open(3)]],
  [
    "data after its end",
    (open) => [open(1, true), encodeFrame({ type: "data", streamId: 1, fin: false, data: Buffer.of(1) })],
  ],
  ["dictionary", () => [encodeFrame({ type: "syn-stream", streamId: 1, fin: false, block: Buffer.from("nonsense") })]],
])("a peer is dropped for: %s", async (message, frames) => {
  const { peer, server, clock } = serve();
  peer.write(Buffer.concat(frames(opener())));
  await closed(peer);
  expect(server.ended.reason).toBeInstanceOf(ProtocolError);
  expect(server.ended.reason.message).toContain(message);
  expect(clock.pendingTimers).toBe(0);
});

test("a peer that asks without ever reading is dropped", async () => {
  const { peer, server } = serve({ onStream: undefined });
  const open = opener();
  peer.write(Buffer.concat(Array.from({ length: 3 * MAX_UNSENT_CONTROL_FRAMES }, (_, index) => open(2 * index + 1))));
  await closed(peer);
  expect(server.ended.reason.message).toContain("replies unread");
});

test("half a frame times out", async () => {
  const { peer, server, clock } = serve();
  peer.write(encodeFrame({ type: "ping", id: 1 }).subarray(0, 9));
  await clock.advance(FRAME_TIMEOUT_MS - TICK_MS);
  expect(server.ended.aborted).toBe(false);
  await clock.advance(TICK_MS);
  expect(server.ended.reason.message).toBe("a frame stayed incomplete for 30s");
});

test("a silent peer times out, but a client with nothing to say does not", async () => {
  const [silent, quiet] = [serve(), connected()];
  await Promise.all([silent, quiet].map(({ clock }) => clock.advance(IDLE_TIMEOUT_MS + TICK_MS)));
  expect(silent.server.ended.reason.message).toContain("silent for 4h");
  expect(quiet.server.ended.aborted).toBe(false);
});
