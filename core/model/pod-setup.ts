import type { ContainerConfig, ContainerIdentity, SandboxConfig } from "./container-config";
import type { ContainerID } from "./container-id";
import type { VolumeUsage } from "./disk-usage";
import type { ObjectLookup } from "./manifest";
import type { NodeFacts } from "./node";
import type { Container, ObjectName, Pod } from "./pod";
import type { ImageDetails, MountInUse } from "./runtime";

/** A HostEntry is one line of a hosts file. */
export interface HostEntry {
  ip: string;
  names: string[];
}

export interface PodContext {
  pod: Pod;
  node: NodeFacts;
  objects: ObjectLookup;
  /** A container that names no seccomp profile gets the engine's default one, instead of none. */
  seccompDefault?: boolean;
  /** Running containers were given this name server, and it has gone. */
  lostNameServer?: string;
  /** Containers have run since this time without the name server that they are to have now. */
  withoutNameServerSince?: number;
  /** Returns at most the first `limit` bytes of a file in one of the pod's emptyDir volumes. */
  readVolumeFile?(volume: string, path: string, limit: number): Buffer;
}

export interface RunningPodContext extends PodContext {
  sandbox: { id: ContainerID; pid?: number; pluginNetwork?: boolean };
  podIP: string;
  /** These are the Services' names that go in this pod's hosts file. */
  serviceHosts: HostEntry[];
}

/** A WaitingReason says why a pod or a container cannot start yet, as its status shows it. */
export interface WaitingReason {
  /** The reason is one CamelCase word, such as `ContainerCreating`. */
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

/**
 * OutdatedFiles means that a full disk kept a pod's files from being updated. Containers can start on the old files.
 */
export class OutdatedFiles extends SetupError {
  constructor(message: string) {
    super("ContainerCreating", message);
  }
}

/** ClaimData manages the folders of the PersistentVolumeClaims that manifests declare. */
export interface ClaimData {
  /** Returns the names of the claims that have a folder. */
  list(namespace: string): string[];
  /** Returns the mounts that reach the claim's folder, or may, in any running container, ours or not. */
  mountsOf(claim: ObjectName, hasRecord: (podUid: string) => boolean): Promise<MountInUse[]>;
  /** isSubPath tells whether a mount is a `subPath` of one of our pods. Its path does not say of which volume. */
  isSubPath(mount: MountInUse): boolean;
  /**
   * remove resolves with whether the claim had any data. The folder is moved away synchronously and in one step,
   * and deleted afterwards. It rejects for a folder that the user has mounted or linked there.
   */
  remove(claim: ObjectName): Promise<boolean>;
  /** Deletes what interrupted calls of `remove` have left. */
  finishRemovals(): Promise<void>;
}

/** An EndedRun has what `rescue` needs to know of a container's instance. */
export interface EndedRun {
  id: ContainerID;
  imageID: string;
  podIP: string;
  hiddenPaths?: string[];
}

/**
 * PodSetup makes a pod's files and volumes, and the runtime configuration that uses them. Every call may be repeated.
 */
export interface PodSetup {
  /**
   * preflight changes nothing, and returns what would keep the pod from starting, such as a missing Secret or host
   * path.
   */
  preflight(context: PodContext): Promise<WaitingReason | undefined>;
  sandboxConfig(context: PodContext, identity: ContainerIdentity): Promise<SandboxConfig>;
  /** refresh creates or updates the volumes and network files. It is cheap when nothing has changed. */
  refresh(context: RunningPodContext): Promise<void>;
  /** Call containerConfig after `refresh`. */
  containerConfig(
    context: RunningPodContext,
    container: Container,
    identity: ContainerIdentity,
    image: ImageDetails,
  ): Promise<ContainerConfig>;
  /** Call beforeStart just before each start, which may come long after the container was created. */
  beforeStart(context: RunningPodContext, container: Container, identity: ContainerIdentity): Promise<void>;
  /**
   * putFile makes a file appear whole in a pod's `emptyDir`, which its containers must mount read-only. Whatever watches
   * the file's folder sees one event.
   */
  putFile(
    pod: Pick<RunningPodContext, "pod" | "sandbox">,
    volume: string,
    path: string,
    content: string,
  ): Promise<void>;
  /** rescue copies what an ended run wrote to its `hiddenPaths` onto the pod's volumes, and returns the copies' paths. */
  rescue(context: PodContext, container: Container, run: EndedRun): Promise<string[]>;
  /** Returns what the container wrote to its termination message file, up to a size limit. */
  terminationMessage(identity: ContainerIdentity): Promise<string | undefined>;
  /** Empties that file once its message is stored, because it may have a Secret's value in the clear. */
  clearTerminationMessage(identity: ContainerIdentity): Promise<void>;
  /** volumeUsage walks every file of the volumes, which may be slow. It blocks no other call. */
  volumeUsage(context: PodContext): Promise<VolumeUsage[]>;
  /** Deletes the files of one removed container. */
  forget(identity: ContainerIdentity): Promise<void>;
  /** Deletes all of a pod's files except its claims, and unmounts its NFS shares. Call it once the pod's containers are gone. */
  remove(podUid: string): Promise<void>;
  /** Returns the UIDs of all pods that have files. */
  list(): Promise<string[]>;
  readonly claims: ClaimData;
}
