import { readdirSync } from "node:fs";
import { offlineView } from "../../core/agent/offline-view";
import { type EngineFlags, engineOf, isBridgeIsolated, openRuntime } from "../../core/agent/runtime";
import { agentSocket, stateFolderPath } from "../../core/host/state-folder";
import { systemClock } from "../../core/lib/clock";
import { codeOf, isFailure, messageOf } from "../../core/lib/errors";
import { printable } from "../../core/lib/text";
import { DEFAULT_POLICY } from "../../core/model/policy";
import { DEFAULT_PROXY_SETTINGS, NO_SERVICES } from "../../core/model/service";
import type { NodeReport } from "../../core/model/view";
import { connectAgent } from "../../core/server/client/client";
import { readStore } from "../../core/store/sqlite-store";
import { engineReport } from "../../core/view/engine-report";
import { EXIT_CODES } from "../exit-codes";
import { type CommonFlags, engineFlags } from "../flags/common";
import { type Paint, painterFor } from "../output";
import type { Check } from "./check";
import { printPage } from "./displays";
import { type CheckInputs, runChecks } from "./node-checks";
import { buildPage } from "./page";
import type { Page, Query } from "./query";
import type { DataFormat } from "./serialize";
import { Columns, section } from "./table";

const STYLES = { ok: "green", warning: "yellow", failed: "red", skipped: "dim" } as const;

/** Runs `status --node`: prints what can be learned about the node, and then the checks. Returns the exit code. */
export async function checkNode(flags: CommonFlags, query: Query, format: DataFormat | undefined): Promise<number> {
  const stateDir = stateFolderPath(flags["state-dir"]);
  const chosen = engineFlags(flags);
  const paint = painterFor(process.stdout);
  let settings = readSettings(stateDir, chosen);
  let page: Page = { lines: [], data: {}, items: new Map(), problems: [], notices: [] };
  let report: NodeReport | undefined;
  let agentError: string | undefined;
  let attended = true;
  try {
    const agent = await connectAgent(agentSocket(stateDir));
    attended = agent !== undefined;
    const node = agent ?? offlineView({ stateDir, nodeName: flags["node-name"], ...chosen });
    page = await buildPage(query, { node, snapshot: await node.snapshot(), now: Date.now(), paint });
    report = page.data as NodeReport;
  } catch (error) {
    if (isFailure(error, "usage")) throw error;
    if (attended) agentError = messageOf(error);
    else settings = { error: messageOf(error) };
  }
  const address = ("error" in settings ? undefined : settings.engine) ?? engineOf(chosen, undefined);
  // The engine is not asked about containers, so the owner label can be empty.
  const engine = report?.engine ?? (await engineReport(openRuntime(address, { stateDir, owner: "" })));
  const isolatedBridge =
    "info" in engine && !engine.info.cni && (await isBridgeIsolated({ host: engine.info.endpoint }, systemClock));
  const checks = runChecks({ stateDir, agent: report?.agent, agentError, engine, isolatedBridge, settings });
  const lines = [...page.lines, ...describeChecks(checks, paint).slice(report ? 0 : 1)];
  // The checks say all that the notices would.
  await printPage({ ...page, lines, data: { ...report, checks }, notices: [] }, format);
  if ("error" in engine) return EXIT_CODES["no-engine"];
  return checks.some(({ result }) => result === "failed") ? EXIT_CODES.failed : 0;
}

export function readSettings(stateDir: string, flags: EngineFlags = {}): CheckInputs["settings"] {
  // To the store, a folder that may not be entered looks like an empty one.
  try {
    readdirSync(stateDir);
  } catch (error) {
    if (codeOf(error) === "EACCES") return { error: `permission denied on ${stateDir}. Use sudo.` };
  }
  try {
    using store = readStore(stateDir);
    const { lowDiskBytes } = { ...DEFAULT_POLICY, ...store.setting("policy") };
    const services = {
      state: store.setting("services") ?? NO_SERVICES,
      mode: (store.setting("proxy") ?? DEFAULT_PROXY_SETTINGS).mode,
      joined: !!store.setting("nameSuffix"),
    };
    return { lowDiskBytes, cni: store.setting("network")?.cni, services, engine: engineOf(flags, store) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

function describeChecks(checks: Check[], paint: Paint): string[] {
  const rows = checks.map(({ name, result, message }) => [
    name,
    { text: result, style: STYLES[result] },
    printable(message),
  ]);
  return section("Checks", new Columns(paint).format(rows), paint);
}
