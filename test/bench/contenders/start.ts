import type { Lab } from "../lab";
import type { ContenderName } from "../options";
import type { Contender } from "./contender";
import { startBareCri } from "./cri";
import { startDockerApi } from "./docker";
import { startKubelet } from "./kubelet";
import { startPodman } from "./podman";
import { startPodwright, startPodwrightOnCri } from "./podwright";

export function startContender(lab: Lab, name: ContenderName): Promise<Contender> {
  switch (name) {
    case "podwright-cni":
    case "podwright-bridge":
    case "podwright-joined":
    case "released":
      return startPodwright(lab, name);
    case "podwright-cri":
    case "podwright-cri-joined":
      return startPodwrightOnCri(lab, name);
    case "cri":
      return startBareCri(lab);
    case "kubelet":
    case "kubelet-joined":
      return startKubelet(lab, name);
    case "podman":
      return startPodman(lab);
    case "docker":
      return startDockerApi(lab);
  }
}

/** Contenders that run side by side. One that did not start keeps its error, for each of its measurements to show. */
export type Field = Map<ContenderName, Promise<Contender>>;

export async function startField(lab: Lab, names: ContenderName[]): Promise<Field> {
  const field: Field = new Map();
  for (const name of names) {
    const started = startContender(lab, name);
    field.set(name, started);
    await started.catch(() => {});
  }
  return field;
}

/** Each round begins with another contender, so that none always follows the same one's clean-up. */
export function inTurn<T>(entries: T[], round: number): T[] {
  const first = round % entries.length;
  return [...entries.slice(first), ...entries.slice(0, first)];
}
