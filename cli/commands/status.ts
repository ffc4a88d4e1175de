import { stateFolderPath } from "../../core/host/state-folder";
import { systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { defineSubcommand } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { EXIT_CODES } from "../exit-codes";
import { commonFlags, namespaceOf } from "../flags/common";
import { watchEnd } from "../interruption";
import { openNode } from "../open-node";
import { outputs, painterFor } from "../output";
import { parseSelector, refuseMixedSelection } from "../selector";
import { canRedraw, printPage, screenDisplay, streamDisplay } from "../status/displays";
import { widthOf } from "../status/fit";
import { buildPage } from "../status/page";
import type { Query, Selection } from "../status/query";
import type { DataFormat } from "../status/serialize";
import { chooseTopic, TOPIC_FLAGS, type Topic } from "../status/topics";
import { watchStatus } from "../status/watch";

const statusFlags = {
  "all-namespaces": { type: "boolean", alias: "A", description: "Every namespace" },
  selector: textArg("SELECTOR", "Only pods or workloads with these labels: app=web,tier!=db", { alias: "l" }),
  output: {
    type: "string",
    alias: "o",
    choices: ["wide", "json", "yaml", "name"],
    description: "More columns, the objects, or only KIND/NAME",
  },
  watch: { type: "boolean", alias: "w", description: "Keep showing changes" },
  events: { type: "boolean", description: "Show events instead of pods" },
  services: { type: "boolean", description: "Show Services: addresses, open ports, pods, and why one has none" },
  routes: {
    type: "boolean",
    description: "Show URLs: their ready backends and certificates, or why one has no answer",
  },
  workloads: { type: "boolean", description: "Show Deployments, Jobs, CronJobs and the like: rollouts and runs" },
  apps: { type: "boolean", description: "Show apps: source, revision, health and addresses; with a name, its history" },
  configmaps: { type: "boolean", description: "Show ConfigMaps: their keys, and who uses them" },
  secrets: { type: "boolean", description: "Show Secrets: their keys, and who uses them. Values are never shown" },
  claims: { type: "boolean", description: "Show claims: where and how large, who uses them, and leftover data" },
  node: { type: "boolean", description: "Show the node, check it, and say how to fix what is wrong" },
  check: { type: "boolean", description: "Print only what is wrong, and exit non-zero if anything is" },
  ...commonFlags,
} as const satisfies Flags;

type StatusFlags = FlagValues<typeof statusFlags>;

export default defineSubcommand({
  meta: { name: "status", description: "List pods, or describe one and say what is wrong with it" },
  usage: "[POD|KIND/NAME...] [flags]",
  examples: [
    ["List pods", "podwright status"],
    ["Describe one: containers, probes, events, and what is wrong", "podwright status web"],
    ["Describe a workload: its rollout or runs, its last failure and its pods", "podwright status deployment/web"],
    ["List the apps of every namespace", "podwright status --apps"],
    ["Describe an app: its objects, addresses, problems and revisions", "podwright status --apps shop"],
    ["List the front door's URLs", "podwright status --routes"],
    ["See a Secret's keys, and who uses it", "podwright status secret/db"],
    ["Follow the pods of every namespace", "podwright status -A --watch"],
    ["Get Pod objects by label", "podwright status -l app=web -o json"],
    ["See how large the claims are, and what data is left over", "podwright status --claims -A"],
    ["For cron or a monitor: stay silent unless something is wrong", "podwright status --check"],
    ["Start here when something is wrong: check the engine, permissions, disks and CNI", "podwright status --node"],
  ],
  positionals: ["pods"],
  args: statusFlags,
  async run({ flags, positionals, rest = [] }, typed) {
    const format = flags.output === "json" || flags.output === "yaml" ? flags.output : undefined;
    if (flags.check) {
      refuseBesideCheck(flags, [...positionals, ...rest]);
      const namespace = typed.includes("namespace") && !flags["all-namespaces"] ? namespaceOf(flags) : undefined;
      return (await import("../status/faults-page")).printFaults(flags, namespace, format);
    }
    const { topic, ...asked } = queryOf(flags, [...positionals, ...rest], typed);
    const look = { paint: painterFor(process.stdout), width: widthOf(process.stdout) };
    if (topic === "claims") {
      const { claimsPage } = await import("../status/claims-page");
      return void (await printPage(await claimsPage(asked, stateFolderPath(flags["state-dir"]), look), format));
    }
    const query = { ...asked, topic };
    if (flags.watch) return watch(flags, query, format);
    if (query.topic === "node") return (await import("../status/node-checks-page")).checkNode(flags, query, format);
    const node = await openNode(flags);
    const snapshot = await node.snapshot();
    await printPage(await buildPage(query, { node, snapshot, now: Date.now(), ...look }), format);
    return snapshot.engineError ? EXIT_CODES["no-engine"] : undefined;
  },
});

function refuseBesideCheck(flags: StatusFlags, words: string[]): void {
  const [other] = [
    ...[...TOPIC_FLAGS, "watch" as const, "selector" as const].filter((name) => flags[name]).map((name) => `--${name}`),
    ...(flags.output === "wide" || flags.output === "name" ? [`-o ${flags.output}`] : []),
    ...words.map((word) => `"${word}"`),
  ];
  if (other)
    throw new Failure(
      "usage",
      `--check does not go with ${other}: it checks the whole node, or with -n one namespace.`,
    );
}

function queryOf(flags: StatusFlags, words: string[], typed: string[]): Selection & { topic: Topic } {
  const refuse = (message: string): Failure => new Failure("usage", message);
  const { topic, names } = chooseTopic(
    TOPIC_FLAGS.filter((each) => flags[each]),
    words,
  );
  const selected = flags.selector !== undefined;
  if (topic === "node" && names.length > 0) throw refuse("--node takes no name: it shows this node.");
  if (selected && topic !== "pods" && topic !== "workloads" && topic !== "events")
    throw refuse(`-l selects pods, so it does not go with --${topic}.`);
  if (flags.output === "name" && (topic === "node" || topic === "events"))
    throw refuse(`-o name does not go with --${topic}.`);
  if (flags.watch && topic === "claims")
    throw refuse("--claims walks all of their files, so it does not go with --watch.");
  // An app may span namespaces, and all of them share the front door, so only a typed -n narrows those lists.
  const isNodeWide = topic === "apps" || topic === "routes";
  const everywhere = flags["all-namespaces"] || (isNodeWide && !typed.includes("namespace"));
  if (!isNodeWide) refuseMixedSelection(names, flags);
  return {
    topic,
    names,
    namespace: everywhere ? undefined : namespaceOf(flags),
    selector: flags.selector === undefined ? undefined : parseSelector(flags.selector),
    wide: flags.output === "wide",
    namesOnly: flags.output === "name",
    asData: flags.output === "json" || flags.output === "yaml",
  };
}

async function watch(flags: StatusFlags, query: Query, format: DataFormat | undefined): Promise<undefined> {
  // Events are streamed, not redrawn, or the newest would fall off the bottom of the screen.
  const redraws = canRedraw() && !format && query.topic !== "events";
  const display = redraws ? screenDisplay() : streamDisplay(format);
  try {
    await watchStatus({
      query,
      display,
      written: () => outputs.flush(),
      paint: painterFor(process.stdout),
      width: () => widthOf(process.stdout),
      clock: systemClock,
      signal: watchEnd(),
      open: () => openNode(flags),
    });
  } finally {
    display.close?.();
  }
}
