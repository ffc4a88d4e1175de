import { readdirSync, readFileSync } from "node:fs";
import { basename, join, relative, resolve } from "node:path";
import { quietly } from "../lib/errors";
import { CHART_NAME } from "../manifests/file-names";
import { type Node, nodeAt, textAt } from "../manifests/yaml/tree";
import type { InputFiles } from "../sources/input-files";
import { itemsOf } from "./documents";
import { documentsAt } from "./kustomization";
import { RenderFailure } from "./workspace";

const MAX_CHART_FILES = 5000;

export interface Dependency {
  name: string;
  alias?: string;
  version?: string;
  repository: string;
  /** A `file://` dependency is in this folder. */
  folder?: string;
  line: number;
}

export function chartFileIn(folder: string): string {
  return join(folder, CHART_NAME);
}

export function chartAt(folder: string, inputs: InputFiles): Node | undefined {
  return documentsAt(chartFileIn(folder), inputs)?.[0];
}

/** Lists a chart's dependencies, at the versions that its lock file has. */
export function dependenciesOf(folder: string, inputs: InputFiles): Dependency[] {
  const listedIn = (...names: string[]): Node[] =>
    names.flatMap((name) => itemsOf(nodeAt(documentsAt(join(folder, name), inputs)?.[0], "dependencies")));
  const locked = listedIn("Chart.lock", "requirements.lock");
  return listedIn("Chart.yaml", "requirements.yaml").map((node) => {
    const [name = "", alias, wanted, repository = ""] = ["name", "alias", "version", "repository"].map((key) =>
      textAt(node, key),
    );
    const versions = locked.flatMap((one) => (textAt(one, "name") === name && textAt(one, "version")) || []);
    const version = versions.find((one) => Bun.semver.satisfies(one, wanted ?? "*")) ?? wanted;
    const local = repository.startsWith("file://") ? resolve(folder, repository.slice("file://".length)) : undefined;
    return { name, alias, version, repository, folder: local, line: node.line };
  });
}

/** Lists the chart's folder, and those of its local dependencies at any depth. */
export function chartFoldersOf(folder: string, inputs: InputFiles): string[] {
  const folders = new Set([folder]);
  for (const one of folders)
    for (const dependency of dependenciesOf(one, inputs)) if (dependency.folder) folders.add(dependency.folder);
  return [...folders];
}

/** noteChartFiles notes all that Helm reads of a chart, since a template can include any file of it. */
export function noteChartFiles(chart: string, inputs: InputFiles): void {
  const isIgnored = ignoredIn(chart, inputs);
  const paths = [chart];
  for (const path of paths) {
    if (paths.length > MAX_CHART_FILES) {
      const wayOut = "List those that are no part of the chart in .helmignore";
      throw new RenderFailure(`the chart has more than ${MAX_CHART_FILES} files. ${wayOut}`);
    }
    if (inputs.look(path) !== "folder") continue;
    const names = readdirSync(path).filter((name) => !name.startsWith("."));
    paths.push(...names.map((name) => join(path, name)).filter((one) => !isIgnored(one)));
  }
}

function ignoredIn(chart: string, inputs: InputFiles): (path: string) => boolean {
  const file = join(chart, ".helmignore");
  const text = inputs.look(file) === "file" ? quietly(() => readFileSync(file, "utf8")) : undefined;
  const lines = (text ?? "").split("\n").map((line) => line.trim());
  // With an exception among the rules, it is safer to note every file.
  if (lines.some((line) => line.startsWith("!"))) return () => false;
  const rules = lines.filter((line) => line && !line.startsWith("#")).map((line) => line.replace(/\/$/, ""));
  return (path) =>
    rules.some((rule) =>
      new Bun.Glob(rule.replace(/^\//, "")).match(rule.includes("/") ? relative(chart, path) : basename(path)),
    );
}
