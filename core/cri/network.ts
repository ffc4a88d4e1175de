import { mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readRoutes } from "../host/routes";
import { SECOND, sleep, steadyNow } from "../lib/clock";
import { Failure, ifPresent } from "../lib/errors";
import { overlaps, parseSubnet } from "../lib/ipv4";
import type { CriClient } from "./api/client";
import { type CriFacts, isNetworkReady } from "./api/facts";

/** containerd takes the first file by name, so any other configuration wins over this one. */
const OWN_FILE = "99-podwright.conflist";
const BRIDGE = "podwright0";
const SUBNETS = ["10.85.0.0/16", "10.86.0.0/16", "172.29.0.0/16", "192.168.240.0/20"];
const LOAD_PATIENCE_MS = 5 * SECOND;
const POLL_MS = 20;

export interface NetworkOptions {
  /** A node of a cluster waits for the cluster's network. Any other makes one if containerd has none. */
  joined: boolean;
  podCIDRs?(): string[];
}

/** `PodNetwork` follows whether containerd can give pods a network. containerd calls the CNI plugins itself. */
export class PodNetwork {
  #problem: string | undefined;
  #toldCIDRs = "";

  constructor(
    private readonly client: CriClient,
    private readonly facts: () => Promise<CriFacts>,
    private readonly options: NetworkOptions,
  ) {}

  /** This is as of the last `refresh`. */
  get problem(): string | undefined {
    return this.#problem;
  }

  /** Returns whether the network is ready. */
  async refresh(): Promise<boolean> {
    const call = { what: "asking about the pod network" };
    const podCidr = this.options.podCIDRs?.().join() ?? "";
    if (podCidr && podCidr !== this.#toldCIDRs) {
      await this.client.call("UpdateRuntimeConfig", { runtimeConfig: { networkConfig: { podCidr } } }, call);
      this.#toldCIDRs = podCidr;
    }
    const ready = isNetworkReady(await this.client.call("Status", {}, call));
    const { confDir } = (await this.facts()).cni;
    this.#problem =
      ready || this.#wouldMakeOwn(confDir)
        ? undefined
        : `containerd has no usable CNI configuration in ${confDir} yet: add a .conflist or .conf file`;
    return ready;
  }

  /** Call this before a pod with a network of its own is started. */
  async require(): Promise<void> {
    if (await this.refresh()) return;
    if (this.#problem) throw new Failure("failed", this.#problem);
    const { clock } = this.client;
    writeOwnNetwork((await this.facts()).cni.confDir);
    for (const until = steadyNow(clock) + LOAD_PATIENCE_MS; steadyNow(clock) < until && !(await this.refresh()); )
      await sleep(clock, POLL_MS);
  }

  async removeOwn(): Promise<void> {
    rmSync(join((await this.facts()).cni.confDir, OWN_FILE), { force: true });
  }

  #wouldMakeOwn(confDir: string): boolean {
    const names = ifPresent(() => readdirSync(confDir)) ?? [];
    return !this.options.joined && !names.some((name) => name !== OWN_FILE && /\.(conf|conflist|json)$/.test(name));
  }
}

function writeOwnNetwork(confDir: string): void {
  if (ifPresent(() => readdirSync(confDir))?.includes(OWN_FILE)) return;
  // The bridge may be left from an earlier configuration, and then keeps its subnet.
  const routes = readRoutes().filter(({ prefix, device }) => prefix > 0 && device !== BRIDGE);
  const subnet = SUBNETS.find((text) => {
    const candidate = parseSubnet(text);
    return candidate && !routes.some((route) => overlaps(route, candidate));
  });
  if (!subnet)
    throw new Failure(
      "failed",
      `this machine has routes to all of ${SUBNETS.join(", ")}. Add a CNI configuration to ${confDir}`,
    );
  const ipam = { type: "host-local", ranges: [[{ subnet }]], routes: [{ dst: "0.0.0.0/0" }] };
  const plugins = [
    { type: "bridge", bridge: BRIDGE, isGateway: true, ipMasq: true, hairpinMode: true, ipam },
    { type: "portmap", capabilities: { portMappings: true } },
  ];
  mkdirSync(confDir, { recursive: true });
  const draft = join(confDir, `.${OWN_FILE}.draft`);
  writeFileSync(draft, `${JSON.stringify({ cniVersion: "1.0.0", name: "podwright", plugins }, undefined, 2)}\n`);
  renameSync(draft, join(confDir, OWN_FILE));
}
