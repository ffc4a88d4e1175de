import type { SyncPlan } from "../apps/plan";
import type { ObjectRef } from "../model/manifest";
import type { FrontDoorSetup } from "../model/route";
import type { Catalog } from "../sources/catalog";
import { describeObject, keyOf } from "../sources/entry";
import type { RoutePlan } from "./plan";
import { planRoutes } from "./routes/plan-routes";
import { urlOf } from "./views";

export interface RoutesReview {
  notes: string[];
  warnings: string[];
}

/**
 * reviewRoutes tells of the routes that a sync breaks without naming them. A dry run also hears of those that it names,
 * which a real sync reports once it has waited.
 */
export function reviewRoutes(before: Catalog, plan: SyncPlan, setup: FrontDoorSetup, dryRun: boolean): RoutesReview {
  const named = new Set(plan.changes.flatMap(({ after }) => after?.key ?? []));
  const isNamed = ({ owner }: { owner: ObjectRef }): boolean => named.has(keyOf(owner));
  const problemsIn = ({ routes }: RoutePlan) =>
    routes.flatMap((route) => {
      const { owner, problem } = route;
      return problem ? { owner, text: `${describeObject(owner)}: ${urlOf(route, setup.settings)}: ${problem}` } : [];
    });
  const after = planRoutes(plan.after, setup.settings);
  const problems = problemsIn(after);
  const known = new Set(
    problems.length > 0 ? problemsIn(planRoutes(before, setup.settings)).map(({ text }) => text) : [],
  );
  const told = problems.filter((one) => (isNamed(one) ? dryRun : !known.has(one.text))).map(({ text }) => text);
  const whyOff = dryRun && after.routes.some(isNamed) ? setup.whyOff() : undefined;
  return {
    notes: after.notes.filter(isNamed).map(({ owner, message }) => `${describeObject(owner)}: ${message}`),
    warnings: [...new Set(told), ...(whyOff ? [`no route would be served: ${whyOff}`] : [])],
  };
}
