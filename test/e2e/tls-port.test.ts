import { expect, test } from "bun:test";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "../../scripts/lab/control-plane";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { testNode } from "../support/node";
import { callTls } from "../support/tls-call";

test("with no cluster, --port serves the holders of one authority's certificates", async () => {
  await using node = testNode();
  await using rival = testNode();
  const [authority, port, caFile] = [new TestAuthority(), freePort(), join(node.dir, "ca.crt")];
  writeFileSync(caFile, authority.cert);
  const flags = ["--port", String(port), "--address", "127.0.0.1", "--client-ca-file", caFile];
  const agent = await node.startAgent(flags);
  const ca = readFileSync(join(node.stateDir, "tls/serving.crt"));
  const status = async (caller: object) => (await callTls(port, { ...caller, ca }, "GET /pods")).status;
  const callers = [authority.issue("me"), new TestAuthority().issue("me"), {}];
  expect(await Promise.all(callers.map(status))).toEqual([200, 401, 401]);

  const refused = await rival.cli(["run", ...flags]);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(`port ${port}: it is in use`) });

  expect((await agent.stop()).code).toBe(0);
  await node.startAgent(flags);
  expect(await status(authority.issue("me"))).toBe(200);
});
