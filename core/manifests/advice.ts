import { dirname } from "node:path";
import { shellWord } from "../lib/text";
import type { Diagnostic, OtherFile } from "../model/manifest";

const SYNC = "| podwright sync -";

/** What a file that is no manifest is, and the command that makes manifests of it. */
export function adviceFor({ kind }: Pick<OtherFile, "kind">, origin: string): string {
  const isFile = origin.startsWith("/");
  const folder = isFile ? shellWord(dirname(origin)) : "FOLDER";
  switch (kind) {
    case "compose":
      return `is a Compose file, not a manifest. Convert it: kompose convert -f ${isFile ? shellWord(origin) : "FILE"} --stdout ${SYNC}`;
    case "chart":
      return `describes a Helm chart, and is not a manifest. Render it: helm template NAME ${folder} ${SYNC}`;
    case "kustomization":
      return `is a kustomization, which podwright does not apply. Build it: kubectl kustomize ${folder} ${SYNC}`;
    case "unrelated":
      return "is not a manifest: it has no apiVersion and kind";
  }
}

/** The note for one in a folder. */
export function skipNote(other: OtherFile, origin: string): Diagnostic {
  const why =
    other.kind === "kustomization"
      ? "is a kustomization. All manifests beside it are read as they are"
      : adviceFor(other, origin);
  return { origin, message: `is skipped, as it ${why}` };
}
