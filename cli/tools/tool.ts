import { join } from "node:path";
import { Failure } from "../../core/lib/errors";
import { complain } from "../output";

export const ROOT = join(import.meta.dir, "../..");
export const BINARY = join(ROOT, "dist/podwright");

export function isRoot(): boolean {
  return process.geteuid?.() === 0;
}

/** Ends the process with the tool's exit code, or with the message of its Failure. */
export async function runTool(main: () => Promise<number>): Promise<never> {
  try {
    process.exit(await main());
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    complain("error", error.message);
    process.exit(error.kind === "no-engine" ? 3 : error.kind === "usage" ? 2 : 1);
  }
}
