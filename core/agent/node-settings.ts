import type { Clock } from "../lib/clock";
import { ownLabels } from "../model/node";
import { DEFAULT_FRONT_DOOR_SETTINGS, type FrontDoorSettings, type FrontDoorSetup } from "../model/route";
import { DEFAULT_PROXY_SETTINGS, type ProxySettings } from "../model/service";
import type { Store } from "../model/store";
import type { PolicyHost } from "../network-policy/policy-firewall";
import type { ServiceProxy } from "../services/node-services";
import { whyNamesOnly } from "../services/support";

// An agent's flags set the node's labels, proxy and front door, and they are stored. A command with no agent keeps what its own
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

interface FrontDoorOptions extends SettingOptions<Partial<FrontDoorSettings>> {
  proxy: Pick<ServiceProxy, "whyNamesOnly">;
  sharesFiles: boolean;
}

/** Returns the front door's flags, and with no agent also the stored ones. Defaults are never stored, so they can change. */
export function frontDoorChoices({ agentRunning, flags, store }: SettingOptions<Partial<FrontDoorSettings>>) {
  return { ...(agentRunning ? {} : store.setting("frontDoor")), ...flags };
}

/** An earlier release stored its identity, and nothing of routes. Call this before a new node has stored its identity. */
export function mayServeRoutes({
  flags,
  store,
}: Omit<SettingOptions<Partial<FrontDoorSettings>>, "agentRunning">): boolean {
  return flags?.mode === "on" || (store.setting("mayServeRoutes") ?? store.setting("identity") === undefined);
}

export function nodeFrontDoor(options: FrontDoorOptions): FrontDoorSetup {
  const { store, proxy, sharesFiles } = options;
  // Only root can share files with the proxy that no other user may read.
  const whyNoAcme = process.geteuid?.() === 0 ? undefined : "ACME needs podwright to run as root";
  const settings = {
    ...DEFAULT_FRONT_DOOR_SETTINGS,
    ...frontDoorChoices(options),
    whyNoAcme,
    knownGateways: store.setting("knownGateways"),
  };
  function whyOff(): string | undefined {
    if (settings.mode === "off") return "the front door is off. Turn it on with --ingress on";
    if (store.setting("nameSuffix")) return "the node has joined a cluster. Give the route to the cluster instead";
    if (!sharesFiles) return "the engine cannot read podwright's files. Run podwright on the engine's machine";
    if (mayServeRoutes(options)) return undefined;
    const ports = `ports ${settings.httpPort} and ${settings.httpsPort}`;
    return `this node is from a version that skipped routes. To open ${ports} for them, start it once with --ingress on`;
  }
  return { settings, whyOff, hasServiceAddresses: () => proxy.whyNamesOnly() === undefined };
}

/** nodePolicyHost returns the node's way to enforce NetworkPolicies. They need what Services' addresses need. */
export function nodePolicyHost({ owner, whyNamesOnly }: ServiceProxy, clock: Clock): PolicyHost {
  return {
    whyUnenforced: whyNamesOnly,
    openFirewall: async () => new (await import("../network-policy/linux/firewall")).LinuxPolicyFirewall(owner, clock),
  };
}
