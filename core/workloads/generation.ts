import type { Pod } from "../model/pod";

// A pod's UID is a digest of its content, but a pod that is restarted or has failed needs a new UID for the same content.
// So a counter, the generation, is added to the UID's last six hex digits: ...000a00 is ...000a01 after a restart, and
// ...001a01 after a failure too. Content and generation can then be read from a container's labels, with no database.

const DIGITS = 6;
const MODULUS = 16 ** DIGITS;

/** A failure, such as an eviction, adds this many generations and a restart one, so that a Job can count both. */
const FAILURE_STEP = 16 ** 3;

const tailOf = (uid: string): number => Number.parseInt(uid.slice(-DIGITS), 16);

/** contentOf returns the part of a UID that all generations of a pod share. */
export function contentOf(uid: string): string {
  return uid.slice(0, -DIGITS);
}

export function sameContent(a: Pod, b: Pod): boolean {
  return contentOf(a.metadata.uid) === contentOf(b.metadata.uid);
}

/** Returns how many generations `later` is past `pod`. */
export function generationOf(later: Pod, pod: Pod): number {
  return (tailOf(later.metadata.uid) - tailOf(pod.metadata.uid) + MODULUS) % MODULUS;
}

export function withGeneration(pod: Pod, generation: number): Pod {
  if (generation === 0) return pod;
  const { uid } = pod.metadata;
  const tail = ((tailOf(uid) + generation) % MODULUS).toString(16).padStart(DIGITS, "0");
  return { ...pod, metadata: { ...pod.metadata, uid: contentOf(uid) + tail } };
}

/** Returns the pod that replaces a failed one, or that runs after `count` have failed. */
export function afterFailure(pod: Pod, count = 1): Pod {
  return withGeneration(pod, count * FAILURE_STEP);
}

/** Returns how many restarts and failed pods lie between `pod` and `later`. */
export function lineageOf(later: Pod, pod: Pod): { restarts: number; failedPods: number } {
  const generation = generationOf(later, pod);
  return { restarts: generation % FAILURE_STEP, failedPods: Math.floor(generation / FAILURE_STEP) };
}

/** The count of failed pods in a UID wraps around. failedPodsNear returns the value that is closest to `expected`. */
export function failedPodsNear(later: Pod, pod: Pod, expected: number): number {
  const [{ failedPods }, period] = [lineageOf(later, pod), MODULUS / FAILURE_STEP];
  return failedPods + period * Math.max(0, Math.round((expected - failedPods) / period));
}
