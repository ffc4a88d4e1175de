import type { Release } from "../model/app";
import type { Declaration, NodeObject } from "../model/manifest";
import type { Catalog } from "../sources/catalog";
import { isSameObject } from "../sources/differences";
import { declarationsIn, keyOf } from "../sources/entry";
import { keepGenerated } from "./generated-secrets";
import { keepGeneratedValues } from "./generated-values";
import {
  isPartOfVersion,
  isRelease,
  nextReleaseStep,
  type ReleaseInput,
  type ReleaseStep,
  releaseNamespaceOf,
} from "./release";
import { entriesOfApp } from "./revisions";

export interface StepOptions extends Pick<ReleaseInput, "outcomeOf" | "isReady" | "retries" | "event" | "allSteps"> {
  newSecrets?: boolean;
}

/** AppStep is what a sync or a followed file applies of one app now. */
export interface AppStep extends Omit<ReleaseStep, "release"> {
  /** The release is absent if the objects are not a chart's. */
  release?: Release;
  /** The release was like this before. */
  lastRelease?: Release;
  /** These are the app's `releases` after this step. */
  releases?: Record<string, Release>;
  /** Each line names a Secret whose stored values were kept. */
  keptSecrets: string[];
}

/** nextAppStep decides what to apply of the objects that were given for one app. Only a chart's output takes several steps. */
export function nextAppStep(catalog: Catalog, app: string, given: Declaration[], options: StepOptions): AppStep {
  const { releases, revisions } = catalog.apps.get(app) ?? {};
  const stored = (declaration: Declaration): Declaration | undefined =>
    catalog.entries.get(keyOf(declaration))?.declaration;
  // The images that a rollback chose stay until the object is edited.
  const withPins = (declaration: Declaration): Declaration => {
    const before = stored(declaration);
    return before?.pinnedImages && isSameObject(before, declaration)
      ? { ...declaration, pinnedImages: before.pinnedImages }
      : declaration;
  };
  if (!isRelease(given)) {
    return {
      apply: given.map(withPins),
      hasOwnObjects: true,
      holdsOwnObjects: false,
      awaited: new Map(),
      releases,
      keptSecrets: [],
    };
  }
  const storedOf = storedObjects(catalog, app);
  const exact = keepGeneratedValues(given, (one) =>
    options.newSecrets && one.kind === "Secret" ? undefined : storedOf(one),
  );
  const guessed = options.newSecrets ? { ...exact, kept: [] } : keepGenerated(exact.declarations, storedOf);
  const namespace = releaseNamespaceOf(given);
  const hasOwnObjects = entriesOfApp(catalog, app).some(
    ({ declaration }) => isPartOfVersion(declaration) && declaration.namespace === namespace,
  );
  const step = nextReleaseStep({
    ...options,
    given: guessed.declarations,
    release: releases?.[namespace],
    stored,
    hasOwnObjects,
  });
  const heldAt = step.holdsOwnObjects ? revisions?.at(-1)?.number : undefined;
  return {
    ...step,
    lastRelease: releases?.[namespace],
    apply: step.apply.map(withPins).map(asStored),
    releases: { ...releases, [namespace]: { ...step.release, heldAt } },
    keptSecrets: [...exact.kept, ...guessed.kept],
  };
}

/** The second rendering's values may have a Secret's in them, and are of no more use. */
function asStored(declaration: Declaration): Declaration {
  const { generated, ...rendered } = declaration.rendered ?? { file: "" };
  return generated ? { ...declaration, rendered } : declaration;
}

/** An object that was deleted, pruned or rolled away is found in the revisions, for as long as the app has data. */
function storedObjects(catalog: Catalog, app: string): (declaration: Declaration) => NodeObject | undefined {
  const { revisions = [], keptClaims } = catalog.apps.get(app) ?? {};
  const hasData = keptClaims || [...catalog.claims.values()].some(({ entry }) => entry.declaration.app === app);
  const inRevisions = (key: string): Declaration | undefined =>
    (hasData ? revisions.toReversed() : [])
      .values()
      .flatMap(({ number }) => declarationsIn(catalog.revision(app, number) ?? []))
      .find((one) => keyOf(one) === key);
  return (declaration) => (catalog.entries.get(keyOf(declaration)) ?? inRevisions(keyOf(declaration)))?.object;
}

/** Returns a function that finds what the steps apply of a given declaration. Its line tells two hooks of one name apart. */
export function appliedBy(steps: Iterable<AppStep>): (given: Declaration) => Declaration | undefined {
  const placeOf = (declaration: Declaration): string =>
    `${keyOf(declaration)}:${declaration.line}:${declaration.hook?.events}`;
  const applied = new Map([...steps].flatMap(({ apply }) => apply.map((one) => [placeOf(one), one] as const)));
  return (given) => applied.get(placeOf(given));
}
