import { dirname } from "node:path";
import { shellWord } from "../lib/text";
import type { Diagnostic, OtherFile } from "../model/manifest";

const SYNC = "| podwright sync -";

function folderOf(origin: string): string {
  return origin.startsWith("/") ? shellWord(dirname(origin)) : "FOLDER";
}

/** `what` is what it does, if that is known. */
export function kustomizeAdvice(origin: string, { what, deletes }: { what?: string; deletes?: boolean } = {}): string {
  const command = `kubectl kustomize ${folderOf(origin)} ${deletes ? "| podwright sync --delete -" : SYNC}`;
  return `is a kustomization${what ? ` that ${what}` : ""}, and podwright applies none. Build it: ${command}`;
}

/** What a file that is no manifest is, and the command that makes manifests of it. */
export function adviceFor({ kind }: Pick<OtherFile, "kind">, origin: string): string {
  const file = origin.startsWith("/") ? shellWord(origin) : "FILE";
  switch (kind) {
    case "compose":
      return `is a Compose file, not a manifest. Convert it: kompose convert -f ${file} --stdout ${SYNC}`;
    case "chart":
      return `describes a Helm chart, and is not a manifest. Render it: helm template NAME ${folderOf(origin)} ${SYNC}`;
    case "kustomization":
      return kustomizeAdvice(origin);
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
