// `npm run bench`: installs the peers, and measures them and podwright in namespaces that end with the run.

import { copyFileSync, existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { whenAborted } from "../../cli/interruption";
import { complain, print, say } from "../../cli/output";
import { formatDuration } from "../../core/lib/duration";
import { Failure, messageOf } from "../../core/lib/errors";
import { build } from "../../scripts/build";
import { clusterPath } from "../../scripts/lab/cluster-programs";
import { writeImages } from "../../scripts/lab/image-archives";
import { canIsolate, enterIsolation, isolatedCgroup, removeCgroup, runIsolated } from "../../scripts/lab/isolation";
import { LATEST_RELEASE, releasedBinary } from "../../scripts/lab/past-releases";
import { runTool } from "../../scripts/tool";
import { cgroupTrees } from "./cgroups";
import { installCoreDns } from "./contenders/coredns";
import { PODMAN_CGROUP } from "./contenders/podman";
import { installForRoutes, installPeers } from "./install";
import { writeFile } from "./lab";
import { describeMachine } from "./machine";
import { HELP, type Options, parseOptions } from "./options";
import { participants, runSections } from "./plan";
import { asJson, asMarkdown, type Run } from "./report";

const INTERRUPTED = 130;

async function main(): Promise<number> {
  const options = parseOptions(process.argv.slice(2));
  if (options === "help") {
    print(HELP);
    return 0;
  }
  if (isolatedCgroup()) return measure(options);

  const contenders = participants(options);
  if (!(await canIsolate())) throw new Failure("failed", "the benchmark needs root on Linux, to make namespaces");
  await installPeers(contenders);
  if (options.sections.includes("routes")) await installForRoutes();
  if (options.sections.includes("dns") || options.sections.includes("rollout")) await installCoreDns();
  // Nothing inside can reach a proxy.
  for (const name of Object.keys(process.env)) if (/^\w+_proxy$/i.test(name)) delete process.env[name];
  // Where another podman has made it, it stays, with the empty cgroups that ours leaves there.
  const cgroupIsOurs =
    contenders.includes("podman") && !cgroupTrees().some((tree) => existsSync(join(tree, PODMAN_CGROUP)));
  try {
    return await runIsolated();
  } finally {
    if (cgroupIsOurs) await removeCgroup(PODMAN_CGROUP);
  }
}

/** Exits with 1 when a measurement failed. A missed target is a result. */
async function measure(options: Options): Promise<number> {
  const interrupted = await enterIsolation();
  process.env.PATH = clusterPath() ?? process.env.PATH;
  const given = process.env.PODWRIGHT_BINARY;
  const built = join(tmpdir(), "built");
  if (!given) await build(built);
  const binary = freshCopy(given ?? built, "podwright");
  const released = participants(options).includes("released")
    ? freshCopy(await releasedBinary(LATEST_RELEASE), "released")
    : undefined;
  const equipment = { binary, released, images: await writeImages(join(tmpdir(), "images")) };
  const machine = await describeMachine(binary, participants(options));
  const run: Run = { startedAt: new Date(), machine, options, tables: [], finished: false };
  const save = (): string => writeFile(options.jsonFile, asJson(run));
  const step = (what: string): void => {
    save();
    say(`[${formatDuration(Date.now() - run.startedAt.getTime())}] ${what}`);
  };

  const sections = runSections(equipment, options, { tables: run.tables, step }).then(
    () => Object.assign(run, { finished: true }),
    (error) => complain("error", messageOf(error)),
  );
  await Promise.race([sections, whenAborted(interrupted)]);
  await Bun.write(Bun.stdout, `${asMarkdown(run)}\n`);
  say(`\nEvery sample is in ${save()}`);
  if (interrupted.aborted) return INTERRUPTED;
  return run.finished && !run.tables.some(({ results }) => results.failed) ? 0 : 1;
}

/** How much of a file is resident depends on how it came into the page cache, so all come there the same way. */
function freshCopy(executable: string, name: string): string {
  const copy = join(tmpdir(), name);
  copyFileSync(executable, copy);
  return copy;
}

await runTool(main);
