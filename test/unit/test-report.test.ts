import { expect, test } from "bun:test";
import { summarise } from "../../cli/tools/test-report";

test("the summary names the tests that need root, and ends with the counts", () => {
  const junit = `<testsuites name="bun test" tests="5" assertions="9" failures="1" skipped="1" time="1">
    <testcase name="passes" /><testcase name="mounts &lt;tmpfs&gt; (needs root)"><skipped /></testcase>`;
  expect(summarise(junit, 1)).toBe("Not run, because they need root:\n  mounts <tmpfs>\n3 passed, 1 failed");
});

test("a run that died before its report counts as failed", () => {
  expect(summarise("", 137)).toBe("0 passed, 1 failed");
});
