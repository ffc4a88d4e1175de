import { expect, test } from "bun:test";
import type { IncomingMessage } from "node:http";
import { MINUTE } from "../../../core/lib/clock";
import { createAuthorizer } from "../../../core/server/tls/auth";
import { FakeClock } from "../../support/fake-clock";

test("failed reviews are logged once a minute, though the clock is set back", async () => {
  const [clock, log] = [new FakeClock(), [] as string[]];
  const away = () => Promise.reject(new Error("away"));
  const logger = { debug() {}, info() {}, warn: (message: string) => log.push(message) };
  const authorize = createAuthorizer({ userOf: away, allows: away }, { clock, logger });
  const socket = { getPeerCertificate: () => ({}) };
  const request = { headers: { authorization: "Bearer a" }, socket } as unknown as IncomingMessage;
  for (const waitMs of [0, MINUTE / 2, MINUTE / 2]) {
    await clock.advance(waitMs);
    await authorize(request, "plain");
    clock.step(-60 * MINUTE);
  }
  expect(log).toEqual([expect.stringContaining("away"), expect.stringContaining("away")]);
});
