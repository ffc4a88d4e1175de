// `npm test`: builds, sets up an engine, and runs `bun test` with the given arguments.

import { join } from "node:path";
import { whenAborted } from "../cli/interruption";
import { complain, print, say } from "../cli/output";
import { MINUTE } from "../core/lib/clock";
import { messageOf } from "../core/lib/errors";
import { killGroup } from "../core/lib/run-program";
import { build } from "./build";
import { importBusybox, TEST_IMAGE } from "./lab/busybox";
import { IPTABLES, KUBEADM_TEST } from "./lab/cluster-images";
import {
  CLUSTER_TESTS,
  clusterPath,
  HOW_TO_GET_THEM,
  installClusterPrograms,
  selectsAny,
  selectsClusterTests,
} from "./lab/cluster-programs";
import { installCondaProgram } from "./lab/conda-program";
import {
  ACME_SERVERS,
  downloadDebianImage,
  NGINX,
  PROMETHEUS,
  RESOLVERS,
  SERVERS,
  SSH_PROGRAMS,
} from "./lab/debian-image";
import { makeScratchFolder } from "./lab/folders";
import { canIsolate, enterIsolation, isolatedCgroup, runIsolated } from "./lab/isolation";
import {
  CONTAINERD_TESTS,
  chosenEngineKind,
  dockerdCommand,
  installNewerEngine,
  PRIVILEGED_TESTS,
} from "./lab/newer-engine";
import { canInstall, ENGINE_PACKAGES, ensurePackages, type PackageName } from "./lab/packages";
import { RELEASED_VERSIONS, releasedBinary, UPGRADE_TESTS } from "./lab/past-releases";
import { NEWER_RUNC } from "./lab/private-containerd";
import { PrivateEngine } from "./lab/private-engine";
import { installRenderTools, RENDER_TESTS } from "./lab/render-tools";
import { summarise } from "./lab/test-report";
import { installTraefik } from "./lab/traefik";
import { findUserEngine, sweep, withInstallAdvice } from "./lab/user-engine";
import { withoutUserSettings } from "./lab/user-settings";
import { fillNpmCache, INSTALL_TEST } from "./npm-cache";
import { interruption, ROOT, run, runTool } from "./tool";

const TEST_TIMEOUT_MS = MINUTE;
const COMPLETION_TEST = "test/e2e/completion.test.ts";
const POSTGRES_TESTS = ["test/e2e/guide.test.ts", "test/e2e/three-apps.test.ts", "test/e2e/homelab.test.ts"];
const ACME_TESTS = ["test/e2e/guide.test.ts", "test/e2e/certificates.test.ts"];
const DNS_TEST = "test/e2e/dns.test.ts";
const INTERRUPTED = 130;
const args = process.argv.slice(2);

async function main(): Promise<number> {
  if (args.some((arg) => arg.includes(CONTAINERD_TESTS))) process.env.PODWRIGHT_TEST_ENGINE = "cri";
  if (isolatedCgroup()) return printLast(await onPrivateEngine());
  if (await canIsolate()) {
    const shells: PackageName[] = canInstall() && selectsAny(args, [COMPLETION_TEST]) ? ["zsh", "fish"] : [];
    await ensurePackages(
      [...ENGINE_PACKAGES, "docker-registry", "containernetworking-plugins", ...shells],
      "The test suite",
    );
    if (canInstall()) await downloadDebianImage(NGINX);
    if (canInstall() && selectsAny(args, POSTGRES_TESTS)) await downloadDebianImage(SERVERS);
    if (canInstall() && selectsAny(args, ACME_TESTS)) await downloadDebianImage(ACME_SERVERS);
    if (canInstall() && selectsAny(args, ["test/e2e/remote.test.ts"])) await downloadDebianImage(SSH_PROGRAMS);
    await installTraefik().catch((error) => complain("warning", messageOf(error)));
    if (canInstall() && selectsAny(args, [DNS_TEST])) await downloadDebianImage(RESOLVERS);
    if (canInstall() && selectsAny(args, ["test/e2e/alerts.test.ts"])) await downloadDebianImage(PROMETHEUS);
    if (wantsPrivilegedTests()) await installNewerEngine();
    if (selectsClusterTests(args) || chosenEngineKind() === "cri") await installClusterPrograms();
    if (chosenEngineKind() === "cri") await installCondaProgram(NEWER_RUNC, "user namespaces");
    // The other tests can do without these. That one fails, and says what it lacks.
    if (canInstall() && clusterPath() && selectsAny(args, [KUBEADM_TEST]))
      await installNewerEngine()
        .then(() => downloadDebianImage(IPTABLES))
        .catch((error) => complain("warning", messageOf(error)));
    await prepare();
    return runIsolated();
  }
  const host = await findUserEngine();
  if (typeof host !== "string") throw withInstallAdvice(host);
  await ensurePackages(["busybox-static", "docker-registry"], "The test suite");
  await prepare();
  say(`Testing on your engine at ${host}, under node names of the tests' own`);
  return printLast(await runTests(host, interruption()));
}

