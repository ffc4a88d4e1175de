// The tests of `.ci/run`: all of them on the system's engine, then those that lean hardest on the engine on the newer.

import { print } from "../cli/output";
import { PRIVILEGED_TESTS } from "./lab/newer-engine";
import { totalOf } from "./lab/test-report";
import { BINARY, interruption, runTool, showOutput } from "./tool";

const ON_NEWER_ENGINE = [
  "test/contract",
  "test/faults",
  PRIVILEGED_TESTS,
  ...[
    "services",
    "service-addresses",
    "reach",
    "firewall",
    "network-policy",
    "dns",
    "front-door",
    "workloads",
    "deploy",
  ].map((name) => `test/e2e/${name}.test.ts`),
];

function npmTest(args: string[], settings: NodeJS.ProcessEnv, signal: AbortSignal) {
  return showOutput([process.execPath, "scripts/test.ts", ...args], { ...process.env, ...settings }, signal);
}

await runTool(async () => {
  const interrupted = interruption();
  const runs = [await npmTest([], { PODWRIGHT_TEST_ENGINE: "system" }, interrupted)];
  if (!interrupted.aborted) {
    const settings = {
      PODWRIGHT_TEST_ENGINE: "newer-containerd",
      PODWRIGHT_BINARY: process.env.PODWRIGHT_BINARY || BINARY,
    };
    runs.push(await npmTest(ON_NEWER_ENGINE, settings, interrupted));
  }
  print(`On both engines:\n${totalOf(runs)}`);
  return interrupted.aborted || runs.some(({ code }) => code !== 0) ? 1 : 0;
});
