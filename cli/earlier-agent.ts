import { Failure } from "../core/lib/errors";
import type { Snapshot } from "../core/model/view";

/** For a command that needs the engine, and that an agent which has run on since before an upgrade cannot serve. */
export function requireCapableNode({ engineError, workloads }: Snapshot): void {
  if (engineError) throw new Failure("no-engine", engineError);
  if (workloads) return;
  throw new Failure("failed", "the agent is an earlier podwright, which cannot do this. Restart it with this one.");
}
