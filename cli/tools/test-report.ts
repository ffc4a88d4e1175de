/** `rootTest` adds this to the name of a test that it skips. */
export const NEEDS_ROOT = " (needs root)";

const ENTITIES: Record<string, string> = { lt: "<", gt: ">", amp: "&", quot: '"', apos: "'" };

/** The last lines of a run, from bun's JUnit report. A run that failed never reads "0 failed". */
export function summarise(junit: string, exitCode: number): string {
  const totals = /<testsuites [^>]*>/.exec(junit)?.[0] ?? "";
  const count = (name: string): number => Number(new RegExp(` ${name}="(\\d+)"`).exec(totals)?.[1] ?? 0);
  const needRoot = [...junit.matchAll(/<testcase name="([^"]*)"/g)]
    .map(([, name = ""]) => name.replace(/&(\w+);/g, (entity, key: string) => ENTITIES[key] ?? entity))
    .filter((name) => name.endsWith(NEEDS_ROOT))
    .map((name) => `  ${name.slice(0, -NEEDS_ROOT.length)}`);
  const passed = count("tests") - count("failures") - count("skipped");
  const failed = Math.max(count("failures"), exitCode === 0 ? 0 : 1);
  return [
    ...(needRoot.length > 0 ? ["Not run, because they need root:", ...needRoot] : []),
    `${passed} passed, ${failed} failed`,
  ].join("\n");
}
