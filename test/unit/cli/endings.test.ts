import { expect, spyOn, test } from "bun:test";
import { Readable } from "node:stream";
import { relayProcess } from "../../../cli/exec/relay";
import { outputs } from "../../../cli/output";
import { reportError } from "../../../cli/report-error";
import { keptDataNotes } from "../../../cli/sync/kept-data";

const brokenPipe = () => Object.assign(new Error("write EPIPE"), { code: "EPIPE" });

test("a broken pipe is a failure, unless it is the output's", async () => {
  using written = spyOn(outputs, "write").mockImplementation(() => {});
  using _ = spyOn(process.stdout, "write").mockImplementation((_chunk, done) => done(brokenPipe()));
  const session = (exitCode, output) => ({
    exitCode,
    stdout: Readable.from(output),
    stderr: Readable.from([]),
    close() {},
  });
  expect(await relayProcess(session(Promise.resolve(3), ["text"]), false).catch(reportError)).toBe(0);
  expect(written).not.toHaveBeenCalled();
  expect(await relayProcess(session(Promise.reject(brokenPipe()), []), false).catch(reportError)).toBe(1);
  expect(written.mock.calls[0][1]).toContain("EPIPE");
});

test("a hang-up interrupts a command that asks for it, also when it is signalled twice", () => {
  const script = `
    const signal = require(${JSON.stringify(require.resolve("../../../cli/interruption"))}).interruptionOrHangUp();
    setInterval(() => {}, 1000);
    signal.onabort = () => setImmediate(() => {
      process.kill(process.pid, "SIGHUP");
      process.exit(7);
    });
    process.kill(process.pid, "SIGHUP");`;
  expect(Bun.spawnSync([process.execPath, "-e", script], { timeout: 4000 }).exitCode).toBe(7);
});

test("the data that a deletion did not get to has one command for each namespace", () => {
  const claims = ["default/a", "prod/b", "default/c"].map((one) => one.split("/"));
  expect(keptDataNotes(claims.map(([namespace, name]) => ({ namespace, name })))).toEqual([
    expect.stringMatching(/stays.*: podwright sync --delete --volumes -n default pvc\/a pvc\/c$/),
    expect.stringMatching(/-n prod pvc\/b$/),
  ]);
});
