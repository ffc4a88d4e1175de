import type { HelmHook } from "../model/workload";
import type { Declared } from "./declared";

export function hookOf({ workload }: Declared): HelmHook | undefined {
  return workload?.kind === "Job" ? workload.hook : undefined;
}

/** Whether Helm would finish one hook's Job before it begins another's. No two wait for each other, even through more. */
export function runsBefore(earlier: Declared, later: Declared): boolean {
  const [a, b] = [hookOf(earlier), hookOf(later)];
  if (!a || !b || earlier.key === later.key || earlier.namespace !== later.namespace) return false;
  if ((a.release ?? earlier.source.origin) !== (b.release ?? later.source.origin)) return false;
  const isLate = ({ events }: HelmHook): number => Number(events.every((event) => event.startsWith("post-")));
  const order = isLate(a) - isLate(b) || a.weight - b.weight || (earlier.name < later.name ? -1 : 1);
  const leadsTo = (event: string): boolean =>
    b.events.includes(event) || b.events.includes(event.replace("pre-", "post-"));
  return order < 0 && a.events.some(leadsTo);
}
