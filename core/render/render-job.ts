import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { appNameFrom, checkoutAround, projectOf } from "../apps/project";
import { realPath } from "../host/real-path";
import type { Clock } from "../lib/clock";
import { digest } from "../lib/digest";
import { messageOf } from "../lib/errors";
import { isChartFile, isKustomizationName } from "../manifests/file-names";
import type { ReadOptions } from "../manifests/read";
import { type Node, textAt } from "../manifests/yaml/tree";
import type { HookEvent } from "../model/app";
import type { Declaration, Diagnostic, Manifest } from "../model/manifest";
import { isUnder, type ManifestFolder } from "../sources/manifest-files";
import type { Rendering } from "../sources/renderer";
import { readHelmChart, readHelmRelease } from "./chart-objects";
import type { ChartArchives } from "./chart-repository";
import { FLUX_KUSTOMIZATION, groupKindOf, HELM_CHART, isOn, nameOf, namesMore } from "./documents";
import { buildFluxPath, type Naming, Skip } from "./flux";
import { markGenerated } from "./generated";
import { type ChartRequest, prepareChart } from "./helm";
import { documentsAt, inRealFolder } from "./kustomization";
import { kustomize } from "./kustomize";
import { Neighbours } from "./neighbours";
import { type Output, outputOf } from "./places";
import { readOutput } from "./read-output";
import { readInput } from "./sops";
import { type Place, RenderFailure, type Workspace } from "./workspace";

export interface ChartOptions {
  /** This is the `Chart.yaml` that they are for. */
  origin: string;
  /** The default is the name of the chart's project. */
  release?: string;
  valuesFiles: string[];
}

export interface RenderOptions {
  clock: Clock;
  reading: Omit<ReadOptions, "origin">;
  /** The user has named these. Outside a git checkout, a HelmRelease's repository and values are looked for in them. */
  paths: ManifestFolder[];
  chart?: ChartOptions;
}

/** An object that names a chart or a path, and waits for its turn. */
interface Pending {
  node: Node;
  place: Place;
  by: string[];
}

/**
 * A RenderJob renders one file, and then what its objects name. For a Flux repository that goes:
 *
 *   apps.yaml ─▶ Kustomization ─▶ sops, kustomize ─▶ Secret, HelmRelease ─▶ helm ─▶ Deployment, Service
 *
 * All paths come before the first chart, because a chart's repository and values may be in any of them.
 */
