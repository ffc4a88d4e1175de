/** The name of a test that is skipped for lack of something. */
export function needing(name: string, need: string): string {
  return `${name} (needs ${need})`;
}

const ENTITIES: Record<string, string> = { lt: "<", gt: ">", amp: "&", quot: '"', apos: "'" };
const FAILURES = "Failed:";
const LINES_PER_FAILURE = 25;

function fromXml(text: string): string {
  return text.replace(/&(#?)(\w+);/g, (entity, numeric: string, key: string) =>
    numeric ? String.fromCodePoint(Number(key)) : (ENTITIES[key] ?? entity),
  );
}

/** Each failed test with the start of its error, because the run's own output has it thousands of lines earlier. */
function failuresIn(junit: string): string[] {
  const attribute = (tag: string, name: string): string =>
    fromXml(new RegExp(` ${name}="([^"]*)"`).exec(tag)?.[1] ?? "");
  const lines = [...junit.matchAll(/(<testcase [^>]*>)\s*(<failure [^>]*>)/g)].flatMap(
    ([, test = "", failure = ""]) => [
      `  ${attribute(test, "file")}: ${attribute(test, "name")}`,
      ...attribute(failure, "message")
        .trim()
        .split("\n", LINES_PER_FAILURE)
        .map((line) => `    ${line}`),
    ],
  );
  return lines.length > 0 ? [FAILURES, ...lines] : [];
}

/** The last lines of a run, from bun's JUnit report. A run that failed never reads "0 failed". */
export function summarise(junit: string, exitCode: number): string {
  const totals = /<testsuites [^>]*>/.exec(junit)?.[0] ?? "";
  const count = (name: string): number => Number(new RegExp(` ${name}="(\\d+)"`).exec(totals)?.[1] ?? 0);
  const skipped = [...junit.matchAll(/<testcase name="([^"]*)"/g)]
    .map(([, name = ""]) => fromXml(name))
    .flatMap((name) => {
      const [, title, need] = /^(.*) \(needs ([\w-]+)\)$/.exec(name) ?? [];
      return need ? [{ title, need }] : [];
    });
  const passed = count("tests") - count("failures") - count("skipped");
  const failed = Math.max(count("failures"), exitCode === 0 ? 0 : 1);
  return [
    ...[...Map.groupBy(skipped, ({ need }) => need)].flatMap(([need, tests]) => [
      `Not run, because they need ${need}:`,
      ...tests.map(({ title }) => `  ${title}`),
    ]),
    ...failuresIn(junit),
    `${passed} passed, ${failed} failed`,
  ].join("\n");
}

/** Repeats the failures of several runs, and adds up their last lines. One that ended without its line counts as a failure. */
export function totalOf(runs: { output: string; code: number }[]): string {
  let [passed, failed] = [0, 0];
  for (const { output, code } of runs) {
    const [, passes = 0, failures = 1] = /(\d+) passed, (\d+) failed\s*$/.exec(output) ?? [];
    passed += Number(passes);
    failed += Math.max(Number(failures), code === 0 ? 0 : 1);
  }
  const failures = runs.flatMap(({ output }) => new RegExp(`^${FAILURES}(\\n  .*)+`, "m").exec(output)?.[0] ?? []);
  return [...failures, `${passed} passed, ${failed} failed`].join("\n");
}
