import { Notifier } from "../lib/notifier";
import { formatContainerID } from "../model/container-id";
import type { ProbeState } from "../model/probe";

type ProbeName = Pick<ProbeState, "id" | "type">;

export function probeKey({ id, type }: ProbeName): string {
  return `${type} ${formatContainerID(id)}`;
}

/** `ProbeResults` holds the probes' verdicts by container ID. Probe workers write it, and pod workers read it. */
export class ProbeResults {
  /** Announces the pod's UID when a verdict changes. */
  readonly changes = new Notifier<string>();
  readonly #pods = new Map<string, Map<string, ProbeState>>();

  states(podUid: string): ProbeState[] {
    return [...(this.#pods.get(podUid)?.values() ?? [])];
  }

  /** A probe's first state repeats what the pod already knows, so it is not announced. */
  set(podUid: string, state: ProbeState): void {
    const states = this.#pods.get(podUid) ?? new Map<string, ProbeState>();
    const before = states.get(probeKey(state));
    this.#pods.set(podUid, states.set(probeKey(state), state));
    if (before && before.verdict !== state.verdict) this.changes.notify(podUid);
  }

  drop(podUid: string, probe: ProbeName): void {
    const states = this.#pods.get(podUid);
    states?.delete(probeKey(probe));
    if (states?.size === 0) this.#pods.delete(podUid);
  }
}
