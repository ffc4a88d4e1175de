import { isIP } from "node:net";
import { readAddresses } from "../host/routes";
import { steadyNow, withDeadline } from "../lib/clock";
import { Failure, isFailure, quietly } from "../lib/errors";
import { parseContainerID } from "../model/container-id";
import { DNS_PORT } from "../model/dns";
import { allContainerStatuses, type ObjectName } from "../model/pod";
import type { ReachReport, ReachRequest } from "../model/reach";
import type { NodeState, PodLocator } from "../model/view";
import { PolicySet } from "../network-policy/policy-set";
import { exchangeWith } from "../probes/connection";
import { destinationsOf } from "./destinations";
import { failureText, lookUp, type Resolver } from "./look-up";

interface ReachDeps extends Pick<Resolver, "runtime" | "clock">, Pick<NodeState, "snapshot" | "policyObjects"> {
  locate: PodLocator;
}

/** reach looks a name up and connects to it from inside a pod, and says what the NetworkPolicies make of that. */
export async function reach(deps: ReachDeps, name: ObjectName, request: ReachRequest): Promise<ReachReport> {
  const { host, port, protocol, timeoutMs } = request;
  const source = await deps.locate(name);
  const { sandbox, pod } = source;
  if (!sandbox)
    throw new Failure(
      "failed",
      `pod ${name.name} is not running. See why with: podwright status -n ${name.namespace} ${name.name}`,
    );
  const [container = sandbox] = allContainerStatuses(pod.status).flatMap(
    ({ containerID = "" }) => parseContainerID(containerID) ?? [],
  );
  const resolver = { ...deps, sandbox, container, timeoutMs };
  const [snapshot, objects, found] = await Promise.all([
    deps.snapshot(),
    deps.policyObjects(),
    isIP(host) ? undefined : lookUp(resolver, host),
  ]);
  const nodeAddresses = [pod.status.hostIP ?? [], quietly(readAddresses) ?? []].flat();
  const node = { ...snapshot, policies: new PolicySet(objects), nodeAddresses };

  if (found && !found.address) {
    const server = { address: found.by, port: DNS_PORT, protocol: "UDP" };
    const destinations = isIP(found.by) ? destinationsOf(node, source, server).destinations : [];
    const blocked = destinations.filter(({ egress, ingress }) => !egress.allowed || !ingress.allowed);
    return { lookUp: found, destinations: blocked };
  }
  const address = found?.address ?? host;
  const connection = protocol === "TCP" ? await connect(resolver, address, port) : undefined;
  return { lookUp: found, ...destinationsOf(node, source, { address, port, protocol }), connection };
}

async function connect(resolver: Resolver, host: string, port: number): Promise<ReachReport["connection"]> {
  const { clock, sandbox, timeoutMs } = resolver;
  const begun = steadyNow(clock);
  const error = await withDeadline(clock, { what: "connecting", timeoutMs }, (signal) =>
    exchangeWith(resolver, { sandbox, host, port }, signal),
  ).then(
    () => undefined,
    (cause: unknown) => {
      if (isFailure(cause, "no-engine")) throw cause;
      return failureText(cause, timeoutMs);
    },
  );
  return { durationMs: Math.round(steadyNow(clock) - begun), error };
}
