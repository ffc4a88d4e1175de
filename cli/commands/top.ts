import { SECOND, sleep, systemClock } from "../../core/lib/clock";
import { isFailure } from "../../core/lib/errors";
import { fullName } from "../../core/model/pod";
import type { PodView, Snapshot } from "../../core/model/view";
import { AgentGone } from "../../core/server/client/failures";
import { defineSubcommand } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { commonFlags, namespaceOf } from "../flags/common";
import { watchEnd, whenAborted } from "../interruption";
import { liveSnapshot, openNode } from "../open-node";
import { painterFor } from "../output";
import { findPod, podsOfWorkload, workloadsNamed } from "../pod-names";
import { parseSelector, refuseMixedSelection } from "../selector";
import { canRedraw, type Display, printPage, screenDisplay } from "../status/displays";
import { widthOf } from "../status/fit";
import type { Page } from "../status/query";
import { formatTable } from "../status/table";
import { SORT_KEYS, sorted, usageTable } from "../top/table";
import { measure, type PodUsage } from "../top/usage";

const WINDOW_MS = SECOND;
const WATCH_WINDOW_MS = 2 * SECOND;

const topFlags = {
  "all-namespaces": { type: "boolean", alias: "A", description: "Every namespace" },
  selector: textArg("SELECTOR", "Only pods with these labels: app=web,tier!=db", { alias: "l" }),
  containers: { type: "boolean", description: "A row for each container" },
  "sort-by": {
    type: "string",
    choices: SORT_KEYS,
    default: "name",
    description: "The order; of CPU and memory, the most first",
  },
  watch: { type: "boolean", alias: "w", description: "Keep measuring" },
  output: { type: "string", alias: "o", choices: ["json"], description: "Print the figures, in millicores and bytes" },
  ...commonFlags,
} as const satisfies Flags;

type TopFlags = FlagValues<typeof topFlags>;

export default defineSubcommand({
  meta: { name: "top", description: "Show pods' CPU and memory, against their requests (/R) and limits (/L)" },
  usage: "[POD|KIND/NAME...] [flags]",
  examples: [
    ["See what the pods use", "podwright top"],
    ["Keep an eye on the hungriest, in every namespace", "podwright top -A --sort-by memory --watch"],
    ["See each container of a Deployment", "podwright top deployment/web --containers"],
  ],
  positionals: ["pods"],
  args: topFlags,
  async run({ flags, positionals, rest = [] }) {
    const names = [...positionals, ...rest];
    refuseMixedSelection(names, flags);
    const select = selectorFor(flags, names);
    const look = async (windowMs: number): Promise<Page> => {
      const node = await openNode(flags);
      return pageOf(flags, await measure(node, select(await liveSnapshot(node)), systemClock, windowMs));
    };
    const first = await look(WINDOW_MS);
    if (!flags.watch) return void (await printPage(first, flags.output));

    const redraws = canRedraw() && !flags.output;
    const display: Display = redraws
      ? screenDisplay()
      : { show: (page) => printPage({ ...page, lines: [...page.lines, ""] }, flags.output) };
    const ended = whenAborted(watchEnd());
    try {
      for (let page: Page | undefined = first; page; ) {
        await display.show(page);
        // Pods, the agent and the engine may go and come back.
        const next = look(WATCH_WINDOW_MS).catch((error): Page => {
          if (!(error instanceof AgentGone || isFailure(error, "not-found") || isFailure(error, "no-engine")))
            throw error;
          return { ...pageOf(flags, []), notices: [{ label: "note", text: error.message }] };
        });
        page = await Promise.race([
          ended,
          Promise.all([next, sleep(systemClock, WATCH_WINDOW_MS)]).then(([one]) => one),
        ]);
      }
    } finally {
      display.close?.();
    }
  },
});

type Select = (snapshot: Snapshot) => PodView[];

function selectorFor(flags: TopFlags, typed: string[]): Select {
  const namespace = namespaceOf(flags);
  const selector = flags.selector === undefined ? undefined : parseSelector(flags.selector);
  return (snapshot) => {
    // kubectl's users type `top pods`.
    const isKeyword =
      /^(po|pods?)$/.test(typed[0] ?? "") && !snapshot.pods.some(({ pod }) => pod.metadata.name === typed[0]);
    const names = typed.slice(isKeyword ? 1 : 0);
    const named = names.flatMap((name) => {
      const isPod = snapshot.pods.some(({ pod }) => fullName(pod.metadata) === fullName({ namespace, name }));
      const workloads = isPod ? [] : workloadsNamed(snapshot, namespace, name);
      return workloads.length > 0
        ? workloads.flatMap((one) => podsOfWorkload(snapshot, one))
        : [findPod(snapshot, namespace, name)];
    });
    return snapshot.pods.filter((view) => {
      if (names.length > 0) return named.includes(view);
      const { metadata } = view.pod;
      return (flags["all-namespaces"] || metadata.namespace === namespace) && (selector?.(metadata.labels) ?? true);
    });
  };
}

function pageOf(flags: TopFlags, pods: PodUsage[]): Page {
  const { containers, "all-namespaces": namespaces, "sort-by": sortBy } = flags;
  const scope = namespaces ? "" : ` in namespace ${namespaceOf(flags)}`;
  return {
    lines: formatTable(
      usageTable(pods, { namespaces, containers, sortBy }),
      painterFor(process.stdout),
      widthOf(process.stdout),
    ),
    data: { items: sorted(pods, sortBy) },
    items: new Map(),
    problems: [],
    notices:
      pods.length === 0
        ? [{ label: "note", text: `no running pod to measure${scope}. See \`podwright status\`.` }]
        : [],
  };
}
