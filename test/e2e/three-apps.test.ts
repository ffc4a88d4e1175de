import { expect } from "bun:test";
import { isDownloaded, SERVERS } from "../../scripts/lab/debian-image";
import { isRoot } from "../../scripts/tool";
import { eventually } from "../support/eventually";
import { testNeeding } from "../support/needs";
import { testNode } from "../support/node";
import { otherHost } from "../support/other-host";
import type { ProcessResult, TestProcess } from "../support/process";
import { appImages } from "../support/three-apps/images";
import { APPS, folderOf, writeFolder } from "../support/three-apps/manifests";
import { type Command, firstRevision, type Operation, planOperations } from "../support/three-apps/plan";
import { RunningApp } from "../support/three-apps/running-app";

/** `npm run test:apps` has 200. */
const OPERATIONS = Number(process.env.PODWRIGHT_OPERATIONS ?? 6);
const SEED = Number(process.env.PODWRIGHT_SEED ?? 21);
const CHECK_ROWS_EVERY = 10;

function expectResult({ code, stdout, stderr }: ProcessResult, command: Command, agentWasKilled: boolean) {
  const { app, args, declared, revision, rollsBackTo } = command;
  expect(code).toBe(declared.broken ? 1 : 0);
  if (declared.broken) expect(stderr).toContain(`version ${declared.version} is broken`);
  if (rollsBackTo) expect(stdout).toContain(`app ${app.name} goes back to revision ${rollsBackTo}\n`);
  // An agent may be killed after it has stored the revision and before it answers.
  if (args[0] !== "restart" && !agentWasKilled)
    expect(stderr).toContain(`app ${app.name} is at revision ${revision}\n`);
}

testNeeding("root on Debian or Ubuntu", isRoot() && isDownloaded(SERVERS))(
  "three apps lose no row through random deploys, renames, prunes, rollbacks and kills, and no untouched app fails a request",
  async () => {
    await using cleanUp = new AsyncDisposableStack();
    const images = await appImages(cleanUp);
    const far = cleanUp.use(await otherHost());
    const node = cleanUp.use(testNode());
    const agents = [await node.startAgent()];
    const commands: TestProcess[] = [];
    let killsInCommands = 0;

    await Promise.all(
      APPS.map(async (app) => {
        await images.build(app, 1);
        writeFolder(node.dir, app, firstRevision(app));
        expect(await node.cli(["sync", folderOf(app)])).toMatchObject({ code: 0 });
      }),
    );
    const apps = APPS.map((app) => cleanUp.use(new RunningApp(app, node, far)));
    const allAnswerAgain = async () => {
      const before = apps.map(({ load }) => load.answersSoFar().length);
      const haveAnswered = () => apps.every(({ load }, index) => load.answersSoFar().length > before[index]);
      await eventually(haveAnswered, { what: "each app to answer the load" });
    };
    await allAnswerAgain();

    async function killAgent({ afterMs, downMs }: Operation["kill"], running?: TestProcess) {
      if (running) await Promise.race([Bun.sleep(afterMs), running.result]);
      if (running?.running) killsInCommands++;
      expect((await agents.at(-1).stop("SIGKILL")).code).toBe(137);
      await Bun.sleep(downMs);
      agents.push(await node.startAgent());
    }

    async function carryOut(command: Command, kill: Operation["kill"], touched: RunningApp) {
      const { app, args, build, declared, serving } = command;
      if (build) await images.build(app, build);
      if (args[0] === "sync") writeFolder(node.dir, app, declared);
      const from = Date.now();
      const running = node.spawn([...args, "--timeout", "60s"], { stdin: "" });
      commands.push(running);
      const ended = running.result.then(() => Date.now());
      // `restart` does not repeat a request that got no answer, since a Job would then run twice.
      if (kill && args[0] === "restart") await running.waitFor(/ restarting/);
      if (kill) await killAgent(kill, running);
      expectResult(await running.result, command, kill !== undefined);
      if (command.replacesDatabase) touched.outages.push({ from, to: await ended });
      touched.expected = { declared, serving };
    }

    async function perform({ command, kill }: Operation, checksRows: boolean) {
      const touched = apps.find(({ app }) => app === command?.app);
      const untouched = () => Promise.all(apps.filter((one) => one !== touched).map((one) => one.steadyContainers()));
      const before = await untouched();
      await (command ? carryOut(command, kill, touched) : killAgent(kill));
      for (const one of touched ? [touched] : apps)
        await one.expectDeployed(images.idOf(one.app, one.expected.serving.build));
      await allAnswerAgain();
      expect(await untouched()).toEqual(before);
      for (const one of apps) {
        expect({ [one.app.name]: one.unexcusedFailures() }).toEqual({ [one.app.name]: [] });
        one.expectOnePostmaster();
        if (checksRows || (one === touched && command.replacesDatabase)) await one.expectAllRows();
      }
    }

    const operations = planOperations(SEED, OPERATIONS);
    const begun = Date.now();
    for (const [index, operation] of operations.entries()) {
      const { kind, command, kill } = operation;
      const title = `${index + 1}: ${kind}${command ? ` (${command.app.name}${kill ? ", with a kill" : ""})` : ""}`;
      console.log(`${new Date().toISOString()} operation ${title}`);
      await perform(operation, (index + 1) % CHECK_ROWS_EVERY === 0).catch((error) => {
        const agentLines = agents.flatMap((agent) => agent.log().split("\n")).slice(-100);
        const logs = [...commands.slice(-2).map((one) => one.log()), agentLines.join("\n")];
        console.log(`Seed ${SEED} failed in ${JSON.stringify(operation)}\n\n${logs.join("\n")}`);
        throw error;
      });
    }

    const loads = await Promise.all(apps.map(({ load }) => load.stop()));
    expect(apps.flatMap((one) => one.unexcusedFailures())).toEqual([]);
    const rows = await Promise.all(apps.map((one) => one.expectAllRows()));
    const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);
    const kinds = [...Map.groupBy(operations, ({ kind }) => kind)].map(([kind, own]) => `${kind}: ${own.length}`);
    console.log(
      `Seed ${SEED}: ${OPERATIONS} operations in ${Math.round((Date.now() - begun) / 1000)} s (${kinds.sort().join(", ")}).`,
      `\n${agents.length - 1} kills, ${killsInCommands} of them during a command.`,
      `\n${sum(loads.map(({ requests }) => requests))} requests, and ${sum(rows)} rows acknowledged and found.`,
      `\n${sum(loads.map(({ failures }) => failures.length))} requests failed, each while its own database was replaced.`,
    );
  },
  120_000 + OPERATIONS * 30_000,
);
