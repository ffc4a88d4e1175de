import { isIPv4 } from "node:net";
import type { ServicePort } from "kubernetes-types/core/v1";
import { hostPortsOf } from "../admission/admit";
import { digest } from "../lib/digest";
import { contains, isAssignable, parseSubnet, singleAddress } from "../lib/ipv4";
import type { Service } from "../model/manifest";
import { fullName, type Pod } from "../model/pod";
import {
  type OpenPort,
  PORT_ADVICE_ANNOTATION,
  type ProxySettings,
  portKey,
  portText,
  protocolOf,
  type ServiceAllocation,
  type ServicesState,
} from "../model/service";
import type { MachineNetwork, TakenPort } from "./dataplane";
import { openingOf } from "./load-balancer";
import { firstFree } from "./placement";

const NODE_PORTS = { first: 30000, count: 2768 };

type PortAllocation = Omit<ServiceAllocation, "address">;

export interface AllocationInput {
  owner: string;
  settings: ProxySettings;
  services: Service[];
  /** The hostPorts of these pods are not free for Services. */
  pods: Pod[];
  machine: MachineNetwork;
  before: ServicesState;
}

/** PortClaims records who has which port. A claim with no address covers all of the node's addresses. */
class PortClaims {
  readonly #byPort = new Map<string, TakenPort[]>();

  constructor(
    private readonly isNodeAddress: (address: string) => boolean,
    claims: TakenPort[] = [],
  ) {
    for (const claim of claims) this.add(claim);
  }

  add(claim: TakenPort): void {
    this.#byPort.set(portText(claim), [...(this.#byPort.get(portText(claim)) ?? []), claim]);
  }

  holderOf(wanted: Omit<TakenPort, "holder">): string | undefined {
    return this.against(wanted)[0]?.holder;
  }

  /** Returns all the claims that collide with a port. */
  against(wanted: Omit<TakenPort, "holder">): TakenPort[] {
    const collides = ({ address }: TakenPort): boolean =>
      address === wanted.address ||
      (!(address && wanted.address) && this.isNodeAddress(address ?? wanted.address ?? ""));
    return this.#byPort.get(portText(wanted))?.filter(collides) ?? [];
  }
}

/** Returns for each Service its node ports, and those of the ports that it asks for that can be opened. */
export function allocatePorts(input: AllocationInput): Map<string, PortAllocation> {
  const { owner, services, pods, machine, before, settings } = input;
  const ranges = settings.nodePortAddresses.flatMap((text) => parseSubnet(text) ?? []);
  const isNodeAddress = (address: string): boolean =>
    machine.addresses.includes(address) && (ranges.length === 0 || ranges.some((range) => contains(range, address)));
  const claims = new PortClaims(isNodeAddress);
  const listeners = new PortClaims(isNodeAddress, machine.listeners);
  const holderOf = (port: OpenPort): string | undefined => claims.holderOf(port) ?? listeners.holderOf(port);

  const drafts = services.map((service) => {
    const name = fullName(service.metadata);
    const had = before.allocations[name];
    const nodePorts = knownNodePorts(service, had);
    const { addresses, notes } = openingOf(service, { settings, addresses: machine.addresses, isNodeAddress });
    const onNode = (port: OpenPort): OpenPort[] => addresses?.map((address) => ({ ...port, address })) ?? [port];
    const allocation: PortAllocation = { nodePorts, open: [], problems: [], notes };
    const take = (port: OpenPort): void => {
      claims.add({ ...port, holder: `Service ${name}` });
      allocation.open.push(port);
    };
    return { service, name, had, allocation, take, onNode, wanted: wantedPorts(service, nodePorts, onNode) };
  });
  for (const { wanted, had, take } of drafts) {
    const wasOpen = (port: OpenPort): boolean =>
      had?.open.some((old) => portText(old) === portText(port) && old.address === port.address) ?? false;
    for (const port of wanted.filter((one) => wasOpen(one) && !claims.holderOf(one))) {
      // A process that binds the port on one address gets it there, and the Service keeps it on the others.
      const bound = listeners.against(port).map(({ address }) => address);
      if (bound.length === 0) take(port);
      else if (!port.address && bound.every((address) => address !== undefined))
        take(Object.assign(port, { except: [...new Set(bound)].sort() }));
    }
  }
  for (const claim of [...pods.flatMap(hostPortClaims), ...machine.otherNodesPorts]) claims.add(claim);
  for (const { service, wanted, allocation, name, take } of drafts) {
    for (const port of wanted.filter((port) => !allocation.open.includes(port))) {
      const holder = holderOf(port);
      // A LoadBalancer's port does not clash with the same Service's port on an external IP that is the node's own.
      const covered = allocation.open.some(
        (own) => portText(own) === portText(port) && own.servicePort === port.servicePort,
      );
      if (!holder || (covered && holder === `Service ${name}`)) take(port);
      else allocation.problems.push(describeClash(service, port, holder));
    }
  }
  for (const { service, allocation, name, take, onNode } of drafts) {
    for (const port of portsWithNodePort(service).filter((port) => !allocation.nodePorts[portKey(port)])) {
      const nth = (index: number): OpenPort => leadingTo(port, NODE_PORTS.first + index);
      const index = firstFree(
        digest(`${owner} ${name} ${port.port}`),
        NODE_PORTS.count,
        (index) => !holderOf(nth(index)),
      );
      if (index === undefined) {
        allocation.problems.push(`no node port is left for ${portText(port)}. Give it a nodePort`);
        continue;
      }
      allocation.nodePorts[portKey(port)] = nth(index).port;
      onNode(nth(index)).forEach(take);
    }
  }
  const inOrder = (a: OpenPort, b: OpenPort): number =>
    a.port - b.port || `${a.protocol}${a.address}`.localeCompare(`${b.protocol}${b.address}`);
  return new Map(drafts.map(({ name, allocation }) => [name, { ...allocation, open: allocation.open.sort(inOrder) }]));
}

