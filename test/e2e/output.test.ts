import { expect, test } from "bun:test";
import { parse } from "yaml";
import { podwright, testNode } from "../support/node";
import { configMap, oneShot } from "../support/pods";
import { TestProcess } from "../support/process";

const PIPE_BYTES = 64 * 1024;

/** Runs a line of bash, in which "$@" is the command. */
function inShell(node, line, args) {
  const command = ["bash", "-o", "pipefail", "-c", line, "bash", ...podwright, ...args];
  return new TestProcess(command, { env: node.env, cwd: node.dir }).result;
}

// The reader is what is slow here: it takes one byte, and the rest only once the writer has had time to leave.
const SLOW_READER = "{ dd bs=1 count=1 2>/dev/null; sleep 0.4; cat; }";
const slowStdout = (node, args) => inShell(node, `"$@" | ${SLOW_READER}`, args);
const slowBoth = (node, args) => inShell(node, `"$@" 2>&1 | ${SLOW_READER}`, args);

test.concurrent("large results arrive whole through a slow pipe", async () => {
  await using node = testNode();
  const note = "x".repeat(3 * PIPE_BYTES);
  const big = oneShot("big", "seq 50000");
  const file = node.write("big.yaml", { ...big, metadata: { name: "big", annotations: { note } } });
  const synced = await slowStdout(node, ["sync", "--wait", "completed", "-o", "json", file]);
  expect(JSON.parse(synced.stdout).items[0].metadata.annotations.note).toBe(note);

  const [json, yaml, logs, merged] = await Promise.all([
    slowStdout(node, ["status", "-o", "json"]),
    slowStdout(node, ["status", "-o", "yaml"]),
    slowStdout(node, ["logs", "big"]),
    slowBoth(node, ["status", "-o", "json"]),
  ]);
  expect([synced, json, yaml, logs].map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  expect(JSON.parse(json.stdout).items[0].metadata.annotations.note).toBe(note);
  expect(parse(yaml.stdout)).toEqual(JSON.parse(json.stdout));
  expect(logs.stdout).toEndWith("\n49999\n50000\n");
  expect(json.stderr).not.toBe("");
  expect(merged.stdout).toBe(json.stdout + json.stderr);
});

test.concurrent("many lines arrive whole and in order, on stderr too", async () => {
  await using node = testNode();
  const names = Array.from({ length: 600 }, (_, index) => `${"n".repeat(200)}-${index}`);
  const file = node.write(
    "maps.yaml",
    names.map((name) => configMap(name, {})),
  );
  const lines = names.map((name) => `configmap/${name} would be created: it does not exist yet\n`).join("");
  const [plain, withJson] = await Promise.all([
    slowStdout(node, ["sync", "--dry-run", file]),
    inShell(node, `"$@" 2>&1 >/dev/null | ${SLOW_READER}`, ["sync", "--dry-run", "--app", "maps", "-o", "json", file]),
  ]);
  expect(lines.length).toBeGreaterThan(2 * PIPE_BYTES);
  expect([plain.code, plain.stdout === lines]).toEqual([0, true]);
  expect([withJson.code, withJson.stdout === `${lines}app maps would be at revision 1\n`]).toEqual([0, true]);
});

test.concurrent("a result that cannot be written is a failure, and a reader that leaves is none", async () => {
  await using node = testNode();
  expect(await inShell(node, '"$@" >/dev/full', ["status", "-o", "json"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("error: cannot write the output: ENOSPC"),
  });
  expect(await inShell(node, '"$@" | true', ["--help"])).toMatchObject({ code: 0, stderr: "" });
});
