import { statSync } from "node:fs";
import { dirname } from "node:path";
import { isWithin } from "../admission/one-writer";
import { backoffMs } from "../lib/backoff";
import { type Clock, MINUTE, SECOND, steadyNow } from "../lib/clock";
import { quietly } from "../lib/errors";
import { Notifier } from "../lib/notifier";
import { shellWord } from "../lib/text";
import { isChartFile, isKustomizationName } from "../manifests/file-names";
import type { Diagnostic, Manifest } from "../model/manifest";
import type { Store } from "../model/store";
import type { Catalog } from "./catalog";
import { isSameObject } from "./differences";
import { declarationsIn, finderOf } from "./entry";
import { InputFiles } from "./input-files";
import { type FoundFile, overlaysQuestion, type Renderer, type Rendering, type Survey } from "./renderer";

const FIRST_RETRY_MS = 10 * SECOND;
const LONGEST_RETRY_MS = 5 * MINUTE;
const NO_SURVEY: Survey = { rendered: new Set(), leftOut: new Map(), overlays: [], unresolved: [] };

export interface RenderingsDeps {
  clock: Clock;
  catalog: Catalog;
  store: Pick<Store, "setting" | "putSetting">;
  /** This is called only once a file is found, since it loads the YAML parser. */
  renderer?(): Renderer;
}

/** Unit is the state of one followed file that is rendered. */
interface Unit {
  /** This grows with each change to the file or to one of its inputs. */
  version: number;
  inputs: InputFiles;
  /** The file is not rendered for now, for this reason. */
  obstacle?: string;
  /** This is the rendering of the current version. */
  result?: Rendering;
  job?: { abort: AbortController; ended: Promise<void> };
  failures: number;
  retryAt?: number;
}

/** Renderings keeps the followed kustomizations, charts and encrypted files rendered. The tools run beside the agent. */
export class Renderings {
  /** The file with this origin has a new result. */
  readonly results = new Notifier<string>();
  readonly #units = new Map<string, Unit>();
  #renderer: Renderer | undefined;
  #files = new Map<string, FoundFile>();
  #surveyed = new InputFiles();
  #survey = NO_SURVEY;
  #versions = 0;
  #since: number | undefined;

  constructor(private readonly deps: RenderingsDeps) {}

