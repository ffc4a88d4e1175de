import { resolve } from "node:path";
import { startNode } from "../../core/agent/start-node";
import { prepareStateFolder, stateFolderPath } from "../../core/host/state-folder";
import { type Cancel, SECOND, sleep, systemClock } from "../../core/lib/clock";
import { Failure, flagError, messageOf } from "../../core/lib/errors";
import type { Followed } from "../../core/sources/sources";
import { tryLock } from "../../core/store/lock";
import { agentLogger } from "../agent-log";
import { defineSubcommand, durationFlag } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { chartFlags, chartOptions } from "../flags/chart";
import { commonFlags } from "../flags/common";
import { joinFlags, joinOptions, podLogsDir } from "../flags/join";
import { metricsFlags, metricsPortOptions } from "../flags/metrics";
import { nodeFlags, nodeSettings, readingOptions, recursiveFlag } from "../flags/node";
import { resourceFlags, resourcePolicy } from "../flags/resources";
import { pathFlag } from "../flags/values";
import { interruption, whenAborted } from "../interruption";

/** The agent waits this long for its lock, because a sync holds that lock for an instant each time it checks it. */
const AGENT_LOCK_WAIT_MS = 300;
const WORK_LOCK_POLL_MS = 50;

const runFlags = {
  ...recursiveFlag,
  ...chartFlags,
  "manifest-url": textArg("URL", "Also follow the manifests at this URL", { multiple: true }),
  "manifest-url-header": textArg("NAME:VALUE", "A header to send with each request for a URL", { multiple: true }),
  "http-check-frequency": textArg("DURATION", "How often URLs are fetched", { default: "10s" }),
  "log-format": {
    type: "string",
    choices: ["text", "json"],
    default: "text",
    description: "How the agent logs, on stderr",
  },
  ...metricsFlags,
  ...nodeFlags,
  ...resourceFlags,
  ...joinFlags,
  ...commonFlags,
} as const satisfies Flags;

export default defineSubcommand({
  meta: { name: "run", description: "Run the agent: keep the pods of files, folders and URLs running" },
  usage: "[PATH...] [flags]",
  examples: [
    ["Follow a folder: add, edit or remove a file to change its pods", "podwright run /etc/podwright/pods"],
    [
      "Follow a URL",
      "podwright run --manifest-url https://example.com/pods.yaml --manifest-url-header 'Authorization: Bearer TOKEN'",
    ],
    ["Join a cluster as a node", "podwright run --kubeconfig /etc/podwright/kubeconfig"],
    ["Look after only what `podwright sync` brings", "podwright run"],
  ],
  positionals: ["paths"],
  args: runFlags,
  configured: "all",
  async run({ flags, positionals, rest = [], implied }) {
    const settings = { ...nodeSettings(flags), ...joinOptions(flags, implied), metricsPort: metricsPortOptions(flags) };
    settings.policy = {
      ...settings.policy,
      ...resourcePolicy(flags, implied),
      seccompDefault: flags["seccomp-default"],
    };
    settings.podLogsDir = podLogsDir(flags["pod-logs-dir"], settings.cluster !== undefined);
    settings.cri = { ...settings.cri, kubeletRoot: pathFlag("root-dir", flags["root-dir"]) };
    const followed = followedBy(flags, [...positionals, ...rest]);
    const stateDir = prepareStateFolder(stateFolderPath(flags["state-dir"]));
    const logger = agentLogger(flags["log-format"]);
    const interrupted = interruption();
    const supervisor = process.env.NOTIFY_SOCKET
      ? (await import("../../core/host/systemd")).connectSupervisor(systemClock, logger)
      : undefined;
    // One stray error must not take down the node's other pods.
    for (const event of ["uncaughtException", "unhandledRejection"]) {
      process.on(event, (error) => logger.error(messageOf(error), { reason: "InternalError" }));
    }

    using locks = new DisposableStack();
    locks.defer(lockAgent(stateDir));
    const releaseWork = await lockWork(stateDir, interrupted);
    if (!releaseWork) return;
    locks.defer(releaseWork);

    const stopped = whenAborted(interrupted);
    const agent = await Promise.race([
      startNode({ ...settings, agentRunning: true, stateDir, followed, logger }),
      stopped,
    ]);
    if (agent) supervisor?.ready();
    await stopped;
    supervisor?.stopping();
    logger.info("The agent stops; its pods keep running", { reason: "Stopping" });
    await agent?.stop();
  },
});

function lockAgent(stateDir: string): Cancel {
  const release = tryLock(stateDir, "agent", AGENT_LOCK_WAIT_MS);
  if (release) return release;
  throw new Failure(
    "failed",
    `another agent is running on ${stateDir}. Stop it, or give this one its own --state-dir.`,
  );
}

/** Waits for the work lock. A one-shot sync may hold it, and releases it when it sees the agent lock. */
async function lockWork(stateDir: string, signal: AbortSignal): Promise<Cancel | undefined> {
  while (!signal.aborted) {
    const release = tryLock(stateDir, "work");
    if (release) return release;
    await sleep(systemClock, WORK_LOCK_POLL_MS, signal);
  }
  return undefined;
}

function followedBy(flags: FlagValues<typeof runFlags>, paths: string[]): Followed {
  for (const path of paths) {
    if (path === "-") throw new Failure("usage", "run cannot follow stdin. Use `podwright sync -` for that.");
    if (path === "") throw new Failure("usage", "a PATH is empty. For the current folder, write a dot.");
    if (/^https?:\/\//.test(path))
      throw new Failure("usage", "a URL goes after --manifest-url", { flags: ["--manifest-url"] });
  }
  const urls = flags["manifest-url"].map(manifestUrl);
  const headers = flags["manifest-url-header"].map(header);
  if (headers.length > 0 && urls.length === 0) throw flagError("--manifest-url-header", "needs a --manifest-url");
  const options = readingOptions(flags);
  const chart = chartOptions(flags, paths);
  const { recursive } = flags;
  const absolute = [...new Set(paths.map((path) => resolve(path)))];
  return {
    paths: absolute,
    recursive,
    urls,
    headers: Object.fromEntries(
      [...Map.groupBy(headers, ([name]) => name)].map(([name, all]) => [name, all.map(([, value]) => value)]),
    ),
    intervalMs: durationFlag("http-check-frequency", flags["http-check-frequency"], SECOND),
    reader: (bytes, origin) => manifestReader().readManifest(bytes, { ...options, origin }),
    renderer: () =>
      renderer().createRenderer({
        clock: systemClock,
        reading: options,
        paths: absolute.map((path) => ({ path, recursive })),
        chart,
      }),
  };
}

// These are loaded on first use: they bring the YAML parser and every check, and a joined node may never read a
// manifest.
const manifestReader = (): typeof import("../../core/manifests/read") => require("../../core/manifests/read");
const renderer = (): typeof import("../../core/render/renderer") => require("../../core/render/renderer");

// Neither message quotes its input, which may hold a token.
function manifestUrl(text: string): URL {
  const url = URL.parse(text);
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw flagError("--manifest-url", "takes a URL that begins with http:// or https://");
}

function header(text: string): [name: string, value: string] {
  const [, name, value] = /^([\w!#$%&'*+.^`|~-]+)\s*:([\t\x20-\x7e]*)$/.exec(text) ?? [];
  if (name !== undefined && value !== undefined) return [name.toLowerCase(), value.trim()];
  throw flagError("--manifest-url-header", "takes NAME:VALUE on one line, in printable ASCII");
}
