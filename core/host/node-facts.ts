import { statfsSync } from "node:fs";
import { cpus, networkInterfaces, totalmem } from "node:os";
import { quietly } from "../lib/errors";
import type { RuntimeInfo } from "../model/engine";
import type { NodeFacts } from "../model/node";
import { readKernelFile } from "./kernel-files";

/** The engine's figures count when they are known, since its machine runs the pods. */
export function nodeFacts(name: string, stateDir: string, engine?: RuntimeInfo, ip = hostAddress()): NodeFacts {
  return {
    name,
    ip,
    cpuMillis: (engine?.cpus ?? cpus().length) * 1000,
    memoryBytes: engine?.memoryBytes ?? totalmem(),
    storageBytes: storageBytes(stateDir),
    sharesFiles: engine?.sharesFiles ?? true,
    remappedRoot: engine?.remappedRoot,
  };
}

export type MachineIdentity = Record<"machineID" | "systemUUID" | "bootID", string>;

/**
 * The IDs are empty when the pods run on another machine. As on the kubelet, the machine ID stands in for a missing DMI
 * UUID.
 */
export function machineIdentity({ sharesFiles }: NodeFacts): MachineIdentity {
  const read = (path: string): string => (sharesFiles ? readKernelFile(path).trim() : "");
  const machineID = read("/etc/machine-id") || read("/var/lib/dbus/machine-id");
  const systemUUID = read("/sys/class/dmi/id/product_uuid") || machineID;
  return { machineID, systemUUID, bootID: read("/proc/sys/kernel/random/boot_id") };
}

function storageBytes(folder: string): number {
  const stats = quietly(() => statfsSync(folder));
  return stats ? stats.blocks * stats.bsize : 0;
}

/** Returns the address of the default route's interface, else of any that is not a bridge of containers, else loopback. */
function hostAddress(): string {
  const addresses = Object.entries(networkInterfaces()).flatMap(([name, list = []]) =>
    list.filter(({ family, internal }) => family === "IPv4" && !internal).map(({ address }) => ({ name, address })),
  );
  const routed = /^(\S+)\t00000000\t/m.exec(readKernelFile("/proc/net/route"))?.[1];
  const best =
    addresses.find(({ name }) => name === routed) ??
    addresses.find(({ name }) => !/^(docker|br-|cni|podwright)/.test(name));
  return best?.address ?? "127.0.0.1";
}
