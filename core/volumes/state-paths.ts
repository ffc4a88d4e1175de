import { readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { realPath } from "../host/real-path";
import { ifPresent } from "../lib/errors";
import type { ContainerIdentity } from "../model/container-config";
import type { ObjectName, Pod } from "../model/pod";
import { sandboxError } from "../podspec/setup-errors";

/** isShareMount tells whether a path is where podwright mounts NFS shares. The agent must not look at such a path. */
export function isShareMount(path: string): boolean {
  return /\/pods\/[0-9a-f-]{36}\.shares(\/|$)/.test(path);
}

/** podUidOfFolder returns whose folder an entry of `pods` is. */
export function podUidOfFolder(name: string): string {
  return name.replace(/\.shares$/, "");
}

/** A kubelet sorts a pod's volumes into folders by the plugin for each of these sources. */
const KUBELET_PLUGINS = {
  configMap: "configmap",
  secret: "secret",
  downwardAPI: "downward-api",
  projected: "projected",
};

/**
 * Where pods' files are. They are in the state folder, or in the root folder of the kubelet that the node stands in for, and
 * then laid out as that expects. The paths hold no symbolic links, so they mean the same to the engine.
 */
export class StatePaths {
  readonly #root: string;
  readonly #kubeletRoot: string | undefined;

  constructor(stateDir: string, kubeletRoot?: string) {
    this.#root = realPath(resolve(stateDir));
    this.#kubeletRoot = kubeletRoot && realPath(kubeletRoot);
  }

  get pods(): string {
    return join(this.#kubeletRoot ?? this.#root, "pods");
  }

  /** Each entry of these folders is named after a pod. */
  get podFolders(): string[] {
    return [...new Set([this.pods, join(this.#root, "pods")])];
  }

  get seccompProfiles(): string {
    return join(this.#kubeletRoot ?? this.#root, "seccomp");
  }

  pod(uid: string): string {
    return join(this.pods, plainName(uid));
  }

  /** A pod's NFS shares are mounted in here. It lies beside the pod's folder, so that deleting that never reaches one. */
  shares(uid: string): string {
    return join(this.#root, "pods", `${plainName(uid)}.shares`);
  }

  volumes(uid: string): string {
    return join(this.pod(uid), "volumes");
  }

  volume({ metadata, spec }: Pod, name: string): string {
    if (!this.#kubeletRoot) return join(this.volumes(metadata.uid), plainName(name));
    const volume = spec.volumes?.find((one) => one.name === name) ?? {};
    const [, plugin = "empty-dir"] = Object.entries(KUBELET_PLUGINS).find(([source]) => source in volume) ?? [];
    return join(this.volumes(metadata.uid), `kubernetes.io~${plugin}`, plainName(name));
  }

  /** Holds the ID of the sandbox for which a volume, or the resolver's copy, was last made ready. */
  volumeMark(uid: string, name: string): string {
    return join(this.pod(uid), "ready", plainName(name));
  }

  /** claimMark holds the PersistentVolume's path that was last made ready for a claim. No volume's name has a dot. */
  claimMark(uid: string, name: string): string {
    return `${this.volumeMark(uid, name)}.path`;
  }

  hosts(uid: string): string {
    return join(this.pod(uid), this.#kubeletRoot ? "etc-hosts" : "hosts");
  }

  userNamespace(uid: string): string {
    return join(this.pod(uid), "userns");
  }

  resolver(uid: string): string {
    return join(this.pod(uid), "resolv.conf");
  }

  /** A copy of what the engine gave the sandbox. */
  engineResolver(uid: string): string {
    return join(this.pod(uid), "resolv.conf.engine");
  }

  containers(uid: string): string {
    return join(this.pod(uid), "containers");
  }

  container({ podUid, container, attempt, sandboxAttempt }: ContainerIdentity): string {
    return join(this.containers(podUid), `${plainName(container)}.${sandboxAttempt}.${attempt}`);
  }

  terminationLog(identity: ContainerIdentity): string {
    return join(this.container(identity), "termination-log");
  }

  /** A kubelet keeps the termination log of each of a container's runs in here, under a random name. */
  kubeletTerminationLogs({ podUid, container }: ContainerIdentity): string | undefined {
    return this.#kubeletRoot && join(this.containers(podUid), plainName(container));
  }

  /** A container's `subPath`s of a volume are pinned in here. A kubelet unmounts them only there before it deletes a pod's files. */
  subPaths(identity: ContainerIdentity, volume: string): string {
    if (!this.#kubeletRoot) return join(this.container(identity), "subpaths");
    return join(this.#kubeletPins(identity.podUid), plainName(volume), basename(this.container(identity)));
  }

  /** Lists the folders that may have pins of the container whose folder this is. */
  allSubPaths(containerFolder: string): string[] {
    if (!this.#kubeletRoot) return [join(containerFolder, "subpaths")];
    const pins = this.#kubeletPins(basename(dirname(dirname(containerFolder))));
    return (ifPresent(() => readdirSync(pins)) ?? []).map((volume) => join(pins, volume, basename(containerFolder)));
  }

  #kubeletPins(uid: string): string {
    return join(this.pod(uid), "volume-subpaths");
  }

  get claims(): string {
    return join(this.#root, "claims");
  }

  claimsOf(namespace: string): string {
    return join(this.claims, plainName(namespace));
  }

  claim({ namespace, name }: ObjectName): string {
    return join(this.claimsOf(namespace), plainName(name));
  }
}

function plainName(name: string): string {
  if (name === "" || name === "." || name === ".." || /[/\0]/.test(name))
    throw sandboxError(`"${name}" is not a valid name`);
  return name;
}
