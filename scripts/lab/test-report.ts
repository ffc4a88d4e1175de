/** The name of a test that is skipped for lack of something. */
export function needing(name: string, need: string): string {
  return `${name} (needs ${need})`;
}

const ENTITIES: Record<string, string> = { lt: "<", gt: ">", amp: "&", quot: '"', apos: "'" };

/** The last lines of a run, from bun's JUnit report. A run that failed never reads "0 failed". */
export function summarise(junit: string, exitCode: number): string {
  const totals = /<testsuites [^>]*>/.exec(junit)?.[0] ?? "";
  const count = (name: string): number => Number(new RegExp(` ${name}="(\\d+)"`).exec(totals)?.[1] ?? 0);
  const skipped = [...junit.matchAll(/<testcase name="([^"]*)"/g)]
    .map(([, name = ""]) => name.replace(/&(\w+);/g, (entity, key: string) => ENTITIES[key] ?? entity))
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
    `${passed} passed, ${failed} failed`,
  ].join("\n");
}

/** Adds up the last lines of several runs. One that ended without its line counts as a failure. */
export function totalOf(runs: { output: string; code: number }[]): string {
  let [passed, failed] = [0, 0];
  for (const { output, code } of runs) {
    const [, passes = 0, failures = 1] = /(\d+) passed, (\d+) failed\s*$/.exec(output) ?? [];
    passed += Number(passes);
    failed += Math.max(Number(failures), code === 0 ? 0 : 1);
  }
  return `${passed} passed, ${failed} failed`;
}
