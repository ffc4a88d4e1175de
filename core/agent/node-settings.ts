import type { Clock } from "../lib/clock";
import { ownLabels } from "../model/node";
import { DEFAULT_PROXY_SETTINGS, type ProxySettings } from "../model/service";
import type { Store } from "../model/store";
import type { ServiceProxy } from "../services/node-services";
import { whyNamesOnly } from "../services/support";

// An agent's flags set the node's labels and proxy, and they are stored. A command with no agent keeps what its own
// flags do not name.

interface SettingOptions<Flags> {
  agentRunning: boolean;
  flags?: Flags;
  store: Pick<Store, "setting">;
}

interface LabelOptions extends SettingOptions<Record<string, string>> {
  nodeName: string;
  architecture: string;
}

export function labelsOf({ agentRunning, flags, store, nodeName, architecture }: LabelOptions): Record<string, string> {
  return { ...(agentRunning ? {} : store.setting("labels")), ...ownLabels(nodeName, architecture), ...flags };
}

interface ProxyOptions extends SettingOptions<Partial<ProxySettings>> {
  owner: string;
  localEngine: boolean;
  clock: Clock;
  /** False for a dry run, which must work while no engine runs. */
  needsEngine?: boolean;
}

/** nodeProxy returns the node's way to give Services addresses. */
export function nodeProxy({
  agentRunning,
  owner,
  flags,
  localEngine,
  store,
  clock,
  needsEngine,
}: ProxyOptions): ServiceProxy {
  const settings = { ...DEFAULT_PROXY_SETTINGS, ...(agentRunning ? {} : store.setting("proxy")), ...flags };
  const linux = () => import("../services/linux/dataplane");
  return {
    owner,
    settings,
    whyNamesOnly: () => whyNamesOnly({ mode: settings.mode, joined: !!store.setting("nameSuffix"), localEngine }),
    openDataplane: async () => new (await linux()).LinuxDataplane(owner, clock, needsEngine),
    removeRules: async () => (await linux()).removeServiceRules(owner, clock),
  };
}
