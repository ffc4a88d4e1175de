import { expect, test } from "bun:test";
import { summarise, totalOf } from "../../../scripts/lab/test-report";

test("the summary names the tests that lacked something, and ends with the counts", () => {
  const junit = `<testsuites name="bun test" tests="5" assertions="9" failures="1" skipped="2" time="1">
    <testcase name="passes" /><testcase name="mounts &lt;tmpfs&gt; (needs root)"><skipped /></testcase>
    <testcase name="completes (needs zsh)"><skipped /></testcase>`;
  expect(summarise(junit, 1)).toBe(
    "Not run, because they need root:\n  mounts <tmpfs>\nNot run, because they need zsh:\n  completes\n2 passed, 1 failed",
  );
});

test("a run that died before its report counts as failed", () => {
  expect(summarise("", 137)).toBe("0 passed, 1 failed");
});

test("runs are added up by their last lines, and one that has none has failed", () => {
  const good = { output: "7 passed, 7 failed\n120 passed, 0 failed\n", code: 0 };
  expect(totalOf([good, { output: "30 passed, 2 failed\n", code: 1 }])).toBe("150 passed, 2 failed");
  expect(totalOf([good, { output: "Interrupted\n", code: 130 }])).toBe("120 passed, 1 failed");
});

test("a failed test is named with its error, and again in the total of several runs", () => {
  const junit = `<testsuites tests="2" failures="1" skipped="0"><testcase name="passes" file="a.test.ts" />
    <testcase name="serves" classname="" file="a.test.ts">
      <failure type="Error" message="no &quot;reply&quot;&#10;after 5 s&#10;">Error</failure></testcase>`;
  const failure = 'Failed:\n  a.test.ts: serves\n    no "reply"\n    after 5 s';
  const output = `${summarise(junit, 1)}\n`;
  expect(output).toBe(`${failure}\n1 passed, 1 failed\n`);
  const later = { output: "5 passed, 0 failed\n", code: 0 };
  expect(totalOf([{ output, code: 1 }, later])).toBe(`${failure}\n6 passed, 1 failed`);
});
