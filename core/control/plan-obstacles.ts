import type { SyncPlan } from "../apps/plan";
import type { Service } from "../model/manifest";
import { ROUTE_KINDS } from "../model/route";
import type { SyncRequest } from "../model/sync";
import { notFound } from "../podspec/object-data";
import { describeObject } from "../sources/entry";
import { ALSO_LACKS } from "./plan-notes";

/** Tunnels and the like read a label or an annotation with such a key, and publish the Service. */
const PUBLISHING_KEY = /\/(hostname|fqdn|expose)$|tunnel/;

/**
 * obstaclesOf lists what would keep the apps of a dry run from working. `waits` tell of pods that lack an object, and
 * `refusals` of pods and routes that would not start or be served.
 */
export function obstaclesOf(request: SyncRequest, plan: SyncPlan, waits: string[], refusals: string[]): string[] {
  const ofFiles = request.files
    .flatMap(({ obstacles = [] }) => obstacles)
    .filter(({ unlessSecret }) => !unlessSecret || !plan.after.secret(unlessSecret));
  const isExplained = (wait: string): boolean =>
    !wait.includes(ALSO_LACKS) &&
    ofFiles.some(({ unlessSecret }) => unlessSecret && wait.includes(notFound("Secret", unlessSecret.name)));
  const objects = plan.changes.flatMap(({ after }) => after?.object ?? []);
  const hasRoute = objects.some(({ kind }) => ROUTE_KINDS.includes(kind));
  const unpublished = objects.flatMap(
    (object) => (object.kind === "Service" && !hasRoute && whyUnpublished(object)) || [],
  );
  return [
    ...new Set([
      ...ofFiles.map(({ text }) => text),
      ...waits.filter((one) => !isExplained(one)),
      ...refusals,
      ...unpublished,
    ]),
  ];
}

function whyUnpublished({ metadata, spec }: Service): string | undefined {
  const key = Object.keys({ ...metadata.labels, ...metadata.annotations }).find((one) => PUBLISHING_KEY.test(one));
  if (!key || (spec?.type ?? "ClusterIP") !== "ClusterIP") return undefined;
  const subject = describeObject({ kind: "Service", ...metadata });
  return `${subject} is not published, since ${key} is for a controller in a cluster. Add an Ingress for it`;
}
