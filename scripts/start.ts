// `npm start`: builds, finds or starts an engine, and runs the agent on the example pod until Ctrl-C.
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { whenAborted } from "../cli/interruption";
import { complain, print, say } from "../cli/output";
import { MINUTE, SECOND } from "../core/lib/clock";
import { Failure } from "../core/lib/errors";
import { isReady, type Pod } from "../core/model/pod";
import { build } from "./build";
import { importBusybox } from "./lab/busybox";
import { listContainers } from "./lab/engine-api";
import { makeScratchFolder } from "./lab/folders";
import { canIsolate, enterIsolation, isolatedCgroup, runIsolated } from "./lab/isolation";
import { canInstall, ENGINE_PACKAGES, ensurePackages, findProgram } from "./lab/packages";
import { PrivateEngine } from "./lab/private-engine";
import { ensurePulled, findUserEngine, sweep, withInstallAdvice } from "./lab/user-engine";
import { withoutUserSettings } from "./lab/user-settings";
import { attempt, BINARY, endProcess, interruption, ROOT, runTool, waitUntil } from "./tool";

const EXAMPLE = join(ROOT, "examples/hello.yaml");
const example: Pod = parse(readFileSync(EXAMPLE, "utf8"));
const image = example.spec.containers[0]?.image ?? "";

async function main(): Promise<number> {
  if (process.argv.length > 2) {
    throw new Failure("usage", "npm start takes no arguments. After `npm run build`, see `dist/podwright --help`.");
  }
  if (isolatedCgroup()) return onPrivateEngine();
  const host = await findUserEngine();
  if (typeof host !== "string") {
    // Someone who named an engine does not want another.
    const mayStartOne = !process.env.DOCKER_HOST && (canInstall() || findProgram("dockerd")) && (await canIsolate());
    if (!mayStartOne) throw withInstallAdvice(host);
    say("No Docker engine answers, so podwright will run on a private one.");
    await ensurePackages(ENGINE_PACKAGES, "A private engine");
  }
  say(`Building ${BINARY}`);
  await build();
  const code = await (typeof host === "string" ? onUserEngine(host) : runIsolated());
  if (code === 0) say("All that was started is removed.");
  return code;
}

async function onUserEngine(host: string): Promise<number> {
  say(`Using your engine at ${host}, and fetching ${image} if it is not there`);
  if (!(await ensurePulled(host, image, AbortSignal.timeout(2 * MINUTE)))) {
    say(`No registry gave ${image}: until Ctrl-C, one made from this machine's busybox stands in for it.`);
    await ensurePackages(["busybox-static"], "The stand-in");
  }
  return demonstrate(host, interruption());
}

async function onPrivateEngine(): Promise<number> {
  const interrupted = await enterIsolation();
  say("Starting the engine in a network namespace of its own");
  await using engine = await PrivateEngine.create();
  say(`No registry can be reached from there, so ${image} is made from this machine's busybox.`);
  return await demonstrate(engine.host, interrupted);
}

async function demonstrate(host: string, interrupted: AbortSignal): Promise<number> {
  await using cleanup = new AsyncDisposableStack();
  cleanup.use(await importBusybox(host, image));
  const folder = makeScratchFolder();
  const node = `demo-${crypto.randomUUID().slice(0, 6)}`;
  cleanup.defer(() => sweep(host, `${node}.`, folder));

  const [manifests, stateDir] = [join(folder, "pods"), join(folder, "state")];
  mkdirSync(manifests);
  copyFileSync(EXAMPLE, join(manifests, "hello.yaml"));
  const command = [BINARY, "run", manifests, "--state-dir", stateDir, "--node-name", node, "--docker-host", host];
  print(`\n$ ${shellWords(command)}`);
  // Out of Ctrl-C's reach, since it must outlive its pods.
  const agent = Bun.spawn(command, {
    stdio: ["ignore", "inherit", "inherit"],
    detached: true,
    env: withoutUserSettings(),
  });
  cleanup.defer(() => endProcess(agent, "SIGTERM", 10 * SECOND));

  const isOver = (): boolean => interrupted.aborted || agent.exitCode !== null || agent.signalCode !== null;
  const inTime = await waitUntil(async () => isOver() || (await exampleIsReady(stateDir)), MINUTE);
  if (!inTime) complain("warning", "the example pod is not ready yet. The first command below says why.");
  if (!isOver()) await showNextSteps(stateDir, manifests);

  await Promise.race([agent.exited, whenAborted(interrupted)]);
  if (!interrupted.aborted) throw new Failure("failed", `the agent ended with exit code ${await agent.exited}`);
  say("\nRemoving what was started");
  for (const file of readdirSync(manifests)) rmSync(join(manifests, file), { recursive: true });
  await waitUntil(async () => (await listContainers(host, `${node}.`)).length === 0, 5 * SECOND);
  return 0;
}

async function exampleIsReady(stateDir: string): Promise<boolean> {
  // Asked of the agent alone: a command that came first would create the state folder under the host's name.
  const response = await fetch("http://localhost/pods", { unix: join(stateDir, "agent.sock") }).catch(() => undefined);
  return Boolean(
    response?.ok && ((await response.json()) as { items: Pod[] }).items.some((pod) => isReady(pod.status)),
  );
}

async function showNextSteps(stateDir: string, manifests: string): Promise<void> {
  const { name } = example.metadata;
  const podwright = (command: string, ...args: string[]): string =>
    shellWords([...(process.env.SUDO_USER ? ["sudo"] : []), BINARY, command, "--state-dir", stateDir, ...args]);
  const { stdout, stderr } = await attempt(BINARY, "status", "--state-dir", stateDir);
  print(`
$ ${podwright("status")}
${stdout}${stderr}
Try these in another terminal:

  ${podwright("status", name)}
  ${podwright("logs", name)}
  ${podwright("exec", name, "--", "ps")}
  ${podwright("port-forward", name, "8080")}    # then: curl localhost:8080

Edit ${join(manifests, "hello.yaml")} or add a manifest beside it, and the agent follows.
Ctrl-C removes all that was started, that folder included.
`);
}

function shellWords(words: string[]): string {
  return words.map((word) => (/^[\w/.:=-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(" ");
}

await runTool(main);
