import { plural, truncate } from "../../core/lib/text";
import { type Diagnostic, formatDiagnostic } from "../../core/model/manifest";
import { complain } from "../output";

/** A tool's message has been shown whole by then. */
const LONGEST_FAILURE = 100;

/** listObstacles ends a dry run with all that would keep its apps from working. `failures` could not be rendered. */
export function listObstacles(failures: Diagnostic[], obstacles: string[]): void {
  for (const failure of failures) complain("error", formatDiagnostic(failure));
  const ofTools = failures.map((one) => formatDiagnostic({ ...one, message: truncate(one.message, LONGEST_FAILURE) }));
  const all = [...ofTools, ...obstacles];
  if (all.length === 0) return;
  const heading = `${plural(all.length, "thing")} would stand in the way:`;
  complain("warning", [heading, ...all.map((line) => `  - ${line}`)].join("\n"));
}
