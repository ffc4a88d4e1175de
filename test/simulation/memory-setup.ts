import { basename, dirname } from "node:path";
import { Notifier } from "../../core/lib/notifier";
import type { ContainerIdentity, Mount } from "../../core/model/container-config";
import type { Container, Pod } from "../../core/model/pod";
import {
  type ClaimData,
  type PodContext,
  type PodSetup,
  type RunningPodContext,
  SetupError,
} from "../../core/model/pod-setup";
import type { ImageDetails } from "../../core/model/runtime";
import { missingReference } from "../../core/podspec/references";
import { resourcesOf } from "../../core/podspec/resources";
import { containerConfig, sandboxConfig } from "../support/runtime-configs";

const folderOf = ({ container, attempt }: ContainerIdentity): string => `${container}#${attempt}`;

/** Each claim has a folder of its own. */
function mountsOf({ pod }: PodContext, { volumeMounts = [] }: Container): Mount[] {
  return volumeMounts.map(({ name, mountPath, readOnly = false }) => {
    const claim = pod.spec.volumes.find((volume) => volume.name === name).persistentVolumeClaim.claimName;
    return { hostPath: `/state/claims/${pod.metadata.namespace}/${claim}`, containerPath: mountPath, readOnly };
  });
}

/** Knows only which folders would exist. */
export class MemorySetup implements PodSetup {
  /** Each pod's folder, with those of its containers' runs. */
  readonly folders = new Map<string, Set<string>>();

  /** A pod's ConfigMaps, Secrets and claims were looked up. `missing` says which was not there. */
  readonly lookups = new Notifier<{ pod: Pod; missing?: string }>();
  readonly #claimFolders = new Set<string>();

  async preflight({ pod, objects }: PodContext) {
    return missingReference(pod, objects);
  }

  async sandboxConfig(_context: PodContext, identity: ContainerIdentity) {
    return sandboxConfig(identity);
  }

  async refresh({ pod }: RunningPodContext) {
    this.#folder(pod.metadata.uid);
  }

  async containerConfig(
    context: RunningPodContext,
    container: Container,
    identity: ContainerIdentity,
    image: ImageDetails,
  ) {
    const missing = missingReference(context.pod, context.objects);
    this.lookups.notify({ pod: context.pod, missing: missing?.message });
    if (missing) throw new SetupError(missing.reason, missing.message);
    const mounts = mountsOf(context, container);
    for (const { hostPath } of mounts) this.#claimFolders.add(hostPath);
    this.#folder(identity.podUid).add(folderOf(identity));
    const resources = resourcesOf(context.pod, container, context.node);
    return containerConfig(identity, context.sandbox.id, {
      image: image.id,
      resources,
      mounts,
    });
  }

  async beforeStart(_context: RunningPodContext, _container: Container, identity: ContainerIdentity) {
    this.#folder(identity.podUid).add(folderOf(identity));
  }

  async rescue() {
    return [];
  }

  async terminationMessage() {
    return undefined;
  }

  async clearTerminationMessage() {}

  async volumeUsage() {
    return [];
  }

  async forget(identity: ContainerIdentity) {
    this.folders.get(identity.podUid)?.delete(folderOf(identity));
  }

  async remove(podUid: string) {
    this.folders.delete(podUid);
  }

  async list() {
    return [...this.folders.keys()];
  }

  readonly claims: ClaimData = {
    list: (namespace) =>
      [...this.#claimFolders].flatMap((path) => (dirname(path) === `/state/claims/${namespace}` ? basename(path) : [])),
    mountsOf: async () => [],
    isSubPath: () => false,
    remove: async () => false,
    finishRemovals: async () => {},
  };

  #folder(podUid: string): Set<string> {
    const folder = this.folders.get(podUid) ?? new Set();
    this.folders.set(podUid, folder);
    return folder;
  }
}
