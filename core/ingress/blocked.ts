import { fullName } from "../model/pod";
import type { PodRecord } from "../model/record";
import { isAllowed, PolicySet, policyObjectsIn } from "../network-policy/policy-set";
import type { Catalog } from "../sources/catalog";
import type { Server } from "./backends";

/** Returns a function that names a NetworkPolicy which keeps the proxy from a server, if there is one. */
export function policyBlocks(catalog: Catalog, proxy: PodRecord | undefined): (server: Server) => string | undefined {
  if (!proxy || catalog.all("NetworkPolicy").length === 0) return () => undefined;
  const policies = new PolicySet(policyObjectsIn(catalog));
  const from = { pod: proxy.pod, addresses: proxy.status?.podIP ? [proxy.status.podIP] : [] };
  return ({ address, pod }) => {
    const [ip = "", port] = address.split(":");
    const connection = { from, to: { pod, addresses: [ip] }, port: { protocol: "TCP", port: Number(port) } };
    const verdicts = [policies.verdict(connection, "ingress"), policies.verdict(connection, "egress")];
    const [policy] = verdicts.find((verdict) => !isAllowed(verdict))?.isolatedBy ?? [];
    return policy && fullName(policy.metadata);
  };
}
