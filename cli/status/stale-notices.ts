import { SECOND, systemClock, withDeadline } from "../../core/lib/clock";
import { printable } from "../../core/lib/text";
import type { NodeView, StalePod } from "../../core/model/view";
import { list } from "../pod-names";
import { namespaceOption } from "./wording";

const TIMEOUT_MS = 2 * SECOND;

/**
 * Returns notes on the stale pods among those `shown`. They are only advice, so an error or a slow engine gives none.
 */
export async function staleNotices(
  node: Pick<NodeView, "stale">,
  shown: (pod: StalePod) => boolean,
): Promise<{ label: "note"; text: string }[]> {
  const deadline = { what: "looking for stale pods", timeoutMs: TIMEOUT_MS };
  const stale = await withDeadline(systemClock, deadline, async () => node.stale()).catch(() => []);
  const groups = Map.groupBy(stale.filter(shown), ({ namespace, reasons, failing }) =>
    JSON.stringify([namespace, reasons, failing]),
  );
  return [...groups.values()].flatMap((pods) =>
    pods.slice(0, 1).map(({ namespace, reasons, failing }) => {
      if (failing) {
        const names = `${list(pods.map(({ name }) => name))} still ${pods.length === 1 ? "runs" : "run"} ${failing.runs}`;
        const text = `${names}. ${failing.image} now names another image, which is not working in pod ${failing.failsIn}.`;
        return { label: "note", text: printable(text) };
      }
      const subject = `${list(pods.map(({ name }) => name))} ${pods.length === 1 ? "is" : "are"} stale`;
      const wayOut = `podwright restart --stale${namespaceOption(namespace)}`;
      return { label: "note", text: printable(`${subject}: ${reasons.join(", and ")}. To take that up: ${wayOut}`) };
    }),
  );
}
