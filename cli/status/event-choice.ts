import { MINUTE } from "../../core/lib/clock";
import { isFailure } from "../../core/lib/errors";
import type { PodEvent } from "../../core/model/event";
import { fullName } from "../../core/model/pod";
import type { PodView } from "../../core/model/view";
import { pastPodsNamed } from "../past-names";
import { inScope, type PageContext, type Query } from "./query";
import { eventKey } from "./resource-tables";

/** A list that names no pod shows those that have gone for as long as an API server keeps its events. */
const UNNAMED_MS = 60 * MINUTE;

/** chooseEvents returns the events of the present and past pods that a query means, oldest first. */
export async function chooseEvents(
  query: Query,
  { node, now }: Pick<PageContext, "node" | "now">,
  selectPods: (query: Query) => PodView[],
): Promise<PodEvent[]> {
  const { names, namespace = "default", selector } = query;
  // The history is read last, so that a pod that goes meanwhile is in one of the two.
  const present = await node.events();
  const { pods: gone } = await node.history();
  const podsOf = (typed: string): PodView[] => {
    try {
      return selectPods({ ...query, names: [typed] });
    } catch (error) {
      if (isFailure(error, "not-found") && pastPodsNamed(gone, namespace, typed).length > 0) return [];
      throw error;
    }
  };
  const views = names.length > 0 ? names.flatMap(podsOf) : selector && selectPods(query);
  const chosen = views && new Set(views.map(({ pod }) => fullName(pod.metadata)));
  const isChosen = ({ namespace, podName: name }: PodEvent): boolean =>
    chosen ? chosen.has(fullName({ namespace, name })) : inScope(query, namespace);
  const past =
    names.length > 0
      ? names.flatMap((typed) => pastPodsNamed(gone, namespace, typed)).flatMap(({ events }) => events)
      : gone.flatMap(({ goneAt, events }) => (now - goneAt <= UNNAMED_MS ? events.filter(isChosen) : []));
  const byKey = new Map([...past, ...present.filter(isChosen)].map((event) => [eventKey(event), event]));
  return [...byKey.values()].sort((a, b) => a.lastAt - b.lastAt);
}
