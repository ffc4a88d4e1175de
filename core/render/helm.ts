import { readdirSync } from "node:fs";
import { mkdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { quietly } from "../lib/errors";
import { KINDS } from "../manifests/kinds";
import { textAt } from "../manifests/yaml/tree";
import type { HookEvent } from "../model/app";
import { chartAt, chartFileIn, chartFoldersOf, type Dependency, dependenciesOf, noteChartFiles } from "./chart-folder";
import { type ChartArchives, HELM, type RemoteChart } from "./chart-repository";
import { documentsIn } from "./documents";
import type { Output } from "./places";
import { type Place, RenderFailure, type Workspace } from "./workspace";

const KUBE_VERSION = "1.34.0";
const RELEASE_NAME = /^[a-z0-9]([-a-z0-9.]{0,51}[a-z0-9])?$/;
/** A chart may ask for these before it makes a route. With cert-manager among them, it would expect Secrets from it. */
const API_VERSIONS = Object.entries(KINDS)
  .filter(([, { apiVersion }]) => /networking\.k8s\.io|traefik/.test(apiVersion))
  .flatMap(([kind, { apiVersion }]) => [apiVersion, `${apiVersion}/${kind}`]);

export type ChartSource = { folder: string } | { archive: Uint8Array } | RemoteChart;

/** A ChartRequest is one release of a chart, as a folder, a HelmChart or a HelmRelease asks for it. */
export interface ChartRequest {
  release: string;
  namespace: string;
  chart: ChartSource;
  /** Each is the content of a values file. A later one wins. */
  values: (Uint8Array | string)[];
  /** Each sets one value, by its path as `--set` takes it. These win over the files. */
  set?: [path: string, value: string | number | boolean | null][];
  /** No hook is rendered for these events. */
  withoutHooks?: HookEvent[];
  /** The release is asked for here. */
  place: Place;
}

/** Returns a function that renders the release. The chart is fetched once, and no value goes on a command line. */
export async function prepareChart(
  work: Workspace,
  archives: ChartArchives,
  request: ChartRequest,
): Promise<(event: HookEvent) => Promise<Output>> {
  const { release, namespace, chart, values, set = [], withoutHooks = [], place } = request;
  if (!RELEASE_NAME.test(release)) {
    const rule = `up to 53 lower-case letters, digits, "-" and "."`;
    throw new RenderFailure(`${JSON.stringify(release)} is no name for a release. Use ${rule}`, place);
  }
  const path = await pathOf(work, archives, chart, place);
  const folder = await work.folder([
    ...values.map((content, index): [string, Uint8Array | string] => [`values-${index}.yaml`, content]),
    ...set.map(([, value], index): [string, string] => [`set-${index}`, String(value)]),
  ]);
  const flags = [
    `--namespace=${namespace}`,
    `--kube-version=${KUBE_VERSION}`,
    `--api-versions=${[...new Set(API_VERSIONS)].join(",")}`,
    "--skip-tests",
    ...values.map((_, index) => `--values=${join(folder, `values-${index}.yaml`)}`),
    ...set.map(([key, value], index) =>
      typeof value === "string" ? `--set-file=${key}=${join(folder, `set-${index}`)}` : `--set=${key}=${value}`,
    ),
  ];
  return async (event) => {
    const ofEvent = [
      ...(event === "upgrade" ? ["--is-upgrade"] : []),
      ...(withoutHooks.includes(event) ? ["--no-hooks"] : []),
    ];
    const text = await work.run(HELM, ["template", release, path, ...flags, ...ofEvent], place);
    const bytes = Buffer.from(text);
    return { bytes, documents: documentsIn(bytes) ?? [], placeOf: templateFinder(work, text, request) };
  };
}

async function pathOf(work: Workspace, archives: ChartArchives, chart: ChartSource, place: Place): Promise<string> {
  if ("folder" in chart) return withDependencies(work, archives, chart.folder, []);
  const archive = "archive" in chart ? chart.archive : await archives.fetch(work, chart, place);
  return join(await work.folder([["chart.tgz", archive]]), "chart.tgz");
}

/**
 * `helm dependency build` would write into the user's folder. So a chart that lacks a dependency gets a scratch folder of
 * links to its own files, with the dependencies in `charts`. A local one is always taken as it is now, and not as it was packed.
 */
async function withDependencies(
  work: Workspace,
  archives: ChartArchives,
  folder: string,
  above: string[],
): Promise<string> {
  const origin = chartFileIn(folder);
  if (above.includes(folder)) throw new RenderFailure("depends on itself", { origin });
  if (work.inputs.look(origin) !== "file") throw new RenderFailure(`there is no chart in ${folder}`);
  noteChartFiles(folder, work.inputs);
  const packed = quietly(() => readdirSync(join(folder, "charts"))) ?? [];
  const isCopyOf = ({ name }: Dependency, entry: string): boolean =>
    entry === name || (entry.startsWith(`${name}-`) && /^v?\d+\.\d+.*\.tgz$/.test(entry.slice(name.length + 1)));
  const isPacked = (one: Dependency): boolean =>
    packed.some((entry) => {
      const version = entry.slice(one.name.length + 1, -".tgz".length);
      return isCopyOf(one, entry) && (entry === one.name || Bun.semver.satisfies(version, one.version ?? "*"));
    });
  const needed = dependenciesOf(folder, work.inputs).filter((one) => one.folder || (one.repository && !isPacked(one)));
  if (needed.length === 0) return folder;

  const copy = await work.folder();
  await mkdir(join(copy, "charts"));
  const kept = [
    ...readdirSync(folder).filter((name) => name !== "charts"),
    ...packed.filter((entry) => !needed.some((one) => isCopyOf(one, entry))).map((entry) => join("charts", entry)),
  ];
  for (const name of kept) await symlink(join(folder, name), join(copy, name));
  for (const [index, dependency] of needed.entries()) {
    const { name, repository, version, line } = dependency;
    const link = join(copy, "charts", `dependency-${index}`);
    if (dependency.folder)
      await symlink(await withDependencies(work, archives, dependency.folder, [...above, folder]), link);
    else await symlink(await pathOf(work, archives, { name, repository, version }, { origin, line }), `${link}.tgz`);
  }
  return copy;
}

/** Helm names the template above each object, as in `# Source: shop/charts/db/templates/pod.yaml`, but not its lines. */
function templateFinder(work: Workspace, text: string, { chart, place }: ChartRequest): Output["placeOf"] {
  if (!("folder" in chart)) return () => place;
  const folders = new Map<string | undefined, string>();
  for (const folder of chartFoldersOf(chart.folder, work.inputs)) {
    const node = chartAt(folder, work.inputs);
    folders.set(node && textAt(node, "name"), folder);
    for (const one of dependenciesOf(folder, work.inputs))
      if (one.alias && one.folder) folders.set(one.alias, one.folder);
  }
  const comments = text.split("\n").flatMap((content, index) => {
    const [, name = "", template] = /^# Source: (?:.*\/charts\/)?([^/]+)\/(templates\/.*)$/.exec(content) ?? [];
    const folder = folders.get(name) ?? join(chart.folder, "charts", name);
    return template ? { line: index + 1, origin: join(folder, template) } : [];
  });
  return (line = 0) => {
    const origin = comments.findLast((comment) => comment.line <= line)?.origin;
    return origin && work.inputs.look(origin) === "file" ? { origin } : place;
  };
}
