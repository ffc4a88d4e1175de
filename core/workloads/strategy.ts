import { type ClaimLookup, exclusiveClaims } from "../admission/one-writer";
import { plural } from "../lib/text";
import { allContainers, type Pod } from "../model/pod";
import { type ReplicatedWorkload, strategyOf } from "../model/workload";
import { countedDevicesOf } from "../podspec/devices";
import { mountedVolumes } from "../podspec/volumes";

export interface RollingLimits {
  maxSurge: number;
  maxUnavailable: number;
  /** This says why maxSurge is 0 although the manifest allows a surge. */
  noSurge?: string;
}

/**
 * rollingLimits turns maxSurge and maxUnavailable into numbers of pods. Of 10 replicas, the default 25% gives a
 * maxSurge of 3 (rounded up) and a maxUnavailable of 2 (rounded down). `versions` has a pod of each version in the
 * rollout.
 *
 * There is no surge if two pods would share a host port or a ReadWriteOncePod claim, if each needs a device, or if a lone replica writes to a
 * volume and the manifest does not say `maxUnavailable: 0`. Without a surge, maxUnavailable is at least 1, or the
 * rollout could never begin.
 */
export function rollingLimits(
  workload: ReplicatedWorkload,
  replicas: number,
  versions: Pod[],
  claims: ClaimLookup,
): RollingLimits {
  const { kind } = workload;
  const written = strategyOf(workload);
  const [surge, unavailable] = kind === "DaemonSet" ? [0, 1] : ["25%", "25%"];
  const allowed = scaled(written.maxSurge ?? surge, replicas, Math.ceil);
  const asked = scaled(written.maxUnavailable ?? unavailable, replicas, kind === "DaemonSet" ? Math.ceil : Math.floor);
  const forbidsDowntime = written.maxUnavailable === 0 || written.maxUnavailable === "0%";
  const noSurge =
    allowed === 0
      ? undefined
      : (versions.map((pod) => hostPortUse(pod) ?? deviceUse(pod) ?? exclusiveClaimUse(pod, claims)).find(Boolean) ??
        (replicas === 1 && !forbidsDowntime ? versions.map(writableVolume).find(Boolean) : undefined));
  const maxSurge = noSurge ? 0 : Math.min(allowed, replicas);
  return { maxSurge, maxUnavailable: maxSurge === 0 ? Math.max(1, asked) : asked, noSurge };
}

function scaled(amount: number | string, replicas: number, round: (share: number) => number): number {
  return typeof amount === "number" ? amount : round((Number.parseInt(amount, 10) * replicas) / 100);
}

function hostPortUse(pod: Pod): string | undefined {
  if (pod.spec.hostNetwork) return "two cannot share the host's network";
  const port = allContainers(pod)
    .flatMap(({ ports = [] }) => ports)
    .find(({ hostPort }) => hostPort)?.hostPort;
  return port ? `two cannot share the host port ${port}` : undefined;
}

function deviceUse(pod: Pod): string | undefined {
  const [resource] = countedDevicesOf(pod).keys();
  return resource && `each pod needs its own ${resource}`;
}

function exclusiveClaimUse(pod: Pod, claims: ClaimLookup): string | undefined {
  const [claim] = exclusiveClaims(pod, claims);
  return claim && `the claim "${claim.name}" is ReadWriteOncePod`;
}

function writableVolume(pod: Pod): string | undefined {
  const mounts = allContainers(pod).flatMap(({ volumeMounts = [] }) => volumeMounts);
  const written = mountedVolumes(pod).find(
    (volume) =>
      (volume.kind === "host" || (volume.kind === "claim" && !volume.readOnly)) &&
      mounts.some(({ name, readOnly }) => name === volume.name && !readOnly),
  );
  return written && `two must not write to the volume "${written.name}"`;
}

/** describeStrategy tells the user how an edit will roll out. `versions` has the first pod of each, newest first. */
export function describeStrategy(
  workload: ReplicatedWorkload,
  replicas: number,
  versions: Pod[],
  claims: ClaimLookup,
): string {
  const { type: strategy, partition } = strategyOf(workload);
  if (workload.spec.paused) return "paused, so its pods stay as they are";
  if (strategy === "OnDelete") return "OnDelete, so each pod stays as it is until `podwright restart` names it";
  if (strategy === "Recreate") return "Recreate: the old pods stop before the new ones start";
  if (workload.kind === "StatefulSet") {
    const start = workload.spec.ordinals?.start ?? 0;
    return `one pod at a time, from the last${partition ? ` down to number ${start + partition}` : ""}`;
  }
  const { maxSurge, maxUnavailable, noSurge } = rollingLimits(workload, replicas, versions, claims);
  if (maxSurge > 0) {
    const down = maxUnavailable === 0 ? "none" : `at most ${maxUnavailable}`;
    return `rolling update with ${plural(maxSurge, "extra pod")} and ${down} unavailable`;
  }
  const how =
    replicas === 1
      ? "the old pod stops before the new one starts"
      : `rolling update, ${plural(Math.min(replicas, maxUnavailable), "pod")} at a time with no extra pod`;
  return noSurge ? `${how}, since ${noSurge}` : how;
}

/** heldBackCount returns how many of a workload's first pods an edit leaves as they are. */
export function heldBackCount(workload: ReplicatedWorkload): number {
  const { type, partition = 0 } = strategyOf(workload);
  return workload.spec.paused || type === "OnDelete" ? Number.POSITIVE_INFINITY : partition;
}
