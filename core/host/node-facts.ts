import { readFileSync, statfsSync } from "node:fs";
import { cpus, networkInterfaces, totalmem } from "node:os";
import type { NodeFacts } from "../model/node";
import type { RuntimeInfo } from "../model/runtime";

/** The engine's figures count when they are known, since its machine runs the pods. */
export function nodeFacts(name: string, stateDir: string, engine?: RuntimeInfo, ip = hostAddress()): NodeFacts {
  return {
    name,
    ip,
    cpuMillis: (engine?.cpus ?? cpus().length) * 1000,
    memoryBytes: engine?.memoryBytes ?? totalmem(),
    storageBytes: storageBytes(stateDir),
    sharesFiles: engine?.sharesFiles ?? true,
  };
}

function storageBytes(folder: string): number {
  try {
    const { blocks, bsize } = statfsSync(folder);
    return blocks * bsize;
  } catch {
    return 0;
  }
}

/** The address of the default route's interface, else of any that is not one of Docker's, else loopback. */
function hostAddress(): string {
  const addresses = Object.entries(networkInterfaces()).flatMap(([name, list = []]) =>
    list.filter(({ family, internal }) => family === "IPv4" && !internal).map(({ address }) => ({ name, address })),
  );
  const routed = defaultRouteInterface();
  const best =
    addresses.find(({ name }) => name === routed) ?? addresses.find(({ name }) => !/^(docker|br-|cni)/.test(name));
  return best?.address ?? "127.0.0.1";
}

function defaultRouteInterface(): string | undefined {
  try {
    return /^(\S+)\t00000000\t/m.exec(readFileSync("/proc/net/route", "utf8"))?.[1];
  } catch {
    return undefined;
  }
}
