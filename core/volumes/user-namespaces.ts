import { readdirSync } from "node:fs";
import { ifPresent, quietly } from "../lib/errors";
import type { IDMappings } from "../model/container-config";
import { readText, replaceFile } from "./files";
import type { StatePaths } from "./state-paths";

/** Each pod has this many user and group IDs. The node's own are the first as many. */
const IDS_PER_POD = 65_536;

/**
 * Returns the IDs of a pod's user namespace, and chooses them if it has none yet. The choice is a file in the pod's folder,
 * as the kubelet keeps it, and so lasts as long as the pod.
 */
export function idMappingsOf(paths: StatePaths, podUid: string, subordinateIDs = readText("/etc/subuid")): IDMappings {
  const stored = (uid: string): IDMappings | undefined =>
    quietly(() => JSON.parse(readText(paths.userNamespace(uid)) ?? ""));
  const own = stored(podUid);
  if (own) return own;
  const delegated = [...(subordinateIDs ?? "").matchAll(/^([^:#\n]+):(\d+):(\d+)/gm)].map(
    ([, user, start, length]) => ({
      user,
      hostId: Number(start),
      length: Number(length),
    }),
  );
  // As on the kubelet, the range of the user `kubelet` is for pods. Other users' ranges are for their own containers.
  const taken = [
    ...delegated.filter(({ user }) => user !== "kubelet"),
    ...(ifPresent(() => readdirSync(paths.pods)) ?? []).flatMap((uid) => stored(uid)?.uidMappings ?? []),
  ];
  let hostId = delegated.find(({ user }) => user === "kubelet")?.hostId ?? IDS_PER_POD;
  const overlaps = (other: (typeof taken)[number]): boolean =>
    other.hostId < hostId + IDS_PER_POD && hostId < other.hostId + other.length;
  while (taken.some(overlaps)) hostId += IDS_PER_POD;
  const range = [{ hostId, containerId: 0, length: IDS_PER_POD }];
  const mappings = { uidMappings: range, gidMappings: range };
  replaceFile(paths.userNamespace(podUid), JSON.stringify(mappings), 0o600);
  return mappings;
}
