// `npm run test:guest`: runs test/guest on cgroup v2 under systemd, in an emulated machine that it reboots between files.

import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { print, say } from "../cli/output";
import { MINUTE } from "../core/lib/clock";
import { Failure } from "../core/lib/errors";
import { build } from "./build";
import { makeScratchFolder, removeFolder } from "./lab/folders";
import { buildGuestImage, GUEST_FOLDER, guestCommand, makeDisk } from "./lab/guest";
import { ensurePackages } from "./lab/packages";
import { totalOf } from "./lab/test-report";
import { BINARY, interruption, isRoot, ROOT, run, runTool, showOutput } from "./tool";

const TIMEOUT_MS = 90 * MINUTE;
const TEST_TIMEOUT_MS = 15 * MINUTE;
/** The files of each boot. Their names keep them out of `npm test`. */
const BOOTS = [["nfs"], ["nfs-rebooted"], ["cgroups", "eviction"], ["rebooted", "rootless"], ["containerd"]];
const SOURCES = ["cli", "core", "examples", "scripts", "test", "package.json", "tsconfig.json"];
const BOOT_ENDED = "This boot's tests are over.";

/** Arguments that name files of `BOOTS` choose those files. The other arguments go to `bun test`. */
function choose(args: string[]): { boots: string[][]; testArgs: string[] } {
  const nameOf = (arg: string): string => basename(arg, ".guest.ts");
  const isFile = (arg: string, index: number): boolean =>
    BOOTS.flat().includes(nameOf(arg)) && !args[index - 1]?.startsWith("-");
  const named = args.filter(isFile).map(nameOf);
  const boots = BOOTS.map((names) => names.filter((name) => named.length === 0 || named.includes(name)));
  return {
    boots: boots.filter((names) => names.length > 0),
    testArgs: args.filter((arg, index) => !isFile(arg, index)),
  };
}

const { boots, testArgs } = choose(process.argv.slice(2));

/** What the guest runs at each boot. */
function guestMain(): string {
  const files = boots.map((names) => `"${names.map((name) => `./test/guest/${name}.guest.ts`).join(" ")}"`);
  return `#!/bin/bash
cd ${GUEST_FOLDER}
export DOCKER_HOST=unix:///run/docker.sock PODWRIGHT_BINARY=/usr/local/bin/podwright NO_COLOR=1
# Emulating code that has just been compiled costs more than it saves. The agent does not inherit this.
export BUN_JSC_useJIT=0
echo >> boots
boot=$(wc -l < boots)
set -- ${files.join(" ")}
files=\${!boot}
if [ $boot -lt $# ]; then next=reboot; else next=poweroff; fi
echo "Linux $(uname -r), $(docker info -f 'Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}}, {{.CgroupDriver}} driver')"
./bun test --timeout=${TEST_TIMEOUT_MS} --preload=./test/guest/set-up.ts --reporter=junit --reporter-outfile=$boot.xml \\
  ${testArgs.map(Bun.$.escape).join(" ")} $files
CODE=$? ./bun -p "require('./scripts/lab/test-report').summarise(await Bun.file('$boot.xml').text(), +Bun.env.CODE)"
echo "${BOOT_ENDED}"
systemctl $next
`;
}

async function makeWorkDisk(folder: string): Promise<string> {
  const work = join(folder, "work");
  mkdirSync(work);
  await run("cp", "--recursive", ...SOURCES.map((name) => join(ROOT, name)), work);
  // Bun is copied once, and the other tools not at all.
  const tools = ["bun", "@oven", "@biomejs", "typescript", "@typescript"].map((name) => `--exclude=./${name}`);
  await run(
    "tar",
    "--create",
    "--file",
    join(folder, "modules.tar"),
    ...tools,
    "--directory",
    join(ROOT, "node_modules"),
    ".",
  );
  await run(
    "tar",
    "--extract",
    "--file",
    join(folder, "modules.tar"),
    "--directory",
    work,
    "--one-top-level=node_modules",
  );
  copyFileSync(process.execPath, join(work, "bun"));
  copyFileSync(process.env.PODWRIGHT_BINARY || BINARY, join(work, "podwright"));
  writeFileSync(join(work, "main"), guestMain(), { mode: 0o755 });
  const disk = join(folder, "work.disk");
  await makeDisk(work, disk, "work");
  return disk;
}

await runTool(async () => {
  if (!isRoot() || process.arch !== "x64") throw new Failure("usage", "the guest needs root on x86-64");
  await ensurePackages(["qemu-system-x86", "mmdebstrap", "e2fsprogs"], "The guest");
  await Promise.all([buildGuestImage(), process.env.PODWRIGHT_BINARY || build()]);
  const signal = AbortSignal.any([interruption(), AbortSignal.timeout(TIMEOUT_MS)]);
  const folder = makeScratchFolder();
  try {
    const consoleLog = join(folder, "console.log");
    const command = guestCommand(await makeWorkDisk(folder), consoleLog);
    say(`Booting the guest. Its console goes to ${consoleLog}`);
    const { output, code } = await showOutput(command, process.env, signal);
    const outputs = output.split(BOOT_ENDED).slice(0, -1);
    if (outputs.length < boots.length)
      say(`The guest's console ends:\n${readFileSync(consoleLog, "utf8").slice(-2000)}`);
    const total = totalOf(boots.map((_, index) => ({ output: outputs[index] ?? "", code })));
    print(total);
    return total.endsWith(" 0 failed") ? 0 : 1;
  } finally {
    removeFolder(folder);
  }
});
