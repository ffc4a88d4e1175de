import { newerFieldsOf } from "../../manifests/unsupported";
import type { EventNote } from "../../model/event";
import type { Pod } from "../../model/pod";
import type { PodRecords } from "../../store/pod-records";

/**
 * Gives each new API pod a warning that names the fields which podwright does not know. The pod runs all the same,
 * because a newer API server may fill in such a field in every pod.
 */
export function warnOfNewerFields(
  records: Pick<PodRecords, "changes">,
  recordEvent: (pod: Pod, note: EventNote) => void,
): void {
  records.changes.listen(({ before, after }) => {
    if (before || after?.source.kind !== "api") return;
    const fields = newerFieldsOf(after.pod);
    if (fields.length === 0) return;
    const message = `Ignored, as newer than podwright: ${fields.join(", ")}`;
    recordEvent(after.pod, { type: "Warning", reason: "UnknownField", message });
  });
}
