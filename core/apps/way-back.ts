import type { App, Revision } from "../model/app";
import { isNoteOf, type RevisionNote } from "../model/history";

type Revisions = Pick<App, "name" | "revisions" | "releases">;

/** previousRevision returns the revision that a rollback with no `--to` goes to. */
export function previousRevision({ revisions, releases = {} }: Omit<Revisions, "name">): Revision | undefined {
  const lastChange = revisions.findLastIndex(({ onlyJobs }) => !onlyJobs);
  // An upgrade that a `pre-` hook holds back has made no revision, so the one before it is the present one.
  const isHeld = Object.values(releases).some(({ heldAt = 0 }) => heldAt >= (revisions[lastChange]?.number ?? 1));
  return isHeld ? revisions.at(-1) : revisions[lastChange - 1];
}

/** wayBack returns the command that leads from the present revision to the latest other one that is good. */
export function wayBack(app: Revisions, notes: RevisionNote[]): string | undefined {
  const previous = previousRevision(app);
  if (!previous) return undefined;
  // Going to a revision that a rollback has already restored would change nothing.
  const present = app.revisions.find(({ number }) => number > previous.number);
  const earlier = app.revisions.filter(
    (one) => one.number <= previous.number && !(present && originOf(app, one) === originOf(app, present)),
  );
  const good = latestGood(app, notes, earlier);
  return good && `podwright rollback ${app.name}${good === previous ? "" : ` --to ${good.number}`}`;
}

/** failedTargetWarning says that a rollback goes to a revision that is known to have failed, and names a good one. */
export function failedTargetWarning(app: Revisions, notes: RevisionNote[], number: number): string | undefined {
  const target = app.revisions.find((one) => one.number === number);
  const verdict = target && verdictOn(app, notes, target);
  if (verdict?.type !== "Warning") return undefined;
  const good = latestGood(app, notes, app.revisions);
  const advice = good
    ? `. The last good one is ${good.number}: podwright rollback ${app.name} --to ${good.number}`
    : "";
  return `revision ${number} has failed before (${verdict.message})${advice}`;
}

/** latestGood prefers a revision that was healthy to one of which nothing is known. It never returns one that failed. */
function latestGood(app: Revisions, notes: RevisionNote[], among: Revision[]): Revision | undefined {
  return (
    among.findLast((one) => verdictOn(app, notes, one)?.type === "Normal") ??
    among.findLast((one) => !verdictOn(app, notes, one))
  );
}

/** verdictOn returns the last note of a revision, or of any other that has the same objects because of a rollback. */
function verdictOn(app: Revisions, notes: RevisionNote[], revision: Revision): RevisionNote | undefined {
  const verdicts = app.revisions.flatMap((one, index) => {
    if (originOf(app, one) !== originOf(app, revision)) return [];
    const own = notes.filter((note) => note.app === app.name && isNoteOf(note, one));
    // The next revision may be why an old pod crashes, and no note would tell that the pod has recovered.
    const replacedAt = app.revisions[index + 1]?.at ?? Number.POSITIVE_INFINITY;
    return own.findLast(({ at }) => at <= replacedAt) ?? own.at(-1) ?? [];
  });
  return verdicts.at(-1);
}

/** originOf follows rollbacks to the number of the revision that first had these objects. */
function originOf(app: Revisions, { number, restores }: Revision): number {
  const restored = app.revisions.find((one) => one.number === restores);
  return restored ? originOf(app, restored) : (restores ?? number);
}
