import { isIPv4 } from "node:net";
import { hostPortsOf } from "../admission/admit";
import { digest } from "../lib/digest";
import {
  addressText,
  contains,
  isAssignable,
  overlaps,
  parseSubnet,
  type Subnet,
  singleAddress,
  subnetSize,
  subnetText,
} from "../lib/ipv4";
import type { Service } from "../model/manifest";
import { fullName } from "../model/pod";
import type { PodRecord } from "../model/record";
import { portText, requestedAddress, type ServicesState, wantsAddress } from "../model/service";
import { sortedByName } from "./endpoints";
import { type AllocationInput, allocatePorts } from "./open-ports";
import { firstFree } from "./placement";
import { routedPod } from "./routing";

/**
 * A free range is sought in Kubernetes' usual range, which networks tend to avoid, then in one set aside for
 * benchmarks.
 */
const POOLS = ["10.96.0.0/12", "198.18.0.0/15"].flatMap((text) => parseSubnet(text) ?? []);
const RANGE_PREFIX = 20;
/** Wider routes are ignored: they are default routes, or a VPN's halves of one. */
const WIDEST_ROUTE = 8;

/**
 * Gives each Service its address and ports. A Service keeps what it has, and a later one that wants it gets a problem.
 */
export function allocate(input: AllocationInput): ServicesState {
  const { owner, settings, pods, machine, before } = input;
  const services = sortedByName(input.services.filter(wantsAddress));
  if (services.length === 0) return { allocations: {} };
  const used = [
    ...machine.routes.filter(({ prefix }) => prefix >= WIDEST_ROUTE),
    ...machine.addresses.map(singleAddress),
  ];
  const range = parseSubnet(settings.serviceCIDR ?? before.range ?? "") ?? freeRange(owner, used);
  if (!range) {
    const namesOnly = "this machine has routes into every default range. Name a free one with --service-cidr";
    return { allocations: before.allocations, namesOnly };
  }
  const clash = subnetText(range) === before.range ? undefined : used.find((route) => overlaps(route, range));
  if (clash) {
    const complaint = `--service-cidr ${subnetText(range)} overlaps ${subnetText(clash)}, which this machine uses. Name a free range`;
    const fallback = allocate({ ...input, settings: { ...settings, serviceCIDR: undefined } });
    return { ...fallback, error: `${complaint}. Meanwhile addresses come from ${fallback.range ?? "nowhere"}` };
  }
  const addresses = allocateAddresses(services, before, range, used);
  const ports = allocatePorts({ owner, services, pods, machine, before, settings });
  const allocations = services.map(({ metadata }) => {
    const name = fullName(metadata);
    const { address, problem } = addresses.get(name) ?? {};
    const { nodePorts = {}, open = [], problems = [], notes = [] } = ports.get(name) ?? {};
    return [
      name,
      {
        address,
        nodePorts,
        open,
        problems: problem ? [problem, ...problems] : problems,
        ...(notes.length > 0 && { notes }),
      },
    ];
  });
  const error = machine.obstacle;
  return { range: subnetText(range), allocations: Object.fromEntries(allocations), ...(error && { error }) };
}

/** previewAllocation is `allocate` for the moment when the input's pods have replaced those in `records`. */
export function previewAllocation(input: AllocationInput, records: PodRecord[]): ServicesState {
  // The engine listens on a running pod's hostPorts, and stops when that pod is replaced.
  const freed = new Set(records.flatMap((record) => (routedPod(record) ? hostPortsOf(record.pod).map(portText) : [])));
  const listeners = input.machine.listeners.filter((port) => !freed.has(portText(port)));
  return allocate({ ...input, machine: { ...input.machine, listeners } });
}

/**
 * Finds a range that the machine does not use. The search begins at a place that depends on the owner, and another
 * node's range counts as used because it is one of the machine's routes.
 */
function freeRange(owner: string, used: Subnet[]): Subnet | undefined {
  const size = subnetSize({ prefix: RANGE_PREFIX });
  for (const pool of POOLS) {
    const nth = (index: number): Subnet => ({ first: pool.first + index * size, prefix: RANGE_PREFIX });
    const index = firstFree(digest(owner), subnetSize(pool) / size, (index) =>
      used.every((route) => !overlaps(route, nth(index))),
    );
    if (index !== undefined) return nth(index);
  }
  return undefined;
}

function allocateAddresses(
  services: Service[],
  before: ServicesState,
  range: Subnet,
  used: Subnet[],
): Map<string, { address?: string; problem?: string }> {
  const holders = new Map<string, string>();
  const given = new Map<string, { address?: string; problem?: string }>();
  const give = (name: string, address: string): void => {
    holders.set(address, name);
    given.set(name, { ...given.get(name), address });
  };
  for (const { metadata } of services) {
    const { address } = before.allocations[fullName(metadata)] ?? {};
    if (address) give(fullName(metadata), address);
  }
  for (const service of services) {
    const [name, wanted = ""] = [fullName(service.metadata), requestedAddress(service)];
    const { address } = given.get(name) ?? {};
    if (wanted === address || !isIPv4(wanted) || !isAssignable(singleAddress(wanted))) continue;
    const route = contains(range, wanted) ? undefined : used.find((subnet) => contains(subnet, wanted));
    const cause = route
      ? `is in ${subnetText(route)}, which this machine uses`
      : `is taken by Service ${holders.get(wanted)}`;
    if (route || holders.has(wanted)) {
      given.set(name, { address, problem: `clusterIP ${wanted} ${cause}. Choose another, or remove it` });
      continue;
    }
    if (address) holders.delete(address);
    give(name, wanted);
  }
  for (const name of services.map(({ metadata }) => fullName(metadata))) {
    if (given.get(name)?.address) continue;
    // The first and last addresses of the range are not given out.
    const nth = (index: number): string => addressText(range.first + 1 + index);
    const index = firstFree(digest(name), subnetSize(range) - 2, (index) => !holders.has(nth(index)));
    if (index !== undefined) give(name, nth(index));
    else given.set(name, { problem: `no address is left in ${subnetText(range)}. Give a wider --service-cidr` });
  }
  return given;
}