export class RenderJob {
  readonly #result: Required<Omit<Rendering, "other" | "missedOptional">> = {
    declarations: [],
    notes: [],
    errors: [],
    skipped: [],
    skippedHooks: [],
    failures: [],
    upgrades: {},
    kept: [],
  };
  readonly #neighbours: Neighbours;
  readonly #paths: Pending[] = [];
  readonly #charts: Pending[] = [];

  constructor(
    private readonly origin: string,
    private readonly work: Workspace,
    private readonly archives: ChartArchives,
    private readonly options: RenderOptions,
  ) {
    const named = options.paths.find((one) => one.path !== origin && isUnder(one, origin))?.path;
    const folder = dirname(inRealFolder(origin));
    this.#neighbours = new Neighbours(work, checkoutAround(folder)?.folder ?? (named ? realPath(named) : folder));
  }

  async run(): Promise<Rendering> {
    await this.#attempt({ origin: this.origin }, "", () => this.#renderFile());
    for (const pending of this.#paths) await this.#follow(pending);
    for (const pending of this.#charts) await this.#follow(pending);
    const { namespace } = this.options.reading;
    const inputs = digest(JSON.stringify([this.work.inputs.digest, namespace, this.#chartOptions?.valuesFiles]));
    const all = [this.#result, ...Object.values(this.#result.upgrades)].flatMap(({ declarations }) => declarations);
    for (const { rendered } of all) if (rendered?.chart) rendered.chart.inputs = inputs;
    return { ...this.#result, missedOptional: this.#neighbours.missedOptional };
  }

  get #chartOptions(): ChartOptions | undefined {
    return this.options.chart?.origin === this.origin ? this.options.chart : undefined;
  }

  async #renderFile(): Promise<void> {
    const { work } = this;
    const file = inRealFolder(this.origin);
    work.inputs.look(this.origin);
    if (isChartFile(file)) {
      await this.#addChart(await this.#chartAt(file), []);
      this.#noteUnused(dirname(file), () => false, "it is not among the chart's templates");
    } else if (isKustomizationName(file)) {
      for (const output of await kustomize(work, file)) this.#addOutput(output, []);
      const listed = new Set(work.inputs.files);
      this.#noteUnused(dirname(file), (path) => listed.has(path), `${basename(file)} does not list it`);
    } else this.#addOutput(outputOf(await readInput(work, file)), []);
  }

  async #chartAt(origin: string): Promise<ChartRequest> {
    const { work } = this;
    const { reading } = this.options;
    const { release = projectOf(dirname(this.origin)).name, valuesFiles = [] } = this.#chartOptions ?? {};
    const values: Uint8Array[] = [];
    for (const path of valuesFiles) values.push((await readInput(work, path)).bytes);
    return { release, namespace: reading.namespace, chart: { folder: dirname(origin) }, values, place: { origin } };
  }

  /** Tells of the manifests in a kustomization's or a chart's own folder that are no part of it. */
  #noteUnused(folder: string, isUsed: (path: string) => boolean, why: string): void {
    const { inputs } = this.work;
    inputs.look(folder);
    const names = readdirSync(folder).filter((name) => /^[^.].*\.ya?ml$/.test(name));
    const isManifest = (node: Node): boolean => ["apiVersion", "kind"].every((key) => textAt(node, key));
    for (const path of names.map((name) => join(folder, name)))
      if (!isUsed(path) && documentsAt(path, inputs)?.some(isManifest))
        this.#skip({ origin: path, message: `is skipped: ${why}` });
  }

  #addOutput(output: Output, by: string[]): void {
    this.#add(readOutput(this.work, output, this.options.reading, { ...(by.length > 0 && { by }) }));
    this.#neighbours.rendered.push(...output.documents);
    for (const node of output.documents.filter(namesMore)) {
      const queue = groupKindOf(node) === FLUX_KUSTOMIZATION ? this.#paths : this.#charts;
      queue.push({ node, place: output.placeOf(node.line), by });
    }
  }

  async #follow({ node, place, by: above }: Pending): Promise<void> {
    const namespace = textAt(node, "metadata", "namespace") ?? this.options.reading.namespace;
    const label = `${textAt(node, "kind")} ${namespace}/${nameOf(node)}`;
    // A Kustomization may be among the objects of its own path.
    if (above.includes(label)) return;
    const by = [...above, label];
    const naming: Naming = { node, namespace, place, work: this.work, neighbours: this.#neighbours };
    await this.#attempt(place, label, async () => {
      if (isOn(node, "spec", "suspend")) throw new Skip("it is suspended");
      const kind = groupKindOf(node);
      if (kind === FLUX_KUSTOMIZATION) return this.#addOutput(await buildFluxPath(naming), by);
      return this.#addChart(await (kind === HELM_CHART ? readHelmChart : readHelmRelease)(naming), by);
    });
  }

  /**
   * Only the node knows whether a release is installed, so it is rendered both ways. If the two are the same, the chart
   * generates nothing either. Otherwise each is rendered once more, to find what it generates.
   */
  async #addChart(request: ChartRequest, by: string[]): Promise<void> {
    const template = await prepareChart(this.work, this.archives, request);
    const id = `${request.namespace}/${request.release}`;
    const reading = { ...this.options.reading, namespace: request.namespace, onlyNamespace: false };
    const read = (output: Output): Manifest => {
      const rendered = { ...(by.length > 0 && { by }), chart: { release: id, inputs: "" } };
      const manifest = readOutput(this.work, output, reading, rendered);
      const release = appNameFrom(request.release);
      return { ...manifest, declarations: manifest.declarations.map((one) => ({ ...one, release })) };
    };
    const marked = async (event: HookEvent, { declarations }: Manifest): Promise<Declaration[]> =>
      markGenerated(declarations, read(await template(event)).declarations);

    const first = await template("install");
    const install = read(first);
    const second = await template("upgrade").catch((error) => {
      if (error instanceof RenderFailure) return error;
      throw error;
    });
    if (!(second instanceof RenderFailure) && Buffer.from(first.bytes).equals(second.bytes)) return this.#add(install);
    const declarations = await marked("install", install);
    this.#add({ ...install, declarations });
    if (second instanceof RenderFailure) {
      // Many charts refuse an upgrade for which they cannot look up their passwords. podwright keeps those itself.
      if (declarations.some(({ kind, rendered }) => kind === "Secret" && rendered?.generated)) return;
      this.#result.upgrades[id] = { declarations: [], errors: [{ ...request.place, message: second.message }] };
      return;
    }
    const upgrade = read(second);
    this.#result.upgrades[id] = { declarations: await marked("upgrade", upgrade), errors: upgrade.errors };
  }

  #add({ declarations, notes, errors, skipped = [], skippedHooks = [] }: Manifest): void {
    const result = this.#result;
    result.declarations.push(...declarations);
    result.notes.push(...notes);
    result.errors.push(...errors);
    result.skipped.push(...skipped);
    result.skippedHooks.push(...skippedHooks);
  }

  #skip(note: Diagnostic): void {
    this.#add({ declarations: [], errors: [], notes: [note], skipped: [note] });
  }

  async #attempt(place: Place, label: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (error instanceof Skip) {
        this.#result.kept.push(label);
        const message = `${label} is skipped: ${error.message}`;
        return this.#skip({ ...place, message, obstacle: { text: message } });
      }
      const own = error instanceof RenderFailure ? error.place : undefined;
      const isHere = !own || (own.origin === place.origin && own.line === place.line);
      const message = this.work.mask(`${label && isHere ? `${label}: ` : ""}${messageOf(error)}`);
      this.#result.failures.push({ ...(own ?? place), message });
    }
  }
}
