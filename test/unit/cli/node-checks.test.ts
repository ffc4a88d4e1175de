import { expect, test } from "bun:test";
import { tmpdir } from "node:os";
import { runChecks } from "../../../cli/status/node-checks";
import { Failure } from "../../../core/lib/errors";
import { engineOutage } from "../../../core/model/view";

test.each([
  ["engine-denied", "Engine access"],
  ["engine-too-old", "API version"],
  [undefined, "Engine"],
] as const)("an engine error with code %p fails the check %p, whatever it says", (code, name) => {
  const message = "permission denied, has API version";
  const engine = engineOutage(new Failure("no-engine", message, { code }));
  const checks = runChecks({ stateDir: tmpdir(), engine, settings: { lowDiskBytes: 0 } });
  expect(checks.filter(({ result }) => result === "failed")).toEqual([{ name, result: "failed", message }]);
});
