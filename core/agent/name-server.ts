import type { NameServerSetup } from "../dns/setup";
import { type OwnProgram, readOwnProgram } from "../host/own-program";
import { sharesNetworkWithEngine } from "../host/processes";
import { readAddresses, readRoutes } from "../host/routes";
import { DEFAULT_DNS_SETTINGS, type DnsSettings, nameServersIn } from "../model/dns";
import type { Store } from "../model/store";
import type { ServiceProxy } from "../services/node-services";
import { nodeResolverFiles } from "../volumes/network-files";

/** An agent's flags set how pods resolve names. A command with no agent keeps what its own flags do not name. */
export function dnsSettingsOf(
  agentRunning: boolean,
  flags: Partial<DnsSettings> | undefined,
  store: Pick<Store, "setting">,
): DnsSettings {
  return { ...DEFAULT_DNS_SETTINGS, ...(agentRunning ? {} : store.setting("dns")), ...flags };
}

interface NameServerOptions {
  dns: DnsSettings;
  stateDir: string;
  proxy: Pick<ServiceProxy, "whyNamesOnly">;
  sharesFiles: boolean;
  /** This is false for a dry run, which must work while no engine runs. */
  needsEngine: boolean;
}

/** Returns undefined if the node runs no name server of its own, whatever Services it has. */
export function nodeNameServer(options: NameServerOptions): NameServerSetup | undefined {
  const { dns, stateDir, proxy, sharesFiles, needsEngine } = options;
  if (dns.clusterDNS !== undefined || !sharesFiles) return undefined;
  let engineSeen = !needsEngine;
  let program: OwnProgram | undefined;
  return {
    isPossible() {
      if (proxy.whyNamesOnly()) return false;
      engineSeen ||= sharesNetworkWithEngine();
      return engineSeen;
    },
    stateDir,
    program: () => (program ??= readOwnProgram()),
    upstreams: () => nodeResolverFiles().flatMap(nameServersIn),
    network: () => ({ addresses: readAddresses(), routes: readRoutes() }),
  };
}
