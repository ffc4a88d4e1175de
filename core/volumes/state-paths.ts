import { join, resolve } from "node:path";
import { realPath } from "../host/real-path";
import type { ContainerIdentity } from "../model/container-config";
import type { ObjectName } from "../model/pod";
import { sandboxError } from "../podspec/setup-errors";

/** isShareMount tells whether a path is where podwright mounts NFS shares. The agent must not look at such a path. */
export function isShareMount(path: string): boolean {
  return /\/pods\/[0-9a-f-]{36}\.shares(\/|$)/.test(path);
}

/** podUidOfFolder returns whose folder an entry of `pods` is. */
export function podUidOfFolder(name: string): string {
  return name.replace(/\.shares$/, "");
}

/** Where pods' files are in the state folder. The paths hold no symbolic links, so they mean the same to the engine. */
export class StatePaths {
  readonly #root: string;

  constructor(stateDir: string) {
    this.#root = realPath(resolve(stateDir));
  }

  get pods(): string {
    return join(this.#root, "pods");
  }

  get seccompProfiles(): string {
    return join(this.#root, "seccomp");
  }

  pod(uid: string): string {
    return join(this.pods, plainName(uid));
  }

  /** A pod's NFS shares are mounted in here. It lies beside the pod's folder, so that deleting that never reaches one. */
  shares(uid: string): string {
    return `${this.pod(uid)}.shares`;
  }

  volumes(uid: string): string {
    return join(this.pod(uid), "volumes");
  }

  volume(uid: string, name: string): string {
    return join(this.volumes(uid), plainName(name));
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
    return join(this.pod(uid), "hosts");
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

  subPaths(identity: ContainerIdentity): string {
    return join(this.container(identity), "subpaths");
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
