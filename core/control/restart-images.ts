import type { AppFacts } from "../apps/plan";
import { describeCause, isInRevisions, recordChange } from "../apps/revisions";
import type { EngineImages } from "../apps/rollback";
import type { ImagesByName } from "../model/exact-image";
import { parseReference } from "../model/image-reference";
import { allContainers, pullPolicyOf } from "../model/pod";
import type { ImageSource } from "../model/runtime";
import { type Entry, keyOf } from "../sources/entry";

/** Asks the engine which image each of these names and IDs stands for. */
export async function readEngineImages(
  runtime: Pick<ImageSource, "image">,
  images: ImagesByName[],
): Promise<EngineImages> {
  const names = new Set(images.flatMap((byName) => Object.entries(byName).flatMap(([name, { id }]) => [name, id])));
  const idOf = async (name: string): Promise<string | undefined> => {
    const reference = parseReference(name);
    return "exact" in reference ? (await runtime.image(reference.exact))?.id : undefined;
  };
  return new Map(await Promise.all([...names].map(async (name) => [name, await idOf(name)] as const)));
}

/**
 * noteRestart makes a revision of each app in which a restart takes up another image, so that `rollback` can undo that.
 * It also ends a rollback's choice of an image, unless the name still stands for the one that was rolled back from.
 */
export function noteRestart(facts: AppFacts, entries: Entry[], engine: EngineImages, now: number): void {
  const { catalog } = facts;
  const pinsAfter = ({ declaration: { pinnedImages = {} } }: Entry): ImagesByName =>
    Object.fromEntries(
      Object.entries(pinnedImages).filter(
        ([name, { id, tagged }]) => tagged !== id && engine.get(name) === tagged && engine.get(id),
      ),
    );
  const takesNewImage = (entry: Entry): boolean => {
    const [ran, pins] = [facts.imagesOf(entry), pinsAfter(entry)];
    return (entry.template ? allContainers(entry.template) : []).some((container) => {
      const { image: name = "" } = container;
      const mayPull = pullPolicyOf(container) === "Always" && ran[name]?.repoDigest;
      return ran[name] && !pins[name] && (engine.get(name) !== ran[name].id || mayPull);
    });
  };

  const byKey = new Map(
    entries.filter(({ declaration }) => declaration.pinnedImages).map((entry) => [entry.key, pinsAfter(entry)]),
  );
  const contents = catalog.contents.map(({ source, declarations }) => ({
    source,
    declarations: declarations.map((one) => {
      const pins = byKey.get(keyOf(one));
      return pins ? { ...one, pinnedImages: Object.keys(pins).length > 0 ? pins : undefined } : one;
    }),
  }));
  const changed = entries.filter(
    (entry) =>
      entry.source.kind === "sync" &&
      isInRevisions(entry.declaration) &&
      entry.object.kind !== "CronJob" &&
      takesNewImage(entry),
  );
  const apps = [...Map.groupBy(changed, ({ declaration }) => declaration.app)].flatMap(([name, own]) => {
    if (name === undefined) return [];
    const cause = describeCause(
      "restart",
      own.map(({ declaration }) => ({ declaration, action: "restarted" })),
    );
    const app = catalog.apps.get(name) ?? { name, revisions: [] };
    return recordChange({ ...facts, now }, { app, after: catalog, joined: [], cause });
  });
  catalog.replace(contents, apps);
}
