import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { flagError } from "../../core/lib/errors";
import { CHART_NAME, isChartFile } from "../../core/manifests/file-names";
import type { ChartOptions } from "../../core/render/render-job";
import { type Flags, type FlagValues, pathArg, textArg } from "../args/flag";

export const chartFlags = {
  values: pathArg("file", "A values file for the chart, which sops may have encrypted; a later one wins", {
    multiple: true,
  }),
  release: textArg("NAME", "The chart's release name (default: the app's name)"),
} as const satisfies Flags;

/** chartOptions gives the flags to the one chart that is among the paths. With `--app`, that names the release too. */
export function chartOptions(
  { values, release, app }: FlagValues<typeof chartFlags> & { app?: string },
  paths: string[],
): ChartOptions | undefined {
  const files = paths.map((path) => resolve(isChartFile(path) ? path : join(path, CHART_NAME)));
  const [origin, ...others] = new Set(files.filter((file) => existsSync(file)));
  if (origin && others.length === 0)
    return { origin, release: release ?? app, valuesFiles: values.map((path) => resolve(path)) };
  if (release === undefined && values.length === 0) return undefined;
  const flag = release === undefined ? "--values" : "--release";
  if (!origin) throw flagError(flag, "is for a chart, and no PATH is a folder with a Chart.yaml");
  throw flagError(flag, "is for one chart, and several PATHs are charts. Give each its own command, or a HelmChart");
}
