import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { MINUTE } from "../../../core/lib/clock";
import { Workspace } from "../../../core/render/workspace";
import { InputFiles } from "../../../core/sources/input-files";
import { FakeClock } from "../../support/fake-clock";

const shell = { commands: [["sh", "-c"]], source: "" };

test("a tool that hangs is stopped after a minute", async () => {
  const clock = new FakeClock();
  await using work = new Workspace(new InputFiles(), clock);
  const message = work.run(shell, ["sleep 600"]).catch((error) => error.message);
  await clock.advance(MINUTE);
  expect(await message).toBe("sh took longer than 60s, and was stopped");
});

test("a tool's message is one printable line with no secret and no scratch folder, and the folder goes", async () => {
  const work = new Workspace(new InputFiles(), new FakeClock());
  work.secrets.add("correct-horse");
  const folder = await work.folder([["/srv/a.yaml", "\x1b[2Jcorrect-horse\nnext"]]);
  const run = work.run(shell, [`echo ${folder}/srv/a.yaml: >&2; cat ${folder}/srv/a.yaml >&2; exit 1`]);
  await expect(run).rejects.toThrow("sh failed: /srv/a.yaml: \\x1b[2J[hidden] next");
  await work[Symbol.asyncDispose]();
  expect(existsSync(folder)).toBe(false);
});
