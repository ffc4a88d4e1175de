import type { Clock } from "../lib/clock";
import { DEFAULT_PROXY_SETTINGS, type ProxySettings } from "../model/service";
import type { Store } from "../model/store";
import type { ServiceProxy } from "../services/node-services";
import { whyNamesOnly } from "../services/support";

interface ProxyOptions {
  mode: "run" | "sync";
  owner: string;
  /** As the flags name them. */
  flags: Partial<ProxySettings>;
  localEngine: boolean;
  store: Pick<Store, "setting" | "putSetting">;
  clock: Clock;
}

/** The node's way to give Services addresses. An agent's flags set it, and a sync keeps what it does not name. */
export function nodeProxy({ mode, owner, flags, localEngine, store, clock }: ProxyOptions): ServiceProxy {
  const stored = store.setting("proxy") ?? DEFAULT_PROXY_SETTINGS;
  const settings = { ...(mode === "sync" ? stored : DEFAULT_PROXY_SETTINGS), ...flags };
  if (!Bun.deepEquals(settings, stored)) store.putSetting("proxy", settings);
  const linux = () => import("../services/linux/dataplane");
  return {
    owner,
    settings,
    whyNamesOnly: () => whyNamesOnly({ mode: settings.mode, joined: !!store.setting("nameSuffix"), localEngine }),
    openDataplane: async () => new (await linux()).LinuxDataplane(owner, clock),
    removeRules: async () => (await linux()).removeServiceRules(owner, clock),
  };
}
