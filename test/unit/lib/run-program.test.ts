import { expect, test } from "bun:test";
import { systemClock } from "../../../core/lib/clock";
import { type ProgramRun, runProgram } from "../../../core/lib/run-program";

const shell = (script: string, run: Partial<ProgramRun> = {}) =>
  runProgram(
    systemClock,
    { what: "it", timeoutMs: 20_000 },
    { command: ["sh", "-c", script], maxOutputBytes: 1000, onOverflow: "discard", ...run },
  );

test("gives a program its input, and returns its output and exit code", async () => {
  expect(await shell("cat; echo no >&2; exit 3", { stdin: "yes", captureStderr: true })).toEqual({
    exitCode: 3,
    signalCode: null,
    stdout: "yes",
    stderr: "no\n",
    overflowed: false,
  });
});

test("a program that prints too much runs to its end, or is killed, as asked", async () => {
  const flood = "head -c 5000000 /dev/zero";
  const discarded = await shell(flood);
  expect(discarded).toMatchObject({ exitCode: 0, overflowed: true });
  expect(discarded.stdout.length).toBeLessThan(5_000_000);
  for (const sharesTerminal of [false, true])
    expect(await shell(`exec ${flood}`, { onOverflow: "kill", sharesTerminal })).toMatchObject({
      signalCode: "SIGKILL",
      overflowed: true,
    });
});
