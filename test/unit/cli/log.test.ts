import { expect, test } from "bun:test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { MAX_BACKLOG } from "../../../cli/output-queue";

const moduleOf = (name: string) => `require(${JSON.stringify(require.resolve(`../../../cli/${name}`))})`;

/** Runs a script that can log, and reads none of its stderr until the test does. */
function start(script: string) {
  const prelude = `const { complain, log, outputs, print } = ${moduleOf("output")};
    const { agentLogger, standInLogger } = ${moduleOf("agent-log")};`;
  return spawn(process.execPath, ["-e", `${prelude} ${script}; await outputs.flush(); process.exit(0)`]);
}

test.each([
  [0, "ERROR e, error: e"],
  [1, "WARN w, ERROR e, warning: w, error: e"],
  [3, "INFO i, INFO i, WARN w, ERROR e, note: n, warning: w, error: e"],
  [4, "DEBUG d, INFO i, INFO i, WARN w, ERROR e, note: n, warning: w, error: e, INFO s"],
])("consola's level %d shows %s", async (level, lines) => {
  const child = start(`log().level = ${level};
    const agent = agentLogger("text");
    for (const type of ["debug", "info", "info", "warn", "error"]) agent[type](type[0]);
    for (const label of ["note", "warning", "error"]) complain(label, label[0]);
    standInLogger().info("s")`);
  expect(
    (await text(child.stderr))
      .replace(/^\S+Z /gm, "")
      .trim()
      .split("\n")
      .join(", "),
  ).toBe(lines);
});

test("a blocked stderr loses log lines and counts them, but keeps the last error and all of stdout", async () => {
  const [lines, result] = [50_000, 3 * MAX_BACKLOG];
  const child = start(`const agent = agentLogger("json");
    for (let n = 0; n < ${lines}; n++) agent.info("x".repeat(100));
    complain("error", "the end");
    print("r".repeat(${result}))`);
  // All of stdout arrives while stderr is still unread.
  let received = 0;
  child.stdout.on("data", (chunk) => {
    received += chunk.length;
    if (received > result) child.emit("printed");
  });
  await once(child, "printed");
  const written = await text(child.stderr);
  const entries = written
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const kept = entries.filter(({ level }) => level === "info").length;
  expect(received).toBe(result + 1);
  // The pipe holds some too.
  expect(written.length).toBeLessThan(1.5 * MAX_BACKLOG);
  expect(entries.slice(kept)).toMatchObject([
    { level: "error", message: "the end" },
    { level: "warn", reason: "LogDropped", message: expect.stringContaining(`dropped ${lines - kept} log lines`) },
  ]);
});
