import { uidOf } from "../manifests/identity";
import { podOrTemplateOf } from "../manifests/workload-pods";
import type { App, HookEvent, Release } from "../model/app";
import type { Declaration } from "../model/manifest";
import { neverCompletes } from "../model/pod";
import { isDecrypted } from "../model/rendering";
import { referencesOf } from "../podspec/references";
import { isSameObject } from "../sources/differences";
import { keyOf } from "../sources/entry";
import { withoutGenerated } from "./generated-values";

// A chart's output is applied in steps, as Helm does it. Each step ends with something to wait for:
//
//   Step   What is applied                                    What the next step waits for
//   0      The pre-upgrade Secret, and the Job `migrate`      `migrate` has completed
//   1      The release's own objects                          Its workloads are ready
//   2      The post-upgrade Pod `smoke-test`                  `smoke-test` has succeeded
//
// `Release.step` is stored with each step. The caller asks again when what it waits for has happened.

export type HookOutcome = "running" | "succeeded" | "failed";

export interface ReleaseInput {
  /** These are all the objects that were given for one app. */
  given: Declaration[];
  release: Release | undefined;
  stored(declaration: Declaration): Declaration | undefined;
  /** The app has objects on the node for which `isPartOfVersion` is true. */
  hasOwnObjects: boolean;
  /** Returns nothing for a hook that is not stored. */
  outcomeOf(hook: Declaration): HookOutcome | undefined;
  /** Tells whether the workloads of this step, which has the release's own objects, are ready. */
  isReady(step: number): boolean;
  /** A new sync runs again what has failed or never ran. A sync that continues, and a followed file, do not. */
  retries: boolean;
  /** The user has chosen which hooks run. */
  event?: HookEvent;
  /** A dry run takes all remaining steps at once. */
  allSteps?: boolean;
}

export interface ReleaseStep {
  /** These objects are applied now. A hook that is to run has a new `run`. */
  apply: Declaration[];
  /** The release's own objects are among them. */
  hasOwnObjects: boolean;
  /** The release's own objects are still to come. Until then, nothing of the app is pruned. */
  holdsOwnObjects: boolean;
  /** The Jobs and Pods among `apply` that must end before the next step, with their events such as `pre-upgrade`. */
  awaited: Map<string, string>;
  /** This is the first step of a new install or upgrade. */
  begins?: boolean;
  release: Release;
}

interface Step {
  objects: Declaration[];
  /** The step ends with this hook. Without one, it has the release's own objects or the last hooks. */
  awaited?: Declaration;
  phase: "pre" | "own" | "post";
}

export function isRelease(given: Declaration[]): boolean {
  return given.some(({ release, hook }) => release || hook);
}

/** Tells whether an object shows that a version of its release runs. A user may bring Secrets and volumes ahead of that. */
export function isPartOfVersion({ kind, hook }: Declaration): boolean {
  return !hook && !["Secret", "PersistentVolume", "PersistentVolumeClaim", "Namespace"].includes(kind);
}

/** Helm waits for a hook only if it is a Job or a Pod. A Pod that is restarted for ever would never end. */
export function runsToEnd({ kind, object }: Declaration): boolean {
  return kind === "Job" || (object?.kind === "Pod" && !neverCompletes(object));
}

/** nextReleaseStep says what to apply of a release now. It is pure. */
export function nextReleaseStep(input: ReleaseInput): ReleaseStep {
  const { given, release: last } = input;
  const digest = digestOf(given);
  if (last?.step !== undefined && last.digest === digest && canContinue(last.step, last, input))
    return continueAt(last.step, last, input);
  const installed = isInstalled(input);
  const event = input.event ?? (installed ? "upgrade" : "install");
  const running = given.filter(isPartOfVersion);
  const restores =
    (event === "upgrade" && running.length > 0 && !running.some(input.stored) && !input.hasOwnObjects) || undefined;
  const release: Release = { digest, event, installed, restores, runs: last?.runs ?? 0 };
  const steps = stepsOf(given, release);
  if (!installed || input.event || hasChanges(steps, digest, input))
    return { ...applyFrom(0, steps, release, input, true), begins: true };
  const apply = lastOfEach(steps).filter((one) => !one.hook || (!runsToEnd(one) && input.stored(one)));
  return { apply, hasOwnObjects: true, holdsOwnObjects: false, awaited: new Map(), release };
}

