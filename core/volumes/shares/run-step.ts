import { ownCommand } from "../../host/own-program";
import { type Clock, SECOND } from "../../lib/clock";
import { runProgram } from "../../lib/run-program";
import { type RunStep, SHARE_COMMAND, STEP_SECONDS } from "./steps";

const MAX_OUTPUT_BYTES = 16_384;

/** inOwnProcess runs each step as `podwright __share`. A server that hangs then blocks no thread of the agent. */
export function inOwnProcess(clock: Clock): RunStep {
  return async (step, signal) => {
    const { stdout, exitCode } = await runProgram(
      clock,
      { what: `the ${step.kind} of a share`, timeoutMs: STEP_SECONDS[step.kind] * SECOND, signal },
      {
        command: [...ownCommand(), SHARE_COMMAND],
        stdin: JSON.stringify(step),
        maxOutputBytes: MAX_OUTPUT_BYTES,
        onOverflow: "kill",
      },
    );
    return exitCode === 0 ? JSON.parse(stdout) : { problem: `podwright's mount process ended with code ${exitCode}` };
  };
}
