import type { ContainerConfig, ContainerIdentity, SandboxConfig } from "./container-config";
import type { ContainerID } from "./container-id";
import type { VolumeUsage } from "./disk-usage";
import type { ObjectLookup } from "./manifest";
import type { NodeFacts } from "./node";
import type { Container, ObjectName, Pod } from "./pod";
import type { ImageDetails, MountInUse } from "./runtime";

/** A line of a hosts file. */
export interface HostEntry {
  ip: string;
  names: string[];
}

export interface PodContext {
  pod: Pod;
  node: NodeFacts;
  objects: ObjectLookup;
}

export interface RunningPodContext extends PodContext {
  sandbox: { id: ContainerID; pid?: number; pluginNetwork?: boolean };
  podIP: string;
  /** The names that Services give this pod to resolve. */
  serviceHosts: HostEntry[];
}

/** Why a pod or a container cannot go on yet, as its status shows it. */
export interface WaitingReason {
  /** CamelCase. */
  reason: string;
  message: string;
}

export class SetupError extends Error implements WaitingReason {
  constructor(
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

/** A full disk kept files from being brought up to date. Containers can start on those that are there. */
export class OutdatedFiles extends SetupError {
  constructor(message: string) {
    super("ContainerCreating", message);
  }
}

/** The data of the claims that manifests declare. */
export interface ClaimData {
  /** The names of those that have a folder. */
  list(namespace: string): string[];
  /** Those of anyone's running containers that reach the claim, or may. */
  mountsOf(claim: ObjectName, hasRecord: (podUid: string) => boolean): Promise<MountInUse[]>;
  /** isSubPath tells whether a mount is a `subPath` of one of our pods. Its path does not say of which volume. */
  isSubPath(mount: MountInUse): boolean;
  /**
   * Resolves with whether it had any data. That leaves its place whole before the call returns, and is deleted
   * afterwards. It rejects for a folder that the user has mounted or linked there.
   */
  remove(claim: ObjectName): Promise<boolean>;
  /** Deletes what removals that were cut short have left. */
  finishRemovals(): Promise<void>;
}

/** A pod's files and volumes, and the runtime configuration that uses them. Every call may be repeated. */
export interface PodSetup {
  /** What would keep this pod from starting, found without changing anything: a missing Secret or host path. */
  preflight(context: PodContext): Promise<WaitingReason | undefined>;
  sandboxConfig(context: PodContext, identity: ContainerIdentity): Promise<SandboxConfig>;
  /** Makes the volumes and network files, or brings them up to date. Cheap when nothing changed. */
  refresh(context: RunningPodContext): Promise<void>;
  /** Call it after `refresh`. */
  containerConfig(
    context: RunningPodContext,
    container: Container,
    identity: ContainerIdentity,
    image: ImageDetails,
  ): Promise<ContainerConfig>;
  /** Call it just before each start, which may come long after the container was created. */
  beforeStart(context: RunningPodContext, container: Container, identity: ContainerIdentity): Promise<void>;
  /** What the container wrote to its termination message file, bounded. */
  terminationMessage(identity: ContainerIdentity): Promise<string | undefined>;
  /** It takes as long as the volumes have files, and holds up nothing else. */
  volumeUsage(context: PodContext): Promise<VolumeUsage[]>;
  /** Drops the files of one removed container. */
  forget(identity: ContainerIdentity): Promise<void>;
  /** Drops all that a pod had, apart from its claims. Its containers are gone by now. */
  remove(podUid: string): Promise<void>;
  /** The UIDs of all pods that have files. */
  list(): Promise<string[]>;
  readonly claims: ClaimData;
}
