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
