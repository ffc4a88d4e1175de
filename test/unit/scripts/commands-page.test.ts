import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { COMMANDS_PAGE, currentCommandsPage } from "../../../scripts/commands-page";

test("docs/commands.md is what the command table says", async () => {
  expect(readFileSync(COMMANDS_PAGE, "utf8"), "It is stale: run `npm run docs`.").toBe(await currentCommandsPage());
});
