import { dirname } from "node:path";
import type { Clock } from "../lib/clock";
import { Notifier } from "../lib/notifier";
import { withoutOwnedDeclarations } from "../manifests/owned-objects";
import type { AppUpdate } from "../model/app";
import { type Declaration, type Diagnostic, type Source, whereIs } from "../model/manifest";
import { workloadLabel } from "../model/workload";
import type { Catalog, FollowedContents } from "../sources/catalog";
import { type Contents, declarationsIn, describeObject, keyOf, sourceKey } from "../sources/entry";
import { type AppStep, appliedBy, nextAppStep } from "./app-steps";
import { claimConflicts, leftClaimConflicts } from "./followed-claims";
import { followedReleaseUpdate } from "./followed-history";
import { filesTakingRoutes, type RouteConflicts } from "./followed-routes";
import { refusedEdit } from "./immutable";
import { withReleases } from "./ownership";
import type { AppFacts } from "./plan";
import { appNameFrom, projectOf } from "./project";
import { settleChoices } from "./rendered-files";

type Written = FollowedContents & { gone?: boolean };

/**
 * FollowedApps stands between the followed files and the catalog, and applies the same rules to them as to a sync: each
 * object gets its app, immutable fields stay, and a Helm release goes step by step.
 */
export class FollowedApps {
  /** The problems may have changed. */
  readonly changes = new Notifier();
  /** By `sourceKey`: what each source has said since the agent started. The catalog may have only a part of that. */
  #written = new Map<string, Written>();
  #problems: Diagnostic[] = [];
  #underWay = false;
  /** A file is refused for a host and path that a sync may set free. */
  #awaitsRoute = false;
  /** A file is refused for another app's claim, which a sync may delete or hand over. */
  #awaitsClaim = false;

  constructor(
    private readonly facts: AppFacts,
    private readonly clock: Clock,
    /** Returns the followed path or URL that a source was found under. */
    private readonly locationOf: (source: Source) => string | undefined,
    private readonly routeConflicts: RouteConflicts,
  ) {}

  /** These are the refused edits, failed hooks and kept Secrets of the followed files. */
  problems(): Diagnostic[] {
    return this.#problems;
  }

