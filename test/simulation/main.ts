// `npm run simulate`: see docs/contributing.md.
import { parseArgs } from "node:util";
import { messageOf } from "../../core/lib/errors";
import { type Outcome, report, simulate, sweep } from "./simulate";

const USAGE = "usage: npm run simulate -- [--seeds N] [--sweeps N], or -- --seed N [--crash-at=N]";
const FLAG = { type: "string" } as const;

function readFlags(): Record<string, number | undefined> {
  try {
    const { values } = parseArgs({ options: { seeds: FLAG, sweeps: FLAG, seed: FLAG, "crash-at": FLAG } });
    return Object.fromEntries(
      Object.entries(values).map(([name, text]) => {
        if (!/^\d{1,9}$/.test(text) && !(name === "crash-at" && text === "-1"))
          throw new Error(`--${name} takes a whole number`);
        return [name, Number(text)];
      }),
    );
  } catch (error) {
    console.error(`error: ${messageOf(error)}\n${USAGE}`);
    process.exit(2);
  }
}

const { seeds = 10_000, sweeps = Math.floor(seeds / 1000), seed, "crash-at": crashAt } = readFlags();

if (seed !== undefined) {
  const outcome = await simulate({ seed, crashAt });
  console.log(report(outcome));
  process.exitCode = outcome.failure === undefined ? 0 : 1;
} else {
  const begun = performance.now();
  let current = 0;
  let runs = 0;
  let failures = 0;
  // An error that nothing in the agent catches ends the process, as it would end the agent.
  process.on("exit", () => current > 0 && console.error(`The run ended during seed ${current}`));
  const count = (outcome: Outcome): void => {
    if (++runs % 1000 === 0) console.error(`${runs} runs, ${failures} failed`);
    if (outcome.failure === undefined) return;
    // One trace is enough to start with.
    console.log(report(failures++ === 0 ? outcome : { ...outcome, trace: [] }));
  };
  for (current = 1; current <= seeds; current++) count(await simulate({ seed: current }));
  for (current = 1; current <= sweeps; current++) for await (const outcome of sweep(current)) count(outcome);
  current = 0;
  const seconds = Math.round((performance.now() - begun) / 1000);
  console.log(`${seeds} seeds and ${runs - seeds} runs of ${sweeps} crash sweeps in ${seconds} s: ${failures} failed`);
  process.exitCode = failures === 0 ? 0 : 1;
}
