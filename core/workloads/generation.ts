import type { Pod } from "../model/pod";

// A pod's UID is a digest of its content, but a pod that is restarted or evicted needs a new UID for the same content.
// So a counter, the generation, is added to the UID's last six hex digits: ...000a00 is ...000a01 after a restart, and
// ...001a01 after an eviction too. Content and generation can then be read from a container's labels, with no database.

const DIGITS = 6;
const MODULUS = 16 ** DIGITS;

/** An eviction adds this many generations and a restart one, so that a Job can count both. */
const EVICTION_STEP = 16 ** 3;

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

/** Returns the pod that replaces an evicted one. */
export function afterEviction(pod: Pod): Pod {
  return withGeneration(pod, EVICTION_STEP);
}

/** Returns how many restarts and evictions lie between `pod` and `later`. */
export function lineageOf(later: Pod, pod: Pod): { restarts: number; evictions: number } {
  const generation = generationOf(later, pod);
  return { restarts: generation % EVICTION_STEP, evictions: Math.floor(generation / EVICTION_STEP) };
}
