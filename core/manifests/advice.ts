import { shellWord } from "../lib/text";
import type { Diagnostic, OtherFile } from "../model/manifest";

/** adviceFor says what a file that is no manifest is, and how to make manifests of it. */
export function adviceFor(other: OtherFile, origin: string): string {
  const file = origin.startsWith("/") ? shellWord(origin) : "FILE";
  switch (other) {
    case "compose":
      return `is a Compose file, not a manifest. Convert it: kompose convert -f ${file} --stdout | podwright sync -`;
    case "chart":
      return "describes a Helm chart, and is not a manifest. Give the folder in which it is Chart.yaml";
    case "kustomization":
      return "is a kustomization, and is not a manifest. Give the folder in which it is kustomization.yaml";
    case "unrelated":
      return "is not a manifest: it has no apiVersion and kind";
  }
}

/** skipNote returns the note for such a file in a folder. */
export function skipNote(other: OtherFile, origin: string): Diagnostic {
  return { origin, message: `is skipped, as it ${adviceFor(other, origin)}` };
}
