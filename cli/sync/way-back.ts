import { failedTargetWarning, wayBack } from "../../core/apps/way-back";
import type { RevisionNote } from "../../core/model/history";
import type { AppEntry } from "../../core/model/inventory";
import type { NodeView } from "../../core/model/view";

type PastReader = Pick<NodeView, "inventory" | "history">;

/** rollbackCommand returns the command that leads an app back to a good revision, if it has one. */
export async function rollbackCommand(node: PastReader, name: string): Promise<string | undefined> {
  const { app, notes } = await readPast(node, name);
  return app && wayBack(app, notes);
}

/** rollbackWarning returns a warning if the app's revision with this number is known to have failed. */
export async function rollbackWarning(node: PastReader, name: string, number: number): Promise<string | undefined> {
  const { app, notes } = await readPast(node, name);
  return app && failedTargetWarning(app, notes, number);
}

async function readPast(node: PastReader, name: string): Promise<{ app?: AppEntry; notes: RevisionNote[] }> {
  const [{ apps }, { notes }] = await Promise.all([node.inventory(), node.history()]);
  return { app: apps.find((one) => one.name === name), notes };
}
