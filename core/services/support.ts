import { findIptables } from "../firewall/find-iptables";
import type { ProxySettings } from "../model/service";

export interface ProxyCircumstances {
  mode: ProxySettings["mode"];
  joined: boolean;
  localEngine: boolean;
}

/** Returns why this process cannot give Services addresses, as far as can be told without trying. */
export function whyNamesOnly({ mode, joined, localEngine }: ProxyCircumstances): string | undefined {
  if (mode === "none") return "--proxy-mode is none";
  if (joined) return "the node has joined a cluster";
  if (!localEngine || process.platform !== "linux") return "the engine is on another machine";
  if (process.geteuid?.() !== 0) return "podwright does not run as root";
  return findIptables("iptables-restore") ? undefined : "iptables is not installed";
}
