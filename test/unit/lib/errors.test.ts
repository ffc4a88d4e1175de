import { expect, test } from "bun:test";
import { socketAddress, socketError } from "../../../core/host/sockaddr";
import { codeOf, Failure, failureCodeOf } from "../../../core/lib/errors";

test("a failure's own code and a system error's code are never taken for each other", () => {
  const refused = socketError("connect", 111, socketAddress("127.0.0.1", 80));
  const denied = new Failure("no-engine", "denied", { code: "engine-denied" });
  expect([codeOf(refused), failureCodeOf(refused)]).toEqual(["ECONNREFUSED", undefined]);
  expect([codeOf(denied), failureCodeOf(denied)]).toEqual([undefined, "engine-denied"]);
});
