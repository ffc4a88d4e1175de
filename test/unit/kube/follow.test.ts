import { expect, test } from "bun:test";
import { PassThrough } from "node:stream";
import { follow, type Watchable } from "../../../core/kube/follow";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { Failure, messageOf } from "../../../core/lib/errors";
import { type ApiCall, ApiError } from "../../../core/model/cluster";
import { FakeClock } from "../../support/fake-clock";

const item = (name: string, resourceVersion = "1") => ({ metadata: { name, resourceVersion } });
const page = (resourceVersion: string, names: string[], next?: string) => ({
  apiVersion: "v1",
  kind: "PodList",
  metadata: { resourceVersion, continue: next },
  items: names.map((name) => item(name)),
});

/** The server answers lists with `pages` in turn, and repeats the last. */
async function following(...pages: unknown[]) {
  const clock = new FakeClock();
  const stop = new AbortController();
  const heard: string[] = [];
  const server = {
    lists: [] as ApiCall[],
    watches: [] as { query: ApiCall["query"]; body: PassThrough }[],
    reconnects: 0,
    onWatch(_body: PassThrough) {},
  };
  const api: Watchable = {
    async request<T>(call: ApiCall) {
      server.lists.push(call);
      const answer = pages.length > 1 ? pages.shift() : pages[0];
      if (answer instanceof Error) throw answer;
      return answer as T;
    },
    async stream({ query }) {
      const body = new PassThrough();
      server.onWatch(body);
      server.watches.push({ query, body });
      return body;
    },
    reconnect: () => void server.reconnects++,
  };
  const done = follow<ReturnType<typeof item> & { kind?: string }>(
    api,
    {
      path: "/api/v1/pods",
      fieldSelector: "spec.nodeName=edge",
      signal: stop.signal,
      onList: (items) => heard.push(`list ${items.map(({ kind, metadata }) => `${kind}/${metadata.name}`)}`),
      onEvent: (type, { metadata }) => heard.push(`${type} ${metadata.name}`),
      onError: (error) => heard.push(`error ${messageOf(error)}`),
    },
    clock,
  );
  await clock.advance();
  const body = () => server.watches.at(-1)?.body ?? expect.unreachable();
  const send = (type: string, object: object) => body().write(`${JSON.stringify({ type, object })}\n`);
  const versions = () => server.watches.map(({ query }) => query?.resourceVersion);
  return { clock, stop, done, heard, server, body, send, versions };
}

test("lists every page, watches from there, and resumes after the last event or bookmark", async () => {
  const { clock, heard, server, body, send, versions } = await following(page("5", ["a"], "more"), page("5", ["b"]));
  expect(server.lists[1]?.query).toMatchObject({ continue: "more", fieldSelector: "spec.nodeName=edge" });
  expect(server.watches[0]?.query).toMatchObject({ allowWatchBookmarks: "true", fieldSelector: "spec.nodeName=edge" });
  for (const byte of Buffer.from(`${JSON.stringify({ type: "ADDED", object: item("é", "6") })}\n`)) {
    body().write(Buffer.of(byte));
    await clock.advance();
  }
  body().end('{"type":"DELETED","obj');
  await clock.advance(SECOND);
  send("BOOKMARK", item("", "9"));
  await clock.advance();
  body().destroy(new Error("reset"));
  await clock.advance(SECOND);
  expect(heard).toEqual(["list Pod/a,Pod/b", "ADDED é"]);
  expect(versions()).toEqual(["5", "6", "9"]);
});

test("lists again after a 410, quietly, and after any other error, which it reports", async () => {
  const { clock, heard, server, body, send, versions } = await following(
    ...["1", "2", "3", "4", "5"].map((n) => page(n, [n])),
  );
  send("ERROR", { code: 410, message: "too old" });
  await clock.advance(3 * SECOND);
  send("ERROR", { code: 500, message: "etcd" });
  await clock.advance(3 * SECOND);
  body().write("s3cr3t\n");
  server.onWatch = () => {
    server.onWatch = () => {};
    throw new ApiError(410, "gone");
  };
  await clock.advance(6 * SECOND);
  expect(heard).toEqual([
    ...["list Pod/1", "list Pod/2", "error etcd", "list Pod/3"],
    ...["error the API server sent a watch event that is not JSON", "list Pod/4", "list Pod/5"],
  ]);
  expect(versions()).toEqual(["1", "2", "3", "5"]);
});

test("half a list, or an answer that is no list, is never taken for the truth", async () => {
  const broken = [page("1", ["a"], "more"), new ApiError(410, "expired"), {}, undefined];
  const { clock, heard } = await following(...broken, page("2", ["a", "b"]));
  await clock.advance(10 * SECOND);
  expect(heard.filter((line) => line.startsWith("list"))).toEqual(["list Pod/a,Pod/b"]);
});

test("a watch that outlives the time asked for is dropped, and resumed on a new connection", async () => {
  const { clock, server, versions } = await following(page("5", []));
  await clock.advance(Number(server.watches[0]?.query?.timeoutSeconds) * SECOND);
  expect(versions()).toEqual(["5"]);
  await clock.advance(10 * SECOND);
  expect([versions(), server.reconnects, server.watches[0]?.body.destroyed]).toEqual([["5", "5"], 1, true]);
});

test("a server that is away, or ends each watch at once, is asked every few seconds", async () => {
  const away = await following(new Failure("failed", "refused"));
  const curt = await following(page("5", []));
  curt.server.onWatch = (body) => body.end();
  curt.body().end();
  for (const { clock } of [away, curt]) await clock.advance(MINUTE);
  for (const { length } of [away.server.lists, curt.server.watches]) expect(length).toBeWithin(20, 50);
});

test("an abort ends it with no event after it, and no timer left", async () => {
  const { clock, stop, done, heard, body, send } = await following(page("5", []));
  send("ADDED", item("late"));
  stop.abort();
  await done;
  expect([heard, body().destroyed, clock.pendingTimers]).toEqual([["list "], true, 0]);
});

test("a throttled watch is resumed with no list, and ever less often", async () => {
  const { clock, heard, server, send, versions } = await following(page("5", ["a"]));
  let refused = 0;
  server.onWatch = () => {
    refused++;
    throw new ApiError(429, "too many requests");
  };
  send("ERROR", { code: 429, message: "too many requests" });
  await clock.advance(2 * MINUTE);
  expect(refused).toBeWithin(6, 13);
  server.onWatch = () => {};
  await clock.advance(30 * SECOND);
  expect([heard, server.lists.length, versions()]).toEqual([["list Pod/a"], 1, ["5", "5"]]);
});

test("a throttled list is reported, and tried ever less often", async () => {
  const { clock, heard, server } = await following(new ApiError(429, "too many requests"));
  await clock.advance(15 * SECOND);
  expect(server.lists.length).toBeWithin(4, 6);
  expect(heard[0]).toBe("error too many requests");
});