  /**
   * review takes the files that are there, and returns the version of each that counts. A file that only goes into another
   * is left out, and the version of a rendered one stands for all its inputs.
   */
  review(files: Map<string, FoundFile>): Map<string, string> {
    this.#since ??= this.#rendersSince();
    const hasNewFile = files.keys().some((origin) => !this.#files.has(origin));
    if (this.#surveyed.refresh() || !Bun.deepEquals(files, this.#files)) this.#surveyAgain(files);
    const versions = new Map<string, string>();
    for (const [origin, { version }] of files) {
      const unit = this.#units.get(origin);
      if (unit) this.#reviewUnit(origin, unit, hasNewFile);
      if (!this.#survey.leftOut.has(origin)) versions.set(origin, unit ? `rendered ${unit.version}` : version);
    }
    return versions;
  }

  has(origin: string): boolean {
    return this.#units.has(origin);
  }

  /** The file is there, but does not count by itself. */
  leavesOut(origin: string): boolean {
    return this.#survey.leftOut.has(origin);
  }

  isAwaited(origin: string): boolean {
    const unit = this.#units.get(origin);
    return unit !== undefined && !unit.result && !unit.obstacle;
  }

  inputsOf(origin: string): string[] {
    return this.#units.get(origin)?.inputs.files ?? [origin];
  }

  skipped(): Diagnostic[] {
    return [...this.#survey.leftOut.values()].flatMap((note) => note ?? []);
  }

  /** Begins to render a file, unless its current version is rendered already or is under way. */
  begin(origin: string): void {
    const unit = this.#units.get(origin);
    if (unit && this.isAwaited(origin) && !unit.job) this.#render(origin, unit);
  }

  /** Returns what a file has rendered to. Whatever keeps it from counting is among the errors. */
  manifestOf(origin: string): Manifest | undefined {
    const { result, obstacle } = this.#units.get(origin) ?? {};
    const refused = (errors: Diagnostic[]): Manifest => ({ declarations: [], notes: [], errors });
    if (obstacle) return refused([{ origin, message: obstacle }]);
    if (!result) return undefined;
    const errors = [...result.failures, ...result.errors];
    if (errors.length > 0) return refused(errors);
    if (!this.#wouldSurprise(origin, result)) return result;
    const steps = `See the changes with \`podwright sync --dry-run ${shellWord(origin)}\`, and to make them run: touch ${shellWord(origin)}`;
    return refused([
      { origin, message: `was not rendered before podwright's upgrade, so all runs on as it did. ${steps}` },
    ]);
  }

  /** Resolves when none of these files has a tool running. */
  async ended(origins: string[]): Promise<void> {
    await Promise.all(origins.map((origin) => this.#units.get(origin)?.job?.ended));
  }

  stop(): void {
    for (const { job } of this.#units.values()) job?.abort.abort();
  }

  #surveyAgain(files: Map<string, FoundFile>): void {
    const { leftOut } = this.#survey;
    this.#files = files;
    this.#surveyed = new InputFiles();
    if (files.size > 0) this.#renderer ??= this.deps.renderer?.();
    const survey = this.#renderer?.survey(files, this.#surveyed) ?? NO_SURVEY;
    // A file that has just broken may still mean to use what it used.
    for (const [origin, note] of survey.unresolved.length > 0 ? leftOut : []) survey.leftOut.set(origin, note);
    this.#survey = survey;

    for (const [origin, { job }] of this.#units) {
      if (survey.rendered.has(origin) && !survey.leftOut.has(origin)) continue;
      job?.abort.abort();
      this.#units.delete(origin);
    }
    for (const origin of survey.rendered.difference(survey.leftOut))
      this.#units.getOrInsertComputed(origin, () => {
        const inputs = new InputFiles();
        inputs.look(origin);
        return { version: ++this.#versions, inputs, failures: 0 };
      });
  }

  #reviewUnit(origin: string, unit: Unit, hasNewFile: boolean): void {
    const obstacle = this.#obstacleTo(origin);
    const hasChanged = unit.inputs.refresh() || (hasNewFile && unit.result?.missedOptional);
    if (hasChanged || obstacle !== unit.obstacle) {
      unit.job?.abort.abort();
      const reset = { result: undefined, job: undefined, failures: 0, retryAt: undefined };
      Object.assign(unit, reset, { version: ++this.#versions, obstacle });
    } else if (!unit.job && unit.retryAt !== undefined && unit.retryAt <= steadyNow(this.deps.clock))
      this.#render(origin, unit);
  }

  /** What runs already is never held up. */
  #obstacleTo(origin: string): string | undefined {
    const { overlays, unresolved } = this.#survey;
    if (this.deps.catalog.contentsOf({ kind: "file", origin })?.declarations.length) return undefined;
    const rivals = overlays.find(({ origins }) => origins.includes(origin));
    if (rivals) return overlaysQuestion(rivals, "run");
    const [broken] = unresolved;
    const mayBeBase = (isKustomizationName(origin) || isChartFile(origin)) && !this.#files.get(origin)?.isNamed;
    if (!broken || !mayBeBase || unresolved.includes(origin)) return undefined;
    return `waits until ${broken} is fixed, since that may use it as a base`;
  }

  #render(origin: string, unit: Unit): void {
    const abort = new AbortController();
    unit.inputs = new InputFiles();
    unit.inputs.look(origin);
    const work = async (): Promise<void> => {
      const result = await this.#renderer?.render(origin, unit.inputs, abort.signal);
      if (abort.signal.aborted || !result) return;
      unit.failures = result.failures.length > 0 ? unit.failures + 1 : 0;
      const retryAt = steadyNow(this.deps.clock) + backoffMs(unit.failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
      Object.assign(unit, { result, job: undefined, retryAt: unit.failures > 0 ? retryAt : undefined });
      this.results.notify(origin);
    };
    unit.job = { abort, ended: work() };
  }

  /**
   * podwright 0.2 ran the files of a kustomization as they were written, and skipped charts. Rendering them could move pods
   * to another namespace, away from their data. So a file that is as it was then changes nothing until the user touches it.
   */
  #wouldSurprise(origin: string, { declarations }: Rendering): boolean {
    const { catalog } = this.deps;
    const own = catalog.contentsOf({ kind: "file", origin });
    if (!own || own.declarations.some(({ rendered }) => rendered)) return false;
    if ((quietly(() => statSync(origin).ctimeMs) ?? 0) >= (this.#since ?? 0)) return false;
    const isReplaced = (other: string): boolean =>
      other === origin || (isWithin(other, dirname(origin)) && (!this.#files.has(other) || this.leavesOut(other)));
    const before = declarationsIn(
      catalog.contents.filter(({ source }) => source.kind === "file" && isReplaced(source.origin)),
    );
    const find = finderOf(declarations);
    const stays = (one: (typeof before)[number]): boolean => {
      const after = find(one);
      return after !== undefined && isSameObject(one, after);
    };
    return before.length !== declarations.length || !before.every(stays);
  }

  /** Returns when an agent that renders first ran here, by the clock that files have their times from. */
  #rendersSince(): number {
    const { store, catalog } = this.deps;
    const known = store.setting("rendersSince");
    if (known !== undefined) return known;
    const since = catalog.contents.some(({ source }) => source.kind === "file") ? Date.now() : 0;
    quietly(() => store.putSetting("rendersSince", since));
    return since;
  }
}
