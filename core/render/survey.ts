import { basename, dirname } from "node:path";
import { isWithin } from "../admission/one-writer";
import { quietly } from "../lib/errors";
import { isChartFile, isKustomizationName } from "../manifests/file-names";
import { isKind, POD_KINDS } from "../manifests/kinds";
import { hasEncryptedKind } from "../manifests/sops";
import { type Node, textAt } from "../manifests/yaml/tree";
import type { InputFiles } from "../sources/input-files";
import { readManifestBytes } from "../sources/manifest-files";
import type { FoundFile, Survey } from "../sources/renderer";
import { chartAt, chartFileIn, chartFoldersOf } from "./chart-folder";
import { documentsIn, FLUX_KUSTOMIZATION, groupKindOf, isForRendering, namesMore } from "./documents";
import { FLUX_FOLDER, folderNamedBy, resourcesIn } from "./flux-paths";
import {
  documentsAt,
  filesOf,
  inputsOfKustomization,
  inRealFolder,
  isComponent,
  kustomizationIn,
} from "./kustomization";
import { sopsFormatOf } from "./sops";

const NAMES_MORE = /helm\.cattle\.io|toolkit\.fluxcd\.io/;

/** Contents is what a survey must know of a file that may be a manifest. */
interface Contents {
  isRendered: boolean;
  /** These objects name a chart or a path. */
  naming: Node[];
  isBroken: boolean;
}

/** Uses is what one file takes from others. */
interface Uses {
  files: Set<string>;
  /** These are the kustomizations that a kustomization builds on. */
  bases: string[];
  isUnresolved: boolean;
}

/** A Surveyor tells the files to render from those that only go into others. It runs no tool. */
export class Surveyor {
  /** An agent surveys again at each change, and most files are plain manifests that have not changed. */
  #known = new Map<string, Contents & { version: string }>();

  survey(files: Map<string, FoundFile>, inputs: InputFiles): Survey {
    const plain = [...files].filter(([path]) => !isKustomizationName(path) && !isChartFile(path));
    this.#known = new Map(
      plain.map(([path, { version }]) => {
        const last = this.#known.get(path);
        return [path, last?.version === version ? last : { ...contentsOf(path), version }];
      }),
    );
    const candidates = [...files.keys()].filter((path) => this.#known.get(path)?.isRendered ?? true);
    const uses = new Map(candidates.map((path) => [path, this.#usesOf(inRealFolder(path), inputs)]));
    const byRealPath = Map.groupBy(candidates.length > 0 ? files.keys() : [], inRealFolder);

    const leftOut: Survey["leftOut"] = new Map();
    for (const origin of candidates) {
      const why = whyNotAlone(origin, inputs);
      if (why) leftOut.set(origin, { origin, message: `is skipped: ${why}` });
    }
    const users = [...uses].filter(([origin]) => !leftOut.has(origin));
    for (const [origin, { files: used }] of users) {
      // Files that use each other are both rendered, so that the tool can tell of the cycle.
      for (const path of [...used].flatMap((one) => byRealPath.get(one) ?? []))
        if (!uses.get(path)?.files.has(inRealFolder(origin))) leftOut.set(path, undefined);
    }

    const rendered = candidates.filter((origin) => !leftOut.has(origin));
    const found = users.filter(([origin]) => rendered.includes(origin) && !files.get(origin)?.isNamed);
    const broken = plain.flatMap(([path]) => (this.#known.get(path)?.isBroken ? path : []));
    return {
      rendered: new Set(rendered),
      leftOut,
      overlays: overlaysAmong(found, inputs),
      unresolved: [...users.flatMap(([origin, { isUnresolved }]) => (isUnresolved ? origin : [])), ...broken],
    };
  }

  #usesOf(origin: string, inputs: InputFiles): Uses {
    const uses: Uses = { files: new Set([origin]), bases: [], isUnresolved: false };
    const add = (paths: Iterable<string>): void => {
      for (const path of paths) uses.files.add(path);
    };
    for (const path of uses.files) {
      if (isKustomizationName(path)) {
        const found = inputsOfKustomization(path, inputs);
        if (path === origin) uses.bases = found.kustomizations.slice(1);
        uses.isUnresolved ||= found.isUnresolved;
        add(filesOf(found));
      } else if (isChartFile(path)) {
        const folders = chartFoldersOf(dirname(path), inputs);
        uses.isUnresolved ||= folders.some((folder) => !chartAt(folder, inputs));
        add(folders.map(chartFileIn));
      } else if (inputs.look(path) === "file") {
        const { naming, isBroken } = this.#known.get(path) ?? contentsOf(path);
        uses.isUnresolved ||= isBroken;
        for (const node of naming) add(filesNamedBy(node, path, inputs));
      }
    }
    uses.files.delete(origin);
    return uses;
  }
}

function contentsOf(path: string): Contents {
  const bytes = quietly(() => Buffer.from(readManifestBytes(path))) ?? Buffer.alloc(0);
  const [isEncrypted, mayNameMore] = [sopsFormatOf(path, bytes) !== undefined, NAMES_MORE.test(bytes.toString())];
  const documents = isEncrypted || mayNameMore ? documentsIn(bytes) : [];
  const isRead = (node: Node): boolean =>
    (node.kind === "map" && hasEncryptedKind(node)) || isKind(textAt(node, "kind")?.replace(/^List$/, "Pod") ?? "");
  return {
    isRendered: documents?.some((node) => isForRendering(node) || (isEncrypted && isRead(node))) ?? false,
    naming: documents?.filter(namesMore) ?? [],
    isBroken: mayNameMore && !documents,
  };
}

function filesNamedBy(node: Node, file: string, inputs: InputFiles): string[] {
  const folder = folderNamedBy(node, file, inputs);
  if (!folder) return [];
  if (groupKindOf(node) !== FLUX_KUSTOMIZATION) return [chartFileIn(folder)];
  const resources = resourcesIn(folder, inputs);
  if (resources.some((one) => isWithin(file, one))) return [];
  return resources.map((one) => (inputs.look(one) === "folder" && kustomizationIn(one, inputs)) || one);
}

function whyNotAlone(origin: string, inputs: InputFiles): string | undefined {
  if (isChartFile(origin)) {
    const chart = chartAt(dirname(origin), inputs);
    return chart && textAt(chart, "type") === "library" ? "it is a library chart" : undefined;
  }
  if (!isKustomizationName(origin)) return undefined;
  if (isComponent(origin, inputs)) return "it is a component, which only counts where a kustomization uses it";
  return basename(dirname(origin)) === FLUX_FOLDER ? "it installs Flux, which needs a cluster" : undefined;
}

/** Many apps may share a base with a Namespace or a policy. Overlays are versions of one app if their base has its pods. */
function overlaysAmong(found: [string, Uses][], inputs: InputFiles): Survey["overlays"] {
  const hasPods = (base: string): boolean =>
    !isComponent(base, inputs) &&
    inputsOfKustomization(base, inputs).resources.some((path) =>
      documentsAt(path, inputs)?.some((node) => POD_KINDS.some((kind) => kind === textAt(node, "kind"))),
    );
  const pairs = found.flatMap(([origin, { bases }]) => bases.map((base) => ({ origin, base })));
  const groups = [...Map.groupBy(pairs, ({ base }) => base)]
    .filter(([base, users]) => users.length > 1 && hasPods(base))
    .map(([base, users]) => ({ base: dirname(base), origins: users.map(({ origin }) => origin) }));
  // Overlays of a base also share all that is below that base.
  return groups.filter(
    (group, index) => groups.findIndex((one) => Bun.deepEquals(one.origins, group.origins)) === index,
  );
}
