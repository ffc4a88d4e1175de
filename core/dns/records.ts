import { isIPv4 } from "node:net";
import type { Service } from "../model/manifest";
import { externalNameOf, protocolOf, wantsAddress } from "../model/service";
import type { NamedEndpoint } from "../services/outside-endpoints";
import { reverseName, type ZoneRecord } from "./zone-file";

/** This is the version of Kubernetes' DNS specification that the records follow. */
const SCHEMA_VERSION = "1.1.0";

export function versionRecord(domain: string): ZoneRecord {
  return { name: `dns-version.${domain}`, type: "TXT", data: SCHEMA_VERSION };
}

/** Returns a Service's records. `address` is its own, if it has one, and `endpoints` are those that it publishes. */
export function serviceRecords(
  { service, address, endpoints }: { service: Service; address?: string; endpoints: NamedEndpoint[] },
  domain: string,
): ZoneRecord[] {
  const { metadata, spec = {} } = service;
  const name = `${metadata.name}.${metadata.namespace}.svc.${domain}`;
  if (spec.type === "ExternalName") {
    const target = externalNameOf(service);
    if (!target) return [];
    // CoreDNS too answers with an A record if the target is an address.
    return [{ name, type: isIPv4(target) ? "A" : "CNAME", data: target }];
  }
  const reachable = endpoints.filter(({ ip }) => isIPv4(ip));
  if (wantsAddress(service)) {
    if (!address) return [];
    const own = reachable.flatMap(({ ip, hostname }) => (hostname ? hostRecords(`${hostname}.${name}`, ip) : []));
    return [...hostRecords(name, address), ...portRecords(name, name, spec.ports ?? []), ...own];
  }
  const records = reachable.flatMap(({ ip, hostname, ports }): ZoneRecord[] => {
    const target = `${hostname ?? ip.replaceAll(".", "-")}.${name}`;
    return [{ name, type: "A", data: ip }, ...hostRecords(target, ip), ...portRecords(name, target, ports)];
  });
  // Pods on the host's network share one address, and two endpoints may share a hostname.
  return [...new Map(records.map((record) => [JSON.stringify(record), record])).values()];
}

function hostRecords(name: string, address: string): ZoneRecord[] {
  return [
    { name, type: "A", data: address },
    { name: reverseName(address), type: "PTR", data: name },
  ];
}

/**
 * Returns the SRV records that lead to `target`. As with CoreDNS, the Service's own name has one for each port too:
 * StatefulSets find their peers by it.
 */
function portRecords(
  service: string,
  target: string,
  ports: { name?: string; port: number; protocol?: string }[],
): ZoneRecord[] {
  const srv = (name: string, port: number): ZoneRecord => ({
    name,
    type: "SRV",
    data: { priority: 0, weight: 100, port, target },
  });
  const numbers = new Set(ports.length > 0 ? ports.map(({ port }) => port) : [0]);
  return [
    ...[...numbers].map((port) => srv(service, port)),
    ...ports.flatMap((port) =>
      port.name ? srv(`_${port.name}._${protocolOf(port).toLowerCase()}.${service}`, port.port) : [],
    ),
  ];
}
