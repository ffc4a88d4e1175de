import { expect, test } from "bun:test";
import { once } from "node:events";
import { createServer } from "node:http";
import { configuredInvocation } from "../../../cli/args/command";
import rollback from "../../../cli/commands/rollback";
import { nodeSettings } from "../../../cli/flags/node";
import { dryRun } from "../../../cli/sync/dry-run";
import { agentSocket } from "../../../core/host/state-folder";
import { VERSION } from "../../../core/lib/version";
import { appWorld, web } from "../../scenarios/app-world";

test("a dry run reads the store if the agent goes before it answers", async () => {
  await using world = await appWorld();
  for (const version of ["v1", "v2"]) await world.deploy("shop", web(version));
  let dropped = 0;
  await using agent = createServer((request, response) => {
    if (request.url.endsWith("/ping")) return response.end(JSON.stringify({ version: VERSION }));
    dropped++;
    request.socket.destroy();
  });
  await once(agent.listen(agentSocket(world.stateDir)), "listening");
  const settings = nodeSettings((await configuredInvocation(rollback, [], {})).invocation.flags);
  const result = await dryRun(world.stateDir, { mode: "rollback", files: [], app: "shop", dryRun: true }, settings);
  expect([dropped, result.rolledBackTo]).toEqual([1, 1]);
});
