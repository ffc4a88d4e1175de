import { existsSync } from "node:fs";
import { createInterface } from "node:readline/promises";
import { listClaims } from "../../core/agent/claim-report";
import { offlineView } from "../../core/agent/offline-view";
import { refuseIfAgentRuns, removeNode, removeUnusedStateFolder } from "../../core/agent/remove-node";
import { keptForVolume } from "../../core/control/claim-deletion";
import { prepareStateFolder } from "../../core/host/state-folder";
import { Failure } from "../../core/lib/errors";
import { plural, printable } from "../../core/lib/text";
import { fullName, type ObjectName } from "../../core/model/pod";
import type { PodView } from "../../core/model/view";
import { standInLogger } from "../agent-log";
import type { NodeSettings } from "../flags/node";
import { complain, outputs, say } from "../output";
import { fitTo } from "../status/fit";
import type { WaitFlags, WaitLimit } from "./flags";
import { printPodList, resultLine, subjectOf } from "./report";

export interface DeleteAllOptions {
  stateDir: string;
  settings: NodeSettings;
  flags: Pick<WaitFlags, "output"> & Record<"volumes" | "yes" | "dry-run", boolean>;
  graceSeconds?: number;
  beginWaiting(): WaitLimit;
}

const subject = (kind: string, name: ObjectName): string => printable(subjectOf({ kind, ...name }, "default"));

/** `sync --delete --all`. Returns the exit code. */
export async function deleteAll({
  stateDir,
  settings,
  flags,
  graceSeconds,
  beginWaiting,
}: DeleteAllOptions): Promise<number> {
  if (existsSync(stateDir)) refuseIfAgentRuns(prepareStateFolder(stateDir));
  const view = offlineView({ stateDir, ...settings });
  const [{ pods, services, workloads, engineError }, { node }] = await Promise.all([view.snapshot(), view.report()]);
  if (engineError) throw new Failure("no-engine", engineError);
  const claimsWithData = () => listClaims(stateDir).filter(({ path, volume, keptFor }) => path && !volume && !keptFor);
  const doomed = flags.volumes ? claimsWithData() : [];
  const objects = [
    ...workloads.map((one) => subject(one.kind, one)),
    ...services.map((one) => subject("Service", one)),
  ];
  const finish = (): void => {
    if (flags.output) printPodList(pods.map(({ pod }) => pod));
    for (const claim of listClaims(stateDir))
      if (claim.keptFor) complain("note", `${keptForVolume(claim, claim.keptFor)}.`);
    // Listed anew: a sync may have made some while the question was open.
    const spared = claimsWithData().filter((claim) => !doomed.map(fullName).includes(fullName(claim)));
    if (spared.length > 0) {
      const kept = `the data of ${plural(spared.length, "claim")} stays in ${stateDir}/claims`;
      complain("note", `${kept}. To remove it, ${flags.volumes ? "run this again" : "add --volumes"}.`);
    }
  };

  if (flags["dry-run"]) {
    for (const one of [...objects, ...pods.map(({ pod }) => subject("Pod", pod.metadata))])
      resultLine(flags, `${one} would be deleted`);
    for (const claim of doomed) resultLine(flags, `${subject("PersistentVolumeClaim", claim)} would lose its data`);
    finish();
    return 0;
  }
  if (process.stdin.isTTY && !flags.yes) {
    const data =
      doomed.length > 0
        ? `The data of these claims goes too, for good: ${doomed.map(fullName).join(", ")}.`
        : "No claim loses data.";
    const counts = `${plural(pods.length, "pod")} and ${plural(services.length, "Service")}`;
    await confirm(`This removes all of node ${node.name} (${stateDir}), in every namespace: ${counts}. ${data}`);
  }

  const limit = beginWaiting();
  const stopping = new Map<string, string>();
  const onProgress = (present: PodView[]): void => {
    const now = new Map(present.map(({ pod }) => [fullName(pod.metadata), subject("Pod", pod.metadata)]));
    for (const [key, name] of now) if (!stopping.has(key)) resultLine(flags, `${name} deleting`);
    for (const [key, name] of stopping) if (!now.has(key)) resultLine(flags, `${name} deleted`);
    stopping.clear();
    for (const [key, name] of now) stopping.set(key, name);
  };
  const existed = existsSync(stateDir);
  const left = await removeNode(
    { ...settings, stateDir: prepareStateFolder(stateDir), logger: standInLogger() },
    { graceSeconds, claims: doomed, signal: limit.signal, onProgress, onNote: (text) => complain("note", text) },
  );
  for (const { pod, syncProblem } of left) {
    const why = syncProblem ? `: ${syncProblem}` : "";
    complain("error", `${subject("Pod", pod.metadata)} was still there ${limit.cutShort()}${why}`);
  }
  if (left.length > 0) throw new Failure("failed", "the node is not removed yet. Run the same command to go on.");
  // It was made only to look for containers that have lost it.
  if (!existed) removeUnusedStateFolder(stateDir);
  for (const one of objects) resultLine(flags, `${one} deleted`);
  resultLine(flags, `node ${node.name} has no containers, rules or mounts left`);
  finish();
  return 0;
}

async function confirm(warning: string): Promise<void> {
  say(fitTo(process.stderr, warning));
  await outputs.flush();
  const lines = createInterface({ input: process.stdin, terminal: false });
  process.stderr.write("Go on? [y/N] ");
  const { value: answer = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new Failure("failed", "nothing was removed.");
}