function describeClash({ metadata }: Service, port: OpenPort, holder: string): string {
  const place = port.address ? ` of ${port.address}` : "";
  const advice = metadata.annotations?.[PORT_ADVICE_ANNOTATION] ?? "Free it, or give the Service another";
  return `port ${portText(port)}${place} is taken by ${holder}. ${advice}`;
}

function portsWithNodePort({ spec }: Service): ServicePort[] {
  const { type, ports = [], allocateLoadBalancerNodePorts } = spec ?? {};
  if (type !== "NodePort" && type !== "LoadBalancer") return [];
  return type === "LoadBalancer" && allocateLoadBalancerNodePorts === false ? ports.filter(givenNodePort) : ports;
}

/** A manifest that an earlier version stored may have any number here. */
function givenNodePort({ nodePort = 0 }: ServicePort): number | undefined {
  return nodePort > 0 && nodePort <= 0xffff ? nodePort : undefined;
}

function knownNodePorts(service: Service, had: ServiceAllocation | undefined): Record<string, number> {
  const ports = portsWithNodePort(service);
  const given = new Set(ports.map(givenNodePort));
  const entries = ports.flatMap((port) => {
    const kept = had?.nodePorts[portKey(port)];
    const number = givenNodePort(port) ?? (given.has(kept) ? undefined : kept);
    return number === undefined ? [] : [[portKey(port), number]];
  });
  return Object.fromEntries(entries);
}

function leadingTo(port: ServicePort, number: number, address?: string): OpenPort {
  return { port: number, protocol: protocolOf(port), servicePort: port.port, ...(address && { address }) };
}

function wantedPorts(
  { spec }: Service,
  nodePorts: Record<string, number>,
  onNode: (port: OpenPort) => OpenPort[],
): OpenPort[] {
  const externalIPs = new Set(spec?.externalIPs?.filter((ip) => isIPv4(ip) && isAssignable(singleAddress(ip))));
  return (spec?.ports ?? []).flatMap((port) => {
    const numbers = new Set([spec?.type === "LoadBalancer" ? port.port : undefined, nodePorts[portKey(port)]]);
    const own = [...numbers].flatMap((number) => (number ? onNode(leadingTo(port, number)) : []));
    const external = [...externalIPs].map((address) => leadingTo(port, port.port, address));
    return [...own, ...external.filter((one) => !own.some((other) => Bun.deepEquals(one, other)))];
  });
}

function hostPortClaims(pod: Pod): TakenPort[] {
  const holder = `the hostPort of pod ${fullName(pod.metadata)}`;
  return hostPortsOf(pod).map((port) => ({ ...port, holder }));
}
