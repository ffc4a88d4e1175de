import { expect, test } from "bun:test";
import { hasRequestInFlight } from "../../../core/services/drain";
import { IDLE_CONNECTION } from "../../support/fake-dataplane";

const NEVER = Number.POSITIVE_INFINITY;
/** Only requests from this long ago or earlier count. */
const SINCE_MS = 1000;

test.each([
  ["a client that has sent nothing", NEVER, NEVER, false],
  ["a first request with no reply yet", 5000, NEVER, true],
  ["a slow request on a kept-alive connection", 5000, 5010, true],
  ["an upload that goes on", 10, 5000, true],
  ["a reply that goes on", 5000, 1999, true],
  ["a reply that has ended", 5000, 2000, false],
  ["a reply within the request's tick", 5000, 5000, false],
  ["a later request on a busy connection", 10, 20, false],
  ["the reply to a later request", 20, 10, false],
])("%s: received %d ms ago, sent %d ms ago", (_, receivedMsAgo, sentMsAgo, isInFlight) => {
  expect(hasRequestInFlight({ ...IDLE_CONNECTION, receivedMsAgo, sentMsAgo }, SINCE_MS)).toBe(isInFlight);
});

test("a reply that waits for a slow reader is in flight, however long ago a byte left", () => {
  expect(hasRequestInFlight({ ...IDLE_CONNECTION, isBackedUp: true }, SINCE_MS)).toBe(true);
});
