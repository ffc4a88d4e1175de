import { stateFolderPath } from "../../core/host/state-folder";
import { Failure } from "../../core/lib/errors";
import { printable } from "../../core/lib/text";
import type { RestartRequest, SyncChange, SyncResult } from "../../core/model/sync";
import type { Snapshot } from "../../core/model/view";
import { defineSubcommand } from "../args/command";
import type { Flags, FlagValues } from "../args/flag";
import { commonFlags, namespaceOf } from "../flags/common";
import { nodeFlags, nodeSettings } from "../flags/node";
import { liveSnapshot } from "../open-node";
import { complain } from "../output";
import { findTarget, labelOf } from "../pod-names";
import { namespaceOption } from "../status/wording";
import { viewsOf } from "../sync/assess";
import { conclude } from "../sync/conclude";
import { waitFlags, waitLimitOf } from "../sync/flags";
import { runsForEver } from "../sync/goal";
import { ProgressPrinter } from "../sync/progress";
import { printPodList, resultLine, subjectOf } from "../sync/report";
import { type SyncSession, warnOfUnused, withSession } from "../sync/session";
import { waitForChanges } from "../sync/wait";

const restartFlags = {
  stale: {
    type: "boolean",
    description: "Only pods whose image, ConfigMap or Secret has changed; with no name, all such",
  },
  "all-namespaces": { type: "boolean", alias: "A", description: "With --stale: in every namespace" },
  ...waitFlags,
  ...nodeFlags,
  ...commonFlags,
} as const satisfies Flags;

const UNANSWERED = "the agent went before it answered. `podwright status` shows whether the restart has begun.";

type RestartFlags = FlagValues<typeof restartFlags>;

interface Selection {
  targets: RestartRequest["targets"];
  /** Some stale pods are left out, because their new image does not work. */
  refused: boolean;
}

export default defineSubcommand({
  meta: { name: "restart", description: "Replace pods by a rolling update, run a Job again, or run a CronJob now" },
  usage: "POD|KIND/NAME... [flags]",
  examples: [
    ["Replace a Deployment's pods, with no failed request", "podwright restart deployment/web"],
    ["Take up rebuilt images and edited ConfigMaps and Secrets", "podwright restart --stale"],
    ["Run a CronJob now, to its end", "podwright restart --wait completed cronjob/backup"],
  ],
  positionals: ["pods"],
  args: restartFlags,
  configured: Object.keys(nodeFlags),
  outlastsConnection: true,
  async run({ flags, positionals, rest = [] }, typed) {
    const names = [...positionals, ...rest];
    if (names.length === 0 && !flags.stale)
      throw new Failure("usage", "name a pod or a workload, or give --stale: podwright restart deployment/NAME");
    if (flags["all-namespaces"] && names.length > 0)
      throw new Failure("usage", "a name belongs to one namespace. Use -n instead of -A.");
    const settings = nodeSettings(flags);
    const limit = waitLimitOf(flags, "restart")();
    const progress = new ProgressPrinter();
    let sent = false;
    let first: (SyncResult & Selection & { someEnd: boolean }) | undefined;
    return withSession(stateFolderPath(flags["state-dir"]), settings, limit, async (session) => {
      if (first) {
        await session.node.restart({ targets: first.targets, resume: true });
      } else {
        // A Job that is restarted twice runs twice.
        if (sent) throw new Failure("failed", UNANSWERED);
        const snapshot = await liveSnapshot(session.node);
        const { targets, refused } = await targetsOf(flags, names, session, snapshot);
        sent = true;
        const result = await session.node.restart({ targets });
        first = { ...result, targets, refused, someEnd: result.changes.some((change) => canEnd(change, snapshot)) };
        for (const change of result.changes) resultLine(flags, describeRestart(change, namespaceOf(flags)));
        if (session.agentRunning) warnOfUnused(typed);
      }
      const expectation = {
        goal: flags.wait === "completed" && !first.someEnd ? "ready" : flags.wait,
        someEnd: first.someEnd,
        begunAt: limit.begunAt,
        dependenciesChanged: false,
        // The new pod is there by the time of the answer.
        stillWanted: async () => [],
      } as const;
      const results = await waitForChanges(session, first.changes, expectation, progress);
      const succeeded = await conclude(flags, session, results, limit);
      if (flags.output) printPodList(results.flatMap(viewsOf).map(({ pod }) => pod));
      return succeeded && !first.refused ? 0 : 1;
    });
  },
});

async function targetsOf(
  flags: RestartFlags,
  names: string[],
  { node }: SyncSession,
  snapshot: Snapshot,
): Promise<Selection> {
  const { workloads } = snapshot;
  const named = names.map((name) => findTarget(snapshot, namespaceOf(flags), name));
  if (!flags.stale) return { targets: named, refused: false };
  let refused = false;
  const targets = (await node.stale()).flatMap(({ namespace, name, uid, reasons, failing }) => {
    const pod = { kind: "Pod", namespace, name };
    const owner = workloads.find(({ pods }) => pods.some((one) => one.uid === uid));
    const isNamed = named.some((target) =>
      [pod, owner].some((one) => one?.kind === target.kind && one.name === target.name),
    );
    if ((!flags["all-namespaces"] && namespace !== namespaceOf(flags)) || (names.length > 0 && !isNamed)) return [];
    const paused = owner?.condition === "Paused";
    const text = `${subjectOf(pod, namespaceOf(flags))} is stale: ${reasons.join(", and ")}`;
    if (paused) complain("warning", `${text}. It stays, since ${labelOf(owner)} is paused.`);
    else if (failing) {
      refused = true;
      const force = `podwright restart ${owner ? labelOf(owner) : name}${namespaceOption(namespace)}`;
      const why = `that image is not working in pod ${failing.failsIn}`;
      complain("error", `${text}. It stays, since ${why}. Mend the image, or restart all the same: ${force}`);
    } else resultLine(flags, printable(text));
    return paused || failing ? [] : pod;
  });
  if (targets.length === 0 && !refused) complain("note", "nothing to do: there is no stale pod to restart.");
  return { targets, refused };
}

function canEnd({ kind, namespace, name }: SyncChange, { pods }: Snapshot): boolean {
  if (kind !== "Pod") return kind === "Job" || kind === "CronJob";
  return pods.some(
    ({ pod }) => pod.metadata.namespace === namespace && pod.metadata.name === name && !runsForEver(pod),
  );
}

function describeRestart(change: SyncChange, namespace: string): string {
  const { kind, run, strategy } = change;
  const what = run ? `running now, as job/${run}` : kind === "Job" ? "running again" : "restarting";
  return printable(`${subjectOf(change, namespace)} ${what}${strategy ? ` (${strategy})` : ""}`);
}
