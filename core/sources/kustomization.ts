import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { kustomizeAdvice } from "../manifests/advice";
import { quoted } from "../manifests/diagnostics";
import type { OtherFile } from "../model/manifest";
import { isUnder } from "./manifest-files";

/** Why reading a kustomization's folder does not give what kustomize would. Nothing if it only lists what is read. */
export function kustomizationProblem(
  origin: string,
  other: OtherFile,
  { recursive, deletes }: { recursive: boolean; deletes?: boolean },
): string | undefined {
  if (other.kind !== "kustomization") return undefined;
  const folder = dirname(origin);
  const isRead = (path: string): boolean =>
    isUnder({ path: folder, recursive }, path) && existsSync(path) && (recursive || !existsSync(join(path, "/")));
  const outside = other.resources.find((resource) => !isRead(resolve(folder, resource)));
  const [change] = other.changes;
  if (change === undefined && outside === undefined) return undefined;
  const what = change === undefined ? `lists ${quoted(outside ?? "")}` : `sets ${quoted(change)}`;
  return kustomizeAdvice(origin, { what, deletes });
}
