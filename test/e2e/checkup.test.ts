import { afterAll, expect, test } from "bun:test";
import { chmodSync, existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Check } from "../../cli/status/check";
import { DEFAULT_POLICY } from "../../core/model/policy";
import { testNode } from "../support/node";
import { openStore } from "../support/store";

const node = testNode();
afterAll(() => node.dispose());

async function checkNode(...args: string[]) {
  const { code, stdout } = await node.cli(["status", "--node", "-o", "json", ...args]);
  const checks: Check[] = JSON.parse(stdout).checks;
  return { code, ...Object.fromEntries(checks.map(({ name, result, message }) => [name, `${result}: ${message}`])) };
}

const like = (pattern: RegExp) => expect.stringMatching(pattern);

test("with no agent and no state folder, it checks the rest and creates nothing", async () => {
  expect(await checkNode()).toMatchObject({
    code: 0,
    Agent: like(/^warning: .*podwright run/),
    Engine: like(/^ok/),
    "API version": like(/^ok: 1\./),
    "Live restore": like(/^ok|"live-restore": true/),
    "State folder": like(/^ok: .* is not there yet/),
    CNI: like(/^ok: not in use/),
    Mounts: like(/^ok/),
  });
  expect(existsSync(node.stateDir)).toBe(false);
});

test("a missing engine does not hide a state folder that cannot be", async () => {
  const file = node.write("file", "");
  const args = ["status", "--node", "--docker-host", `unix://${node.dir}/absent`, "--state-dir", join(file, "state")];
  expect(await node.cli(args)).toMatchObject({
    code: 3,
    stdout: like(
      /Engine +failed .*systemctl start docker[\s\S]*API version +skipped[\s\S]*State folder +failed .*file is not a folder/,
    ),
  });
});

test("an engine that is too old is named as that", async () => {
  const unix = join(node.dir, "old.sock");
  await using _engine = Bun.serve({ unix, fetch: () => Response.json({ Version: "18.09.0", ApiVersion: "1.39" }) });
  expect(await checkNode("--docker-host", `unix://${unix}`)).toMatchObject({
    code: 3,
    Engine: like(/^ok/),
    "API version": like(/^failed: .*1\.39.*upgrade/),
  });
});

test("a full disk, an open folder and each fault of CNI come with their way out", async () => {
  const stateDir = join(node.dir, "faulty");
  mkdirSync(stateDir);
  chmodSync(stateDir, 0o777);
  const store = openStore(stateDir);
  store.putSetting("policy", { ...DEFAULT_POLICY, lowDiskBytes: 2 ** 60 });
  store.putSetting("network", { cni: { confDir: join(node.dir, "cni"), binDirs: [node.manifestsDir] } });
  store.close();
  expect(await checkNode("--state-dir", stateDir)).toMatchObject({
    code: 1,
    "State folder": like(/^warning: .*chmod 700/),
    "State disk": like(/^failed: .*--low-diskspace-threshold-mb/),
    CNI: like(/^failed: .*add a \.conflist/),
  });
  node.write("../cni/10.conf", JSON.stringify({ name: "pods", cniVersion: "1.0.0", type: "bridge" }));
  expect(await checkNode("--state-dir", stateDir)).toMatchObject({ CNI: like(/^failed: .*"bridge".*--cni-bin-dir/) });
  chmodSync(node.write("bridge", ""), 0o755);
  expect(await checkNode("--state-dir", stateDir)).toMatchObject({ CNI: like(/^ok: network pods/) });
});

test("an agent that cannot be asked does not hide the engine", async () => {
  mkdirSync(join(node.dir, "other"));
  const unix = join(node.dir, "other/agent.sock");
  await using _agent = Bun.serve({ unix, fetch: () => new Response("out of order", { status: 500 }) });
  expect(await checkNode("--state-dir", join(node.dir, "other"))).toMatchObject({
    code: 1,
    Agent: like(/^failed: .*out of order/),
    Engine: like(/^ok/),
  });
});
