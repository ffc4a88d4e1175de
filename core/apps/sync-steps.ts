import { Failure } from "../lib/errors";
import type { App } from "../model/app";
import type { Declaration } from "../model/manifest";
import type { SyncFile, SyncRequest, SyncResult } from "../model/sync";
import { workloadLabel } from "../model/workload";
import { declarationsIn, type Entry, keyOf } from "../sources/entry";
import { type AppStep, appliedBy, nextAppStep } from "./app-steps";
import type { PlanContext } from "./plan";
import { runsToEnd } from "./release";

export interface SyncSteps extends Pick<SyncResult, "notes" | "warnings" | "steps"> {
  /** The request's files have only what is applied now. */
  files: SyncFile[];
  /** By `objectKey`: the hooks to wait for, with their events. */
  awaited: Map<string, string>;
  /** Sorts the objects in the order in which they are applied. */
  rankOf(declaration: Declaration): number;
  releases: Map<string, App["releases"]>;
  /** An app is pruned in the step that applies its own objects, or at once if an earlier sync has applied those. */
  mayPrune(entry: Entry): boolean;
}

/** syncSteps takes the next step of each app of a request, or with `allSteps` all that remain. */
export function syncSteps(context: PlanContext, request: SyncRequest, allSteps: boolean): SyncSteps {
  const { afterSteps } = request;
  const byApp = [...Map.groupBy(declarationsIn(request.files), ({ app = "" }) => app)];
  const steps = byApp
    .filter(([app]) => !afterSteps || Object.hasOwn(afterSteps, app))
    .map(([app, given]) => {
      const isFollowed = given.some((one) => isFollowedObject(context, one));
      const step = isFollowed
        ? followedStep(context, request, app, given)
        : ownStep(context, request, app, given, allSteps);
      return { app, given, isFollowed, ...step };
    });
  const applied = appliedBy(steps);
  const pending = steps.flatMap(({ app, release }) => (release?.step === undefined ? [] : [[app, release.step]]));
  const ranks = new Map(steps.flatMap(({ apply }) => apply).map((one, index) => [keyOf(one), index + 1]));
  const hasHooks = steps.some(({ awaited }) => awaited.size > 0);
  const pruning = new Map(
    steps.map(({ app, hasOwnObjects, holdsOwnObjects }) => [app, hasOwnObjects || !(holdsOwnObjects || afterSteps)]),
  );
  const wayOut = "since a chart may generate a new one each time. If you changed it yourself, add --new-secrets";
  return {
    files: request.files.map((file) => ({
      ...file,
      declarations: file.declarations.flatMap((one) => applied(one) ?? []),
    })),
    rankOf: (declaration) => (hasHooks && ranks.get(keyOf(declaration))) || Number.MAX_SAFE_INTEGER,
    awaited: new Map(steps.flatMap(({ awaited }) => [...awaited])),
    releases: new Map(
      steps.flatMap(({ app, isFollowed, releases }) => (isFollowed || !releases ? [] : [[app, releases]])),
    ),
    mayPrune: ({ declaration: { app = "" } }) =>
      pruning.get(app) ?? (!afterSteps && [...pruning.values()].every(Boolean)),
    steps: pending.length > 0 ? Object.fromEntries(pending) : undefined,
    notes: afterSteps ? [] : steps.flatMap((step) => skippedHooksNote(context, step)),
    warnings: afterSteps ? [] : steps.flatMap(({ keptSecrets }) => keptSecrets.map((line) => `${line}, ${wayOut}`)),
  };
}

function isFollowedObject({ catalog }: PlanContext, declaration: Declaration): boolean {
  const entry = catalog.entries.get(keyOf(declaration));
  return entry !== undefined && catalog.follows(entry.source);
}

function ownStep(
  context: PlanContext,
  request: SyncRequest,
  app: string,
  given: Declaration[],
  allSteps: boolean,
): AppStep {
  const { afterSteps, newSecrets } = request;
  const step = nextAppStep(context.catalog, app, given, {
    outcomeOf: context.outcomeOf,
    isReady: (index) => afterSteps?.[app] === index,
    retries: !afterSteps,
    event: afterSteps ? undefined : request.hooks,
    allSteps,
    newSecrets,
  });
  if (afterSteps && step.release && (step.begins || step.release.digest !== step.lastRelease?.digest))
    throw new Failure(
      "failed",
      `the app ${app} was replaced or deleted by a later change, so its other hooks do not run`,
    );
  return step;
}

/** The agent takes the steps of a release that it follows. A sync of the same files only waits for the current one. */
function followedStep(context: PlanContext, request: SyncRequest, app: string, given: Declaration[]): AppStep {
  const options = {
    outcomeOf: context.outcomeOf,
    isReady: () => false,
    retries: false,
    newSecrets: request.newSecrets,
  };
  const current = nextAppStep(context.catalog, app, given, options);
  // The agent has checked the later steps of these same files. Until it takes them, their objects differ from the stored ones.
  if (!request.dryRun && current.release?.digest === current.lastRelease?.digest) return current;
  const whole = nextAppStep(context.catalog, app, given, { ...options, allSteps: true });
  return request.dryRun ? whole : { ...whole, apply: whole.apply.filter(({ hook }) => !hook), awaited: new Map() };
}

function skippedHooksNote(
  { catalog }: PlanContext,
  { app, given, release }: AppStep & { app: string; given: Declaration[] },
): string[] {
  const isForEvent = ({ hook }: Declaration): boolean =>
    !hook || hook.events.some((one) => one.endsWith(`-${release?.event}`));
  const skipped = given.filter((one) => !isForEvent(one) && !(release?.restores && !runsToEnd(one)));
  if (!release || skipped.length === 0) return [];
  const names = skipped.map((one) => workloadLabel({ kind: one.kind, metadata: one })).join(", ");
  const neverRan = release.event === "upgrade" && skipped.some((one) => !catalog.entries.has(keyOf(one)));
  const wayOut = neverRan ? ". To run an install's hooks, add --hooks install" : "";
  const why = release.event === "install" ? `this installs ${app}` : `${app} has been installed before`;
  return [`${why}, so these hooks are not applied: ${names}${wayOut}`];
}
