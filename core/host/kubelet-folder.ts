// What a kubelet's root folder tells of the kubelet and its pods.

import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { createConnection } from "node:net";
import { join } from "node:path";
import { ifPresent, quietly } from "../lib/errors";

export const USUAL_KUBELET_ROOT = "/var/lib/kubelet";

/** podwright has volumes of these plugins too. */
const KNOWN_PLUGINS = ["empty-dir", "configmap", "secret", "downward-api", "projected", "local-volume", "nfs"];
/** A kubelet keeps this here whatever its root folder is. */
const DEVICE_CHECKPOINT = join(USUAL_KUBELET_ROOT, "device-plugins/kubelet_internal_checkpoint");

/** Every kubelet makes a socket in this folder when it starts. */
const socketFolder = (root: string): string => join(root, "pod-resources");

export async function isKubeletRunning(root: string): Promise<boolean> {
  const socket = createConnection(join(socketFolder(root), "kubelet.sock"));
  try {
    return await once(socket, "connect").then(Boolean, () => false);
  } finally {
    socket.destroy();
  }
}

/** Returns a value that changes each time a kubelet starts, or the folder is emptied, as by `kubeadm reset`. */
export function kubeletRunMark(root: string): string {
  mkdirSync(socketFolder(root), { recursive: true, mode: 0o750 });
  return statSync(socketFolder(root)).mtimeMs.toString();
}

/** Lists what a pod has from the kubelet that podwright could neither give it again nor give back. */
export function kubeletOnlyParts(root: string, podUid: string): string[] {
  const folder = join(root, "pods", podUid);
  const namesIn = (...path: string[]): string[] => ifPresent(() => readdirSync(join(folder, ...path))) ?? [];
  const volumes = ["volumes", "volumeDevices"].flatMap((kind) =>
    namesIn(kind).flatMap((plugin) => {
      const type = plugin.replace(/^kubernetes\.io~/, "");
      if (kind === "volumes" && KNOWN_PLUGINS.includes(type)) return [];
      const what = kind === "volumeDevices" ? "block" : type === "csi" ? "CSI" : type;
      return namesIn(kind, plugin).map((name) => `the ${what} volume "${name}"`);
    }),
  );
  const checkpoint = readJson<{ Data?: { PodDeviceEntries?: { PodUID: string; ResourceName: string }[] } }>(
    DEVICE_CHECKPOINT,
  );
  const devices = (checkpoint?.Data?.PodDeviceEntries ?? [])
    .filter(({ PodUID }) => PodUID === podUid)
    .map(({ ResourceName }) => `${ResourceName} from a device plugin`);
  const pinned = readJson<{ entries?: Record<string, unknown> }>(join(root, "cpu_manager_state"))?.entries?.[podUid];
  return [...new Set([...volumes, ...devices, ...(pinned ? ["CPUs of its own from the CPU manager"] : [])])];
}

function readJson<T>(path: string): T | undefined {
  return quietly(() => JSON.parse(readFileSync(path, "utf8")));
}
