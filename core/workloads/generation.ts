import type { Pod } from "../model/pod";

// A pod's UID is a digest of its content, and a restart of equal content needs another. The generation is added to
// the UID's last digits, so that both can still be read from a container's labels when all else is lost.

const DIGITS = 6;
const MODULUS = 16 ** DIGITS;

/** An eviction adds this many generations and a restart one, so that a Job can count both. */
const EVICTION_STEP = 16 ** 3;

const tailOf = (uid: string): number => Number.parseInt(uid.slice(-DIGITS), 16);

/** The same for every generation of one pod. */
export function contentOf(uid: string): string {
  return uid.slice(0, -DIGITS);
}

export function sameContent(a: Pod, b: Pod): boolean {
  return contentOf(a.metadata.uid) === contentOf(b.metadata.uid);
}

/** How many generations `later` is past `pod`. */
export function generationOf(later: Pod, pod: Pod): number {
  return (tailOf(later.metadata.uid) - tailOf(pod.metadata.uid) + MODULUS) % MODULUS;
}

export function withGeneration(pod: Pod, generation: number): Pod {
  if (generation === 0) return pod;
  const { uid } = pod.metadata;
  const tail = ((tailOf(uid) + generation) % MODULUS).toString(16).padStart(DIGITS, "0");
  return { ...pod, metadata: { ...pod.metadata, uid: contentOf(uid) + tail } };
}

/** What takes an evicted pod's place. */
export function afterEviction(pod: Pod): Pod {
  return withGeneration(pod, EVICTION_STEP);
}

/** The generations that `later` is past `pod`, by their cause. */
export function lineageOf(later: Pod, pod: Pod): { restarts: number; evictions: number } {
  const generation = generationOf(later, pod);
  return { restarts: generation % EVICTION_STEP, evictions: Math.floor(generation / EVICTION_STEP) };
}