/** nextEvent tells whether a chart's output for an install would be one. An install that is under way goes on as one. */
export function nextEvent(
  given: Declaration[],
  release: Release | undefined,
  isStored: (declaration: Declaration) => boolean,
): HookEvent {
  if (release?.step !== undefined && release.digest === digestOf(given)) return release.event;
  return (release ? release.installed : given.some(isStored)) ? "upgrade" : "install";
}

/** An app has one release for each namespace. Objects in several namespaces count for the first. */
export function releaseNamespaceOf(given: Declaration[]): string {
  return given.flatMap(({ namespace }) => namespace || []).sort()[0] ?? "";
}

/** abandonReleases makes an app's releases in the chosen namespaces refuse a sync that is still taking their steps. */
export function abandonReleases({ releases }: App, isChosen: (namespace: string) => boolean): App["releases"] {
  const all = Object.entries(releases ?? {}).map(([namespace, release]) => [
    namespace,
    isChosen(namespace) ? { ...release, digest: "", step: undefined, heldAt: undefined } : release,
  ]);
  return releases && Object.fromEntries(all);
}

/** Once the release's own objects have been edited or deleted, the steps that were taken no longer count. */
function canContinue(index: number, release: Release, input: ReleaseInput): boolean {
  const { event } = release;
  const steps = stepsOf(input.given, release).slice(0, index + 1);
  const own = steps.at(-1)?.phase === "post" ? lastOfEach(steps).filter(({ hook }) => !hook) : [];
  return (input.event ?? event) === event && own.every((one) => !differs(one, input));
}

function differs(declaration: Declaration, { stored }: ReleaseInput): boolean {
  const before = stored(declaration);
  return !before || !isSameObject(before, declaration);
}

function continueAt(index: number, release: Release, input: ReleaseInput): ReleaseStep {
  const steps = stepsOf(input.given, release);
  const { awaited, phase } = steps[index] ?? {};
  const outcome = awaited && input.outcomeOf(awaited);
  // An install's last hooks write to data that may be in use by now, so one that was deleted does not run again.
  const isOver = outcome === "succeeded" || (!outcome && phase === "post" && release.event === "install");
  if (awaited ? isOver : input.isReady(index)) return applyFrom(index + 1, steps, release, input, true);
  return applyFrom(index, steps, release, input, !outcome || (outcome === "failed" && input.retries));
}

/** Applies one step, or for a dry run all from it on. `starts` is false if its hook has been started already. */
function applyFrom(index: number, steps: Step[], last: Release, input: ReleaseInput, starts: boolean): ReleaseStep {
  const taken = steps.slice(index, input.allSteps ? undefined : index + 1);
  const awaited = new Map<string, string>();
  let { runs } = last;
  const apply = lastOfEach(taken.map((step) => withNeeds(step, last, input))).map((declaration) => {
    const step = taken.find((one) => one.awaited === declaration);
    if (!step) return declaration;
    awaited.set(keyOf(declaration), `${step.phase}-${last.event}`);
    const earlier = input.stored(declaration)?.run;
    if (!starts && step === taken[0]) return { ...declaration, run: earlier };
    runs = Math.max(runs, earlier ?? 0) + 1;
    return { ...declaration, run: runs };
  });
  const hasOwnObjects = taken.some(({ phase }) => phase === "own");
  const holdsOwnObjects = !hasOwnObjects && taken[0]?.phase === "pre";
  const isLast = input.allSteps || (index >= steps.length - 1 && awaited.size === 0);
  const release = { ...last, runs, installed: last.installed || hasOwnObjects, step: isLast ? undefined : index };
  return { apply, hasOwnObjects, holdsOwnObjects, awaited, release };
}

/**
 * A `pre-` hook gets the release's claims, ConfigMaps and Secrets that it uses, if no old version has them. Without those
 * it could never start. Claims come together with all new PersistentVolumes, so that each binds as it would have later.
 */
