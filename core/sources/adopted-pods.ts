import { statSync } from "node:fs";
import { fullName } from "../model/pod";
import type { DesiredPod } from "../model/record";
import type { Store } from "../model/store";

/**
 * `AdoptedPods` matches manifests' pods with the static pods that a kubelet has left running. The kubelet derives another
 * UID from the same manifest. So a pod goes by the kubelet's UID until its manifest is edited.
 */
export class AdoptedPods {
  constructor(
    private readonly store: Pick<Store, "setting" | "putSetting">,
    /** Only an agent stores what it has matched. */
    private readonly stores: boolean,
    private adopted = store.setting("adoptedPods") ?? {},
  ) {}

  /** Takes a pod under the name that it runs as. */
  apply(desired: DesiredPod): DesiredPod {
    const { pod, source } = desired;
    const name = fullName(pod.metadata);
    const found = Object.hasOwn(this.adopted, name) ? this.adopted[name] : undefined;
    if (!found) return desired;
    const { uid, since, reported, manifestUid = this.#match(name, desired, since) } = found;
    if (manifestUid !== pod.metadata.uid || !["file", "http"].includes(source.kind)) return desired;
    return { ...desired, reported, pod: { ...pod, metadata: { ...pod.metadata, uid } } };
  }

  /** A file that has changed since the pod was made may have an edit that the kubelet has not seen. */
  #match(name: string, { pod, source }: DesiredPod, since: number): string {
    const changedAt = source.kind === "file" ? statSync(source.origin, { throwIfNoEntry: false })?.mtimeMs : undefined;
    const manifestUid = (changedAt ?? 0) <= since ? pod.metadata.uid : "";
    const found = this.adopted[name];
    if (found) this.adopted = { ...this.adopted, [name]: { ...found, manifestUid } };
    if (this.stores) this.store.putSetting("adoptedPods", this.adopted);
    return manifestUid;
  }
}
