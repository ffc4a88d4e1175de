import { stateFolderPath } from "../../core/host/state-folder";
import { Failure } from "../../core/lib/errors";
import { printable } from "../../core/lib/text";
import type { SyncRequest, SyncResult } from "../../core/model/sync";
import { defineSubcommand, integerFlag } from "../args/command";
import type { Flags } from "../args/flag";
import { commonFlags } from "../flags/common";
import { nodeFlags, nodeSettings } from "../flags/node";
import { openNode } from "../open-node";
import { complain } from "../output";
import { announce } from "../sync/announce";
import { applyAndWait } from "../sync/apply";
import { dryRun } from "../sync/dry-run";
import { waitFlags, waitLimitOf } from "../sync/flags";
import { resultLine } from "../sync/report";
import { rollbackWarning } from "../sync/way-back";

const rollbackFlags = {
  to: { type: "string", valueHint: "REVISION", description: "The revision to go back to (default: the one before)" },
  "dry-run": { type: "boolean", description: "Only say what would change, and why" },
  ...waitFlags,
  ...nodeFlags,
  ...commonFlags,
} as const satisfies Flags;

export default defineSubcommand({
  meta: { name: "rollback", description: "Return an app to an earlier revision, and to the images that it ran" },
  usage: "APP [flags]",
  examples: [
    ["Undo the last deploy", "podwright rollback shop"],
    ["See what going back to revision 3 would change", "podwright rollback shop --to 3 --dry-run"],
  ],
  positionals: ["app"],
  args: rollbackFlags,
  configured: Object.keys(nodeFlags),
  outlastsConnection: true,
  async run({ flags, positionals, rest = [] }, typed) {
    const [app, ...more] = [...positionals, ...rest];
    if (app === undefined || more.length > 0)
      throw new Failure("usage", "name one app: podwright rollback APP. `podwright status --apps` lists them.");
    if (typed.includes("namespace"))
      throw new Failure("usage", "a revision has all of an app's namespaces, so rollback does not go with -n.");
    const settings = nodeSettings(flags);
    const beginWaiting = waitLimitOf(flags, "rollback");
    const stateDir = stateFolderPath(flags["state-dir"]);
    const revision = flags.to === undefined ? undefined : integerFlag("to", flags.to);
    const asked: SyncRequest = { mode: "rollback", files: [], app, revision, dryRun: true };
    const preview = await dryRun(stateDir, asked, settings);
    // The request names its revision, so that it means the same if it must be sent again.
    const request = { ...asked, revision: preview.rolledBackTo, dryRun: flags["dry-run"] };
    const warning = request.revision && (await rollbackWarning(await openNode(flags), app, request.revision));
    if (warning) complain("warning", printable(warning));
    // Names are shown without their namespace if the app has only one.
    const namespaces = new Set(preview.changes.map(({ namespace }) => namespace).filter(Boolean));
    const shown = namespaces.size === 1 ? { ...flags, namespace: [...namespaces][0] as string } : flags;
    const tell = (result: SyncResult): void => {
      resultLine(shown, `app ${app} ${request.dryRun ? "would go" : "goes"} back to revision ${request.revision}`);
      announce(shown, request, result);
    };
    if (request.dryRun) return void tell(preview);
    const options = { stateDir, settings, flags: shown, typed, limit: beginWaiting(), someEnd: true, announce: tell };
    return applyAndWait(request, options);
  },
});