async function prepare(): Promise<void> {
  await Promise.all([process.env.PODWRIGHT_BINARY || build(), download()]);
}

/** In turn: two npm processes that fetch one package overwrite each other's entry in the cache. */
async function download(): Promise<void> {
  // A failure is only a warning here, as other tests need no past release. The upgrade tests try again, and fail.
  if (selectsAny(args, UPGRADE_TESTS))
    for (const version of RELEASED_VERSIONS)
      await releasedBinary(version).catch((error) => complain("warning", messageOf(error)));
  if (selectsAny(args, RENDER_TESTS))
    await installRenderTools().catch((error) => complain("warning", messageOf(error)));
  if (selectsAny(args, [INSTALL_TEST])) await fillNpmCache();
}

interface TestRunResult {
  code: number;
  summary: string;
}

async function onPrivateEngine(): Promise<TestRunResult> {
  const interrupted = await enterIsolation();
  const version = await run(...dockerdCommand(chosenEngineKind()), "--version");
  say(`Testing on a private engine (${chosenEngineKind()}): ${version.trim()}`);
  await using engine = await PrivateEngine.create();
  return await runTests(engine.host, interrupted, engine.containerd && engine.env);
}

/** `onCri` has the variables that make podwright use containerd. Tests still make their images through `host`. */
async function runTests(host: string, interrupted: AbortSignal, onCri?: object): Promise<TestRunResult> {
  await using cleanup = new AsyncDisposableStack();
  cleanup.use(await importBusybox(host, TEST_IMAGE));
  const folder = makeScratchFolder();
  const nodePrefix = `test-${crypto.randomUUID().slice(0, 6)}`;
  cleanup.defer(() => sweep(host, `${nodePrefix}-`, folder));

  const report = join(folder, "report.xml");
  const options = [`--timeout=${TEST_TIMEOUT_MS}`, "--reporter=junit", `--reporter-outfile=${report}`];
  const noCluster = selectsClusterTests(args) ? whyNoCluster() : undefined;
  if (noCluster) options.push(`--path-ignore-patterns=**/${CLUSTER_TESTS}/**`);
  if (!wantsPrivilegedTests()) options.push(`--path-ignore-patterns=**/${PRIVILEGED_TESTS}/**`);
  if (!onCri) options.push(`--path-ignore-patterns=**/${CONTAINERD_TESTS}/**`);
  const tests = Bun.spawn([process.execPath, "test", ...options, ...args], {
    cwd: ROOT,
    stdio: ["ignore", "inherit", "inherit"],
    detached: true,
    env: {
      ...environmentFor(host),
      PATH: clusterPath() ?? process.env.PATH,
      TMPDIR: folder,
      PODWRIGHT_TEST_NODES: nodePrefix,
      PODWRIGHT_TEST_CRI: onCri && JSON.stringify(onCri),
    },
  });
  await Promise.race([tests.exited, whenAborted(interrupted)]);
  // Also any agent or registry that the tests left running.
  killGroup(tests.pid);
  const code = await tests.exited;
  if (interrupted.aborted) return { code: INTERRUPTED, summary: "Interrupted" };
  const junit = await Bun.file(report)
    .text()
    .catch(() => "");
  if (!noCluster) return { code, summary: summarise(junit, code) };
  const inCI = process.env.CI === "true";
  const notice = `The tests in ${CLUSTER_TESTS} did not run${inCI ? ", which in CI is a failure" : ""}. ${noCluster}`;
  const verdict = inCI ? code || 1 : code;
  return { code: verdict, summary: `${notice}\n${summarise(junit, verdict)}` };
}

function wantsPrivilegedTests(): boolean {
  return chosenEngineKind() !== "system" || args.some((arg) => arg.includes(PRIVILEGED_TESTS));
}

function whyNoCluster(): string | undefined {
  const reasons = [
    ...(isolatedCgroup() ? [] : ["They need root, to make a network namespace: run `npm test` as root."]),
    ...(clusterPath() ? [] : [HOW_TO_GET_THEM]),
  ];
  return reasons.join(" ") || undefined;
}

/** The user's own node must be out of the tests' reach, and their servers are all local: no proxy can reach them. */
function environmentFor(host: string): NodeJS.ProcessEnv {
  const unwanted = /^(NOTIFY_SOCKET|\w+_proxy)$/i;
  const inherited = Object.entries(withoutUserSettings()).filter(([name]) => !unwanted.test(name));
  const noTls = host.startsWith("unix://") && { DOCKER_TLS_VERIFY: undefined, DOCKER_CERT_PATH: undefined };
  return { ...Object.fromEntries(inherited), ...noTls, DOCKER_HOST: host };
}

function printLast({ code, summary }: TestRunResult): number {
  print(summary);
  return code;
}

await runTool(main);
