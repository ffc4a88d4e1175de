import type { Declaration, Diagnostic } from "../model/manifest";
import { objectKey } from "./entry";

/** What a file had in force before it was skipped as a hook stays as it was: nobody asked for its pods to go. */
export function keptHooks(skipped: Declaration[], before: Declaration[] = []): Declaration[] {
  const keys = new Set(skipped.map((hook) => objectKey(hook.kind, hook)));
  return before.filter((declaration) => keys.has(objectKey(declaration.kind, declaration)));
}

export function keptNote({ kind, name }: Declaration, origin: string): Diagnostic {
  return {
    origin,
    message: `${kind} "${name}" was applied earlier, and stays as it is until you remove it from the file`,
  };
}
