// The tests of `.ci/run`: all of them on the system's Docker, those that lean hardest on the engine on the newer, and the main
// paths on containerd.

import { print } from "../cli/output";
import { CONTAINERD_TESTS, type EngineKind, PRIVILEGED_TESTS } from "./lab/newer-engine";
import { totalOf } from "./lab/test-report";
import { BINARY, interruption, runTool, showOutput } from "./tool";

const files = (folder: string, names: string): string[] =>
  names.split(" ").map((name) => `test/${folder}/${name}.test.ts`);

const NETWORK_TESTS = files("e2e", "services network-policy dns front-door deploy");

const PASSES: [EngineKind, string[]][] = [
  ["system", []],
  [
    "newer-containerd",
    [
      "test/contract",
      "test/faults",
      PRIVILEGED_TESTS,
      ...NETWORK_TESTS,
      ...files("e2e", "service-addresses reach firewall workloads"),
    ],
  ],
  [
    "cri",
    [
      CONTAINERD_TESTS,
      ...files("contract", "runtime files errors"),
      ...NETWORK_TESTS,
      ...files("e2e", "lifecycle probes logs exec port-forward tools usage volumes status"),
      ...files("cluster", "kubeadm kubelet-cases parity kubectl pods"),
    ],
  ],
];

await runTool(async () => {
  const interrupted = interruption();
  const runs: Awaited<ReturnType<typeof showOutput>>[] = [];
  for (const [engine, args] of PASSES) {
    // The first pass builds the executable.
    const built = runs.length > 0 && { PODWRIGHT_BINARY: process.env.PODWRIGHT_BINARY || BINARY };
    const env = { ...process.env, ...built, PODWRIGHT_TEST_ENGINE: engine };
    runs.push(await showOutput([process.execPath, "scripts/test.ts", ...args], env, interrupted));
    if (interrupted.aborted) break;
  }
  print(`On all engines:\n${totalOf(runs)}`);
  return interrupted.aborted || runs.some(({ code }) => code !== 0) ? 1 : 0;
});
