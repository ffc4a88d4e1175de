import { Failure, isFailure } from "../../core/lib/errors";
import { printable } from "../../core/lib/text";
import type { PastPod } from "../../core/model/history";
import type { Paint } from "../output";
import { pastPodsNamed, runCommand } from "../past-names";
import type { PageContext, Query } from "./query";
import { indent, section } from "./table";
import { ago, namespaceOption } from "./wording";

/** A description shows the last pods that crashed, and as many others. */
const MOST_SHOWN = 3;

type Node = Pick<PageContext["node"], "history">;

/** Returns the pods that had a name before, unless the query asks for a format that does not show them. */
export async function pastPodsOf(query: Query, node: Node, namespace: string, typed: string): Promise<PastPod[]> {
  return query.asData || query.namesOnly ? [] : pastPodsNamed((await node.history()).pods, namespace, typed);
}

/** Runs a look-up by one name. If the name is not found and the history has it, the error says what can still be read. */
export async function withHintOfPast<T>(
  { names, namespace = "default" }: Query,
  node: Node,
  find: () => T,
): Promise<T> {
  try {
    return find();
  } catch (error) {
    const [typed] = names;
    if (!isFailure(error, "not-found") || typed === undefined || names.length > 1) throw error;
    if (pastPodsNamed((await node.history()).pods, namespace, typed).length === 0) throw error;
    const which = `${typed}${namespaceOption(namespace)}`;
    const hint = `For what is kept of it, see \`podwright logs ${which}\` and \`podwright status --events ${which}\`.`;
    throw new Failure("not-found", `${error.message} ${hint}`);
  }
}

export function earlierPodsSection(past: PastPod[], now: number, paint: Paint): string[] {
  const groups = Map.groupBy(past, ({ runs }) => runs.some(({ crash }) => crash));
  const shown = new Set([...groups.values()].flatMap((pods) => pods.slice(-MOST_SHOWN)));
  const lines = past.filter((pod) => shown.has(pod)).flatMap((pod) => pastPodLines(pod, now));
  return section("Earlier pods", lines.map(printable), paint);
}

/** Tells of each container's last crash, or else of the default container's last run. */
function pastPodLines(pod: PastPod, now: number): string[] {
  const { name, goneAt, cause, runs, defaultContainer } = pod;
  const crashes = new Map(runs.filter(({ crash }) => crash).map((run) => [run.container, run]));
  const last = runs.filter(({ container }) => container === defaultContainer).slice(-1);
  const details = (crashes.size > 0 ? [...crashes.values()] : last).flatMap(
    ({ id, container, crash, endedAt, hasLog }) => [
      ...(crash ? [`Container ${container} ${crash} ${ago(endedAt, now)}`] : []),
      ...(hasLog ? [`Its log: ${runCommand({ ...pod, id })}`] : []),
    ],
  );
  return [`${name} went ${ago(goneAt, now)}: ${cause}`, ...indent(details)];
}
