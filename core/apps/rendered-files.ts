import type { HookEvent } from "../model/app";
import type { Choices, Declaration, Diagnostic } from "../model/manifest";
import type { Catalog } from "../sources/catalog";
import { declarationsIn, keyOf } from "../sources/entry";
import { nextEvent, releaseNamespaceOf } from "./release";

export interface RenderedFile extends Choices {
  origin: string;
  /** Each has its app. */
  declarations: Declaration[];
}

export interface SettleOptions {
  /** The user has chosen this with `--hooks`. */
  event?: HookEvent;
  /** Tells whether the user asks for the new values of this Secret. */
  wantsNew(secret: Declaration): boolean;
}

/**
 * settleChoices returns each file's declarations as they hold for this node: a chart's for an install or for an upgrade,
 * and the stored ones of what was skipped. A chart that cannot be upgraded gives errors.
 */
export function settleChoices(
  catalog: Catalog,
  files: RenderedFile[],
  options: SettleOptions,
): { declarations: Declaration[]; errors: Diagnostic[] }[] {
  const byApp = Map.groupBy(declarationsIn(files), ({ app = "" }) => app);
  const releaseOf = (app: string) => catalog.apps.get(app)?.releases?.[releaseNamespaceOf(byApp.get(app) ?? [])];
  const isStored = (declaration: Declaration): boolean => catalog.entries.has(keyOf(declaration));

  return files.map(({ origin, declarations, upgrades = {}, kept = [] }) => {
    if (kept.length === 0 && !declarations.some(({ rendered }) => rendered?.chart)) return { declarations, errors: [] };
    const stored = declarationsIn(catalog.contents.filter(({ source }) => source.origin === origin));
    const errors: Diagnostic[] = [];
    const parts = Map.groupBy(declarations, ({ rendered }) => rendered?.chart?.release);
    const settled = [...parts].flatMap(([id, given]) => {
      const { app = "", rendered } = given[0] ?? {};
      if (id === undefined) return given;
      const release = releaseOf(app);
      // The agent renders a followed chart again at each start. A chart with the time of day in it must not change then.
      const before = stored.filter((one) => one.rendered?.chart?.release === id);
      const isApplied =
        catalog.follows({ kind: "file", origin }) &&
        release?.step === undefined &&
        before.some((one) => one.rendered?.chart?.inputs === rendered?.chart?.inputs);
      if (isApplied && !given.some(options.wantsNew)) return before;
      const upgrade = upgrades[id];
      if (!upgrade || (options.event ?? nextEvent(byApp.get(app) ?? [], release, isStored)) === "install") return given;
      errors.push(...upgrade.errors);
      return upgrade.declarations.map((one) => ({ ...one, app }));
    });
    const staying = stored.filter(({ rendered }) => rendered?.by?.some((label) => kept.includes(label)));
    return { declarations: [...settled, ...staying], errors };
  });
}