function withNeeds(step: Step, { installed }: Release, { given, stored }: ReleaseInput): Step {
  const pod = step.phase === "pre" && podOrTemplateOf(step.awaited?.object);
  if (!pod) return step;
  const references = referencesOf(pod);
  const hookKeys = new Set(given.filter(({ hook }) => hook).map(keyOf));
  const fresh = given.filter((one) => !hookKeys.has(keyOf(one)) && (!installed || !stored(one)));
  const used = fresh.filter(
    (one) =>
      one.namespace === step.awaited?.namespace &&
      references.some(({ kind, name }) => kind === one.kind && name === one.name),
  );
  const storage = fresh.filter(({ kind }) => kind === "PersistentVolumeClaim" || kind === "PersistentVolume");
  return {
    ...step,
    objects: [...used, ...(used.some((one) => storage.includes(one)) ? storage : []), ...step.objects],
  };
}

/**
 * If the release `restores`, its upgrade hooks have no old version to work on, and would wait for its claims and database.
 * So its own objects come with the first step, and so do the Secrets and ConfigMaps that only an install would make.
 */
function stepsOf(given: Declaration[], { event, restores }: Release): Step[] {
  const steps: Step[] = [];
  let objects = restores ? given.filter((one) => !one.hook || !runsToEnd(one)) : [];
  for (const phase of ["pre", "post"] as const) {
    for (const hook of hooksFor(given, `${phase}-${event}`)) {
      objects.push(hook);
      if (!runsToEnd(hook)) continue;
      steps.push({ objects, awaited: hook, phase });
      objects = [];
    }
    if (phase === "pre") steps.push({ objects: [...objects, ...given.filter(({ hook }) => !hook)], phase: "own" });
    else if (objects.length > 0) steps.push({ objects, phase });
    objects = [];
  }
  return steps;
}

/** Hooks go by weight and then by name. At equal weight a Job comes after the ConfigMaps and Secrets that it may need. */
function hooksFor(given: Declaration[], event: string): Declaration[] {
  const weightOf = ({ hook }: Declaration): number => hook?.weight ?? 0;
  return given
    .filter(({ hook }) => hook?.events.includes(event))
    .sort(
      (a, b) => weightOf(a) - weightOf(b) || Number(runsToEnd(a)) - Number(runsToEnd(b)) || (a.name < b.name ? -1 : 1),
    );
}

/** A hook may have the name of another hook, or of one of the release's own objects. The later one replaces it. */
function lastOfEach(steps: Step[]): Declaration[] {
  return [...new Map(steps.flatMap(({ objects }) => objects.map((one) => [keyOf(one), one] as const))).values()];
}

/**
 * A release with no `Release` is installed if some of it is stored, as after an upgrade of podwright. Upgrade hooks that
 * come with no other object are meant to run, so they count as an upgrade too.
 */
function isInstalled({ given, release, stored }: ReleaseInput): boolean {
  if (release ? release.installed : given.some(stored)) return true;
  return given.every(({ hook }) => hook?.events.some((event) => event.endsWith("-upgrade")));
}

/** A sync that changes nothing is no upgrade, and runs no hook. */
function hasChanges(steps: Step[], digest: string, input: ReleaseInput): boolean {
  const { release, retries, stored, outcomeOf } = input;
  // A followed file is read again at each start of the agent, and that is no new upgrade.
  const isNewInput = retries || (release ? release.digest !== digest : !input.given.some(stored));
  return lastOfEach(steps).some((one) => {
    if (!one.hook) return differs(one, input);
    return isNewInput && (differs(one, input) || (runsToEnd(one) && outcomeOf(one) === "failed"));
  });
}

/** The values of Secrets stay out, because this digest is stored in the clear. */
function digestOf(given: Declaration[]): string {
  const objects = given
    .map(withoutGenerated)
    .map((object) => (object?.kind === "Secret" || isDecrypted(object) ? { ...object, data: undefined } : object));
  return uidOf(objects.map((object) => uidOf(object ?? {})).sort());
}