  /** Takes what some sources now say, in one step. It throws if the catalog cannot store that. */
  update(put: FollowedContents[], drop: Source[] = []): void {
    const written = new Map(this.#written);
    for (const contents of put) written.set(sourceKey(contents.source), contents);
    for (const source of drop) written.set(sourceKey(source), { source, declarations: [], gone: true });
    this.#apply(written);
  }

  /** Takes the next step of any release whose hook has ended, or whose workloads are ready. */
  advance(): void {
    if (this.#underWay) this.#apply(this.#written);
  }

  /** Applies the files whose hosts and paths another app has given up. */
  retryRoutes(): void {
    if (this.#awaitsRoute) this.#apply(this.#written);
  }

  /** Applies the files whose claims another app has given up. Call it once a sync has deleted any data that it is to. */
  retryClaims(): void {
    if (this.#awaitsClaim) this.#apply(this.#written);
  }

  /** Gives these Secrets the values that their files have, though those may be generated. */
  takeNewSecrets(secrets: Declaration[]): void {
    this.#apply(this.#written, new Set(secrets.map(keyOf)));
  }

  #apply(written: Map<string, Written>, newSecrets = new Set<string>()): void {
    const { catalog } = this.facts;
    const unread = catalog.contents.filter(({ source }) => catalog.follows(source) && !written.has(sourceKey(source)));
    const problems: Diagnostic[] = [];
    const given = this.#withApps(withoutOwnedDeclarations([...written.values(), ...unread]));
    const files = this.#settled(given, newSecrets, problems);
    const refused = this.#refusedSources(files, newSecrets, problems);
    const accepted = files.map((file) => (refused.has(file) ? { ...file, declarations: this.#storedIn(file) } : file));
    const steps = this.#stepsOf(accepted, newSecrets);
    // The catalog has only a part of a release that is under way. So that stays at its step until its file has been read.
    const read = new Set(
      declarationsIn(accepted.filter(({ source }) => written.has(sourceKey(source)))).map(({ app }) => app),
    );
    for (const app of steps.keys()) if (!read.has(app)) steps.delete(app);

    // What a refused file declares may have moved there from another file, which must keep it meanwhile.
    const awaitsFile = new Set(declarationsIn([...refused]).map(keyOf));
    const next = accepted.map((file) => {
      const declarations = this.#inForce(file, steps, awaitsFile);
      return {
        source: file.source,
        declarations,
        gone: written.get(sourceKey(file.source))?.gone && declarations.length === 0,
      };
    });
    const put = next.filter(({ gone }) => !gone).map(({ source, declarations }) => ({ source, declarations }));
    const drop = next.filter(({ gone }) => gone).map(({ source }) => source);
    catalog.update(put, drop, this.#appUpdates(steps, put));
    for (const { source, gone } of next) if (gone) written.delete(sourceKey(source));
    this.#written = written;
    this.#underWay = [...steps.values()].some(({ release }) => release?.step !== undefined);
    this.#setProblems([...problems, ...this.#stepProblems(accepted, steps)]);
  }

  #withApps(files: FollowedContents[]): FollowedContents[] {
    const names = new Map<string, string>();
    const appAt = (source: Source): string => {
      const location = this.locationOf(source) ?? source.origin;
      const name =
        names.get(location) ??
        (source.kind === "http"
          ? appNameFrom(new URL(location).hostname)
          : projectOf(location === source.origin ? dirname(location) : location).name);
      names.set(location, name);
      return name;
    };
    return withReleases(files).map((file) => ({
      ...file,
      declarations: file.declarations.map((one) => ({ ...one, app: one.release ?? appAt(file.source) })),
    }));
  }

  /** A file with a chart that cannot be upgraded keeps what it has. */
  #settled(files: FollowedContents[], newSecrets: Set<string>, problems: Diagnostic[]): Contents[] {
    const settled = settleChoices(
      this.facts.catalog,
      files.map((file) => ({ ...file, origin: file.source.origin })),
      { wantsNew: (secret) => newSecrets.has(keyOf(secret)) },
    );
    return files.map((file, index) => {
      const { declarations = [], errors = [] } = settled[index] ?? {};
      problems.push(...errors);
      return { source: file.source, declarations: errors.length > 0 ? this.#storedIn(file) : declarations };
    });
  }

  /** A file that edits an immutable field or takes another app's claim or route counts not at all, like any other file with an error. */
  #refusedSources(files: Contents[], newSecrets: Set<string>, problems: Diagnostic[]): Set<Contents> {
    const { catalog } = this.facts;
    const refused = new Set<Contents>();
    const applied = appliedBy(this.#stepsOf(files, newSecrets, true).values());
    for (const file of files) {
      for (const declaration of file.declarations) {
        const before = catalog.entries.get(keyOf(declaration));
        const why =
          before &&
          catalog.follows(before.source) &&
          refusedEdit(before.declaration, applied(declaration) ?? declaration);
        // An object that is still declared where it came from has a rival here, which is a clash and no edit.
        const home = why && files.find(({ source }) => sourceKey(source) === sourceKey(before.source));
        if (home && home !== file && home.declarations.some((one) => keyOf(one) === keyOf(declaration))) continue;
        if (!why) continue;
        const wayOut =
          "Undo the edit, or give it a new name, or remove it from the file and add it again once it has gone";
        problems.push({
          ...whereIs(file.source.origin, declaration),
          message: `${describeObject(declaration)}: ${why}. ${wayOut}`,
        });
        refused.add(file);
      }
    }
    const conflicts = [...claimConflicts(catalog, files), ...leftClaimConflicts(this.facts, files)];
    for (const [file, problem] of conflicts) {
      problems.push(problem);
      refused.add(file);
    }
    const takers = filesTakingRoutes(catalog, files, refused, this.routeConflicts);
    for (const [file, problem] of takers) {
      problems.push(problem);
      refused.add(file);
    }
    this.#awaitsClaim = conflicts.length > 0;
    this.#awaitsRoute = takers.length > 0;
    return refused;
  }

  #stepsOf(files: Contents[], newSecrets: Set<string>, allSteps = false): Map<string, AppStep> {
    const { catalog, outcomeOf, isReady } = this.facts;
    return new Map(
      [...Map.groupBy(declarationsIn(files), ({ app = "" }) => app)].map(([app, given]) => [
        app,
        nextAppStep(catalog, app, given, {
          outcomeOf,
          isReady: () => given.every((one) => one.hook || isReady(one)),
          retries: false,
          allSteps,
          newSecrets: given.some((one) => newSecrets.has(keyOf(one))),
        }),
      ]),
    );
  }

  /** Returns what the catalog gets of one file: what this step applies, and the stored version of all that waits. */
  #inForce(file: Contents, steps: Map<string, AppStep>, awaitsFile: Set<string>): Declaration[] {
    const stored = this.#storedIn(file);
    const written = new Set(file.declarations.map(keyOf));
    const kept = stored.filter(
      (one) => !written.has(keyOf(one)) && (steps.get(one.app ?? "")?.holdsOwnObjects || awaitsFile.has(keyOf(one))),
    );
    const current = file.declarations.flatMap((declaration) => {
      const step = steps.get(declaration.app ?? "");
      if (!step?.release) return declaration;
      if (step.apply.some((one) => keyOf(one) === keyOf(declaration))) return appliedBy([step])(declaration) ?? [];
      return this.facts.catalog.entries.get(keyOf(declaration))?.declaration ?? [];
    });
    return [...new Map([...kept, ...current].map((one) => [keyOf(one), one])).values()];
  }

  #storedIn({ source }: Contents): Declaration[] {
    return this.facts.catalog.contentsOf(source)?.declarations ?? [];
  }

  /** Only Helm releases have anything to store besides their objects. `put` is all that is followed from now on. */
  #appUpdates(steps: Map<string, AppStep>, put: Contents[]): AppUpdate[] {
    const { catalog } = this.facts;
    const { followed = [], others = [] } = Object.groupBy(catalog.contents, ({ source }) =>
      catalog.follows(source) ? "followed" : "others",
    );
    const names = new Set([...steps.keys(), ...declarationsIn(followed).flatMap(({ app }) => app ?? [])]);
    let after: Catalog | undefined;
    return [...names].flatMap((name) => {
      const known = catalog.apps.get(name);
      const releases = (steps.get(name) ?? known)?.releases;
      if (!releases) return [];
      after ??= catalog.preview([...others, ...put]);
      const app = { name, revisions: [], ...known, releases };
      const update = followedReleaseUpdate(this.facts, after, app, this.clock.now());
      return Bun.deepEquals(update.app, known) ? [] : update;
    });
  }

  #stepProblems(files: Contents[], steps: Map<string, AppStep>): Diagnostic[] {
    return [...steps].flatMap(([app, { apply, awaited, holdsOwnObjects, keptSecrets }]) => {
      const origin =
        files.find(({ declarations }) => declarations.some((one) => one.app === app))?.source.origin ?? app;
      const secrets = keptSecrets.map(
        (line) =>
          `${line}, since a chart may generate a new one each time. If you changed it yourself, run \`podwright sync --new-secrets\` on its file`,
      );
      const hooks = apply
        .filter((one) => awaited.has(keyOf(one)) && this.facts.outcomeOf(one) === "failed")
        .map((one) => {
          const label = workloadLabel({ kind: one.kind, metadata: one });
          const held = holdsOwnObjects ? "the release is not changed" : "its later hooks do not run";
          return `the ${awaited.get(keyOf(one))} hook ${label} has failed, so ${held}. Edit the file, or run: podwright restart -n ${one.namespace} ${label}`;
        });
      return [...hooks, ...secrets].map((message): Diagnostic => ({ origin, message, severity: "warning" }));
    });
  }

  #setProblems(problems: Diagnostic[]): void {
    if (Bun.deepEquals(problems, this.#problems)) return;
    this.#problems = problems;
    this.changes.notify();
  }
}
