import type { Service } from "../model/manifest";
import type { Pod } from "../model/pod";
import { selectorOf } from "../model/service";

/** A Selection returns the members that a Service selects, in their order. */
export type Selection<Member> = (service: Service) => Member[];

/** Indexes pods by label. Each Service then looks only at the pods that have its rarest label, and not at all pods. */
export function selectionAmong<Member extends { pod: Pod }>(members: Member[]): Selection<Member> {
  const byLabel = new Map<string, Map<string | undefined, Member[]>>();
  const labelled = ([label, value]: [string, string]): Member[] => {
    const byValue = byLabel.get(label) ?? Map.groupBy(members, ({ pod }) => pod.metadata.labels?.[label]);
    byLabel.set(label, byValue);
    return byValue.get(value) ?? [];
  };
  return (service) => {
    const [fewest = []] = Object.entries(service.spec?.selector ?? {})
      .map(labelled)
      .sort((a, b) => a.length - b.length);
    const selects = selectorOf(service);
    return fewest.filter(({ pod }) => selects(pod));
  };
}

/**
 * Indexes Services by one label of their selectors, and returns a function that gives the members that select a pod. It looks
 * only at those that name one of the pod's labels, and not at all Services.
 */
export function selectorsAmong<Member extends { service: Service }>(members: Member[]): (pod: Pod) => Member[] {
  const byLabel = new Map<string, Member[]>();
  const keysOf = (namespace: string, labels: Record<string, string> = {}): string[] =>
    Object.entries(labels).map(([label, value]) => `${namespace} ${label}=${value}`);
  for (const member of members) {
    const { metadata, spec } = member.service;
    const [shortest] = keysOf(metadata.namespace, spec?.selector)
      .map((key) => byLabel.getOrInsert(key, []))
      .sort((a, b) => a.length - b.length);
    shortest?.push(member);
  }
  return (pod) =>
    keysOf(pod.metadata.namespace, pod.metadata.labels)
      .flatMap((key) => byLabel.get(key) ?? [])
      .filter(({ service }) => selectorOf(service)(pod));
}
