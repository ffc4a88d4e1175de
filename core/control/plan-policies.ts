import type { SyncPlan } from "../apps/plan";
import { Failure } from "../lib/errors";
import { formatDiagnostic } from "../model/manifest";
import { directionsOf } from "../model/network-policy";
import { fullName } from "../model/pod";
import { holdsName } from "../model/record";
import { traitsOf } from "../model/source-traits";
import type { SyncRequest } from "../model/sync";
import { restartAdvice, systemAdvice } from "../network-policy/advice";
import { cutConnections, listed, partiesIn } from "../network-policy/effect";
import type { NodePolicies } from "../network-policy/node-policies";
import { PolicySet, policyObjectsIn } from "../network-policy/policy-set";
import { isolates, unenforcedNote } from "../network-policy/selection";
import type { NodeObjects } from "./node-objects";

type PolicyNode = NodeObjects & { policies: Pick<NodePolicies, "whyUnenforced"> };

/**
 * reviewPolicies says whom a sync's NetworkPolicies isolate, what they cut off, and where they miss podwright's own pods.
 * It throws if a policy is meant to protect running pods and cannot, since those could not be held back.
 */
export function reviewPolicies(
  node: PolicyNode,
  request: SyncRequest,
  plan: SyncPlan,
): { notes: string[]; warnings: string[] } {
  const { catalog, records } = node;
  const [before, after] = [new PolicySet(policyObjectsIn(catalog)), new PolicySet(policyObjectsIn(plan.after))];
  const parties = partiesIn(plan.after, records);
  const changed = plan.changes.flatMap(({ action, after: entry }) =>
    action !== "unchanged" && entry?.object.kind === "NetworkPolicy" ? entry.object : [],
  );
  const notes = changed.map((policy) => {
    const pods = parties.filter(({ pod }) => isolates(policy, pod)).map(({ label }) => label);
    const what = pods.length > 0 ? `${listed(pods)} for ${directionsOf(policy).join(" and ")}` : "no pod";
    return `NetworkPolicy ${fullName(policy.metadata)} isolates ${what}`;
  });
  const namespaces = new Set(plan.changes.flatMap(({ after: entry }) => entry?.declaration.namespace ?? []));
  const advice = systemAdvice(after, parties, plan.after, namespaces).map(formatDiagnostic);

  const reason = node.policies.whyUnenforced();
  const running = records.all().filter((record) => holdsName(record) && traitsOf(record).objects === "catalog");
  const vain = reason ? changed.find((policy) => running.some(({ pod }) => isolates(policy, pod))) : undefined;
  if (reason && vain && !request.dryRun)
    throw new Failure("failed", `${unenforcedNote(fullName(vain.metadata), reason)}. Nothing was changed.`);
  const unenforced =
    reason && request.dryRun ? changed.map((one) => unenforcedNote(fullName(one.metadata), reason)) : [];
  const replaced = plan.changes.flatMap(({ action, before: entry }) => (action !== "unchanged" && entry?.pods) || []);
  const leaving = new Set(replaced.map(({ metadata }) => fullName(metadata)));
  const staying = running.filter(
    ({ pod: { metadata } }) => namespaces.has(metadata.namespace) && !leaving.has(fullName(metadata)),
  );
  const existing = parties.filter(({ key }) => catalog.entries.has(key));
  const cuts = Bun.deepEquals(before.objects, after.objects) ? [] : cutConnections(before, after, existing);
  return { notes, warnings: [...unenforced, ...cuts, ...advice, ...restartAdvice(after, parties, staying)] };
}
