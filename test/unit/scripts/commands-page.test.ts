import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { allCommands } from "../../../cli/args/command-table";
import { COMMANDS_PAGE, currentCommandsPage } from "../../../scripts/commands-page";

test("docs/commands.md is what the command table says", async () => {
  expect(readFileSync(COMMANDS_PAGE, "utf8"), "It is stale: run `npm run docs`.").toBe(await currentCommandsPage());
});

test("the page has every command and flag, and describes no flag twice", async () => {
  const page = await currentCommandsPage();
  const lines = page.match(/^- `(-\w, )?--.*/gm) ?? [];
  const described = lines.map((line) => /--([\w-]+)/.exec(line)?.[1]);
  for (const { meta, args } of await allCommands()) {
    expect(page).toContain(`\n## ${meta.name}\n`);
    expect(described).toEqual(expect.arrayContaining(Object.keys(args)));
  }
  expect(new Set(lines).size).toBe(lines.length);
});
