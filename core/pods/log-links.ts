import { readdirSync, readFileSync, readlinkSync, rmdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Clock, MINUTE } from "../lib/clock";
import { codeOf, isUnanswered, messageOf, quietly } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { fittedName } from "../lib/text";
import { WorkQueue } from "../lib/work-queue";
import type { Instance, PodRecord } from "../model/record";
import type { ContainerLogs } from "../model/runtime";
import type { PodRecords } from "../store/pod-records";
import { makePublicFolder } from "../volumes/files";

/**
 * This file in each pod's folder holds the node's owner label, since a kubelet or another node may have folders there
 * too.
 */
const OWNER_FILE = ".podwright";
const SUFFIX = ".log";

export interface LogLinksOptions {
  /** This is a folder such as /var/log/pods. The folder `containers` is beside it. */
  podsDir: string;
  owner: string;
  records: Pick<PodRecords, "all" | "changes">;
  runtime: ContainerLogs;
  clock: Clock;
  logger: Logger;
  signal: AbortSignal;
}

/** A LinkedRun is one run of a container: `link` points to the engine's log file, and `alias` to `link`. */
interface LinkedRun {
  instance: Instance;
  link: string;
  alias: string;
}

/** Keeps the links by which collectors find containers' logs, laid out as the kubelet and cri-dockerd do it. */
export function linkPodLogs({ podsDir, owner, records, runtime, clock, logger, signal }: LogLinksOptions): void {
  const aliasDir = join(dirname(podsDir), "containers");
  let complaint: string | undefined;

  function folderOf({ pod: { metadata } }: PodRecord): string {
    return join(podsDir, fittedName(`${metadata.namespace}_${metadata.name}`, `_${metadata.uid}`));
  }

  function runsOf(record: PodRecord | undefined): LinkedRun[] {
    if (!record || record.reclaimed) return [];
    const { namespace, name } = record.pod.metadata;
    return Object.entries(record.containers).flatMap(([container, { current, previous }]) =>
      [current, previous].flatMap((instance) => {
        if (!instance) return [];
        const alias = fittedName(`${name}_${namespace}_${container}`, `-${instance.id.id}${SUFFIX}`);
        const link = join(folderOf(record), container, instance.attempt + SUFFIX);
        return { instance, link, alias: join(aliasDir, alias) };
      }),
    );
  }

  const isOurs = (folder: string): boolean => quietly(() => readFileSync(join(folder, OWNER_FILE), "utf8")) === owner;

  function claim(folder: string): void {
    if (isOurs(folder)) return;
    makePublicFolder(folder);
    if (readdirSync(folder).length > 0) throw new Error(`${folder} has files that this node did not make`);
    writeFileSync(join(folder, OWNER_FILE), owner);
  }

  async function add(folder: string, { instance, link, alias }: LinkedRun): Promise<void> {
    if (targetOf(alias) === link && targetOf(link) !== undefined) return;
    const file = await runtime.logFile(instance.id);
    if (!file) return;
    claim(folder);
    for (const [path, target] of [
      [link, file],
      [alias, link],
    ] as const) {
      if (targetOf(path) === target) continue;
      makePublicFolder(dirname(path));
      // The link may be left from an earlier pod: a manifest that is put back has its old UID, and counts runs from 0.
      if (path === link && targetOf(link) !== undefined) rmSync(link);
      symlinkSync(target, path);
    }
  }

  /** prune removes only links, so the folder stays if someone has put a file in it. */
  function prune(folder: string, wanted: LinkedRun[]): void {
    if (!isOurs(folder)) return;
    const kept = new Set(wanted.flatMap(({ link, alias }) => [link, alias]));
    for (const alias of pathsIn(aliasDir))
      if (!kept.has(alias) && targetOf(alias)?.startsWith(`${folder}/`)) rmSync(alias);
    for (const container of pathsIn(folder)) {
      for (const link of pathsIn(container)) if (!kept.has(link) && targetOf(link) !== undefined) rmSync(link);
      quietly(() => rmdirSync(container));
    }
    if (pathsIn(folder).length > 1) return;
    rmSync(join(folder, OWNER_FILE));
    rmdirSync(folder);
  }

  const queue = new WorkQueue({
    clock,
    signal,
    concurrency: 4,
    maxRetryMs: MINUTE,
    async work(folder) {
      const record = records.all().find((one) => folderOf(one) === folder);
      const runs = runsOf(record);
      prune(folder, runs);
      for (const run of runs) await add(folder, run);
      return undefined;
    },
    onFailure(_folder, error) {
      // The warning is given once for each cause, and not for each pod.
      const cause = codeOf(error) ?? messageOf(error);
      if (isUnanswered(error) || cause === complaint) return;
      complaint = cause;
      const message = `Cannot link containers' logs: ${messageOf(error)}. Name another --pod-logs-dir, or /dev/null for none.`;
      logger.warn(message, { reason: "LogLinkFailed" });
    },
  });

  const aliasesOf = (record: PodRecord | undefined): string[] => runsOf(record).map(({ alias }) => alias);
  records.changes.listen(({ before, after }) => {
    if (Bun.deepEquals(aliasesOf(before), aliasesOf(after))) return;
    for (const record of [before, after]) if (record) queue.add(folderOf(record));
  });
  for (const folder of [...pathsIn(podsDir).filter(isOurs), ...records.all().map(folderOf)]) queue.add(folder);
}

function pathsIn(folder: string): string[] {
  return (quietly(() => readdirSync(folder)) ?? []).map((name) => join(folder, name));
}

/** Returns undefined if the path is not a symbolic link. */
function targetOf(path: string): string | undefined {
  return quietly(() => readlinkSync(path));
}
