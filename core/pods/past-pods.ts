import { SECOND, withDeadline } from "../lib/clock";
import { quietly } from "../lib/errors";
import { crashOf } from "../lifecycle/crash";
import { type ContainerID, sameContainer } from "../model/container-id";
import type { KeptLog, PastRun } from "../model/history";
import { allContainers, defaultContainerName, WORKLOAD_ANNOTATION } from "../model/pod";
import { containerRecord, type Instance, type PodRecord } from "../model/record";
import { traitsOf } from "../model/source-traits";
import type { WorkerDeps } from "./worker-context";

export const KEPT_LINES = 1000;
export const KEPT_BYTES = 128 * 1024;
/** A container's removal waits this long for its log, and then goes ahead without it. */
const READ_TIMEOUT_MS = 2 * SECOND;
const LONGEST_STAMP = 40;

type Keeper = Pick<WorkerDeps, "history" | "runtime" | "clock" | "store">;

/** A cluster has its own events and log collectors, so nothing is kept of its pods. */
function isRemembered(record: PodRecord): boolean {
  return traitsOf(record).objects === "catalog";
}

function runsOf(record: PodRecord): { container: string; run: Instance }[] {
  return allContainers(record.pod).flatMap(({ name }) => {
    const { previous, current } = containerRecord(record, name);
    return [previous, current].flatMap((run) => (run ? { container: name, run } : []));
  });
}

/** keepLog stores the end of a container's log before it is removed, if it is one of its pod's last runs. It never rejects. */
export async function keepLog({ history, runtime, clock }: Keeper, record: PodRecord, id: ContainerID): Promise<void> {
  const container = runsOf(record).find(({ run }) => sameContainer(run.id, id))?.container;
  if (!history || !container || !isRemembered(record) || history.hasLog(id)) return;
  const end = await withDeadline(clock, { what: "reading the log", timeoutMs: READ_TIMEOUT_MS }, async (signal) =>
    endOf(await runtime.logs(id, { tailLines: KEPT_LINES, timestamps: true, signal })),
  ).catch(() => undefined);
  const { namespace, name } = record.pod.metadata;
  if (end) history.putLog(id, { namespace, name, container, ...end });
}

/** Returns the last lines that fit in KEPT_BYTES. A longer line keeps its time and its end. */
async function endOf(chunks: AsyncIterable<Uint8Array>): Promise<Pick<KeptLog, "lines" | "cut">> {
  const lines: string[] = [];
  let [bytes, cut] = [0, false];
  for await (const chunk of chunks) {
    const text = Buffer.from(chunk).toString("latin1");
    for (const piece of text.match(/[^\n]*\n|[^\n]+/g) ?? []) {
      const begun = lines.at(-1)?.endsWith("\n") ? "" : (lines.pop() ?? "");
      let line = begun + piece;
      if (line.length > KEPT_BYTES) {
        line = line.slice(0, line.indexOf(" ") + 1) + line.slice(LONGEST_STAMP - KEPT_BYTES);
        cut = true;
      }
      lines.push(line);
      bytes += line.length - begun.length;
      while (bytes > KEPT_BYTES && lines.length > 1) {
        bytes -= lines.shift()?.length ?? 0;
        cut = true;
      }
    }
  }
  return { lines, cut: cut || lines.length >= KEPT_LINES };
}

/** keepPod stores a pod's last runs and its events, just before its record is removed. */
export function keepPod({ history, store, clock }: Keeper, record: PodRecord): void {
  if (!history || !isRemembered(record)) return;
  const { pod, app, createdAt, deletion } = record;
  const { namespace, name, uid, annotations, labels } = pod.metadata;
  const goneAt = clock.now();
  const runs = runsOf(record).map(
    ({ container, run }): PastRun => ({
      id: run.id,
      container,
      endedAt: run.exit?.finishedAt ?? goneAt,
      crash: crashOf(run),
      hasLog: history.hasLog(run.id),
    }),
  );
  history.putPod({
    namespace,
    name,
    uid,
    createdAt,
    goneAt,
    cause: deletion?.reason ?? "it was deleted",
    workload: annotations?.[WORKLOAD_ANNOTATION],
    job: labels?.["job-name"],
    app,
    defaultContainer: defaultContainerName(pod),
    runs,
    events: quietly(() => store.events(uid)) ?? [],
  });
}
