import { Failure } from "../lib/errors";
import { printable } from "../lib/text";
import type { RuntimeInfo } from "../model/engine";
import type { CniFolders } from "../model/node";
import type { Runtime } from "../model/runtime";
import type { Store } from "../model/store";
import { AttachmentFiles } from "./attachments";
import type { CniOptions } from "./runtime";

export interface NodeNetworkOptions extends Pick<CniOptions, "stateDir" | "clock" | "logger" | "podCIDRs"> {
  agentRunning: boolean;
  /** `cni` has the folders that the flags name, if any. */
  cni?: CniFolders;
  store: Pick<Store, "setting" | "putSetting">;
  info: Pick<RuntimeInfo, "local" | "endpoint">;
}

/**
 * Wraps the runtime with the node's network. An agent's flags choose the network, and a sync without them keeps the
 * last choice.
 */
export async function withNodeNetwork(runtime: Runtime, options: NodeNetworkOptions): Promise<Runtime> {
  const { agentRunning, store, info, stateDir, clock, logger, podCIDRs } = options;
  const stored = store.setting("network")?.cni;
  const cni = options.cni ?? (agentRunning ? undefined : stored);
  if (cni) requireSupport(info);
  if (!Bun.deepEquals(cni, stored)) store.putSetting("network", { cni });
  if (!cni && !new AttachmentFiles(stateDir).exist()) return runtime;
  const { withCni } = await import("./runtime");
  return withCni(runtime, { confDir: cni?.confDir, binDirs: cni?.binDirs ?? [], stateDir, clock, logger, podCIDRs });
}

function requireSupport({ local, endpoint }: NodeNetworkOptions["info"]): void {
  const otherwise = "or use `podwright run` without --cni-conf-dir for Docker's bridge";
  if (!local) {
    throw new Failure(
      "failed",
      `CNI plugins cannot reach the pods of the engine at ${printable(endpoint)}: run podwright on its machine, ${otherwise}`,
    );
  }
  if (process.geteuid?.() !== 0) throw new Failure("failed", `CNI plugins need root: use sudo, ${otherwise}`);
}
