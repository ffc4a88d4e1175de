import type { Pod } from "../model/pod";
import { checkFit, type NodeCapacity } from "./admit";

/**
 * Edits that trade host ports or resources each wait for the other's old version, for ever. This finds the other edits
 * that make room for `pod`, if all of them fit once they have replaced their old versions together.
 *
 * `editOf` gives the version that waits for an admitted pod's place.
 */
export function jointEdits(
  pod: Pod,
  capacity: NodeCapacity,
  editOf: (admitted: Pod) => Pod | undefined,
): Pod[] | undefined {
  const fits = (one: Pod, admitted: Pod[]): boolean => !checkFit(one, { ...capacity, admitted });
  const unedited = capacity.admitted.filter((other) => !editOf(other));
  const staying = new Set(capacity.admitted.filter(editOf));
  const edits = [pod];
  // The list grows meanwhile: an edit that makes room may need room itself.
  for (const edit of edits) {
    const beside = [...unedited, ...edits.slice(0, edits.indexOf(edit))];
    if (!fits(edit, beside)) return undefined;
    for (const other of staying) {
      if (fits(edit, [...beside, other])) beside.push(other);
      else {
        staying.delete(other);
        edits.push(editOf(other) ?? other);
      }
    }
  }
  return edits.slice(1);
}
