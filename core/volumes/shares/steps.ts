import type { Share } from "../../model/share";

/** A step's paths are as the engine has them, and `enginePid` is a process in the engine's mount namespace. */
export interface MountStep {
  kind: "mount";
  enginePid: number;
  /** This is the pod's folder of shares, which holds the mount point. */
  folder: string;
  mountPoint: string;
  share: Share;
  /** This is the path of mount.nfs. */
  program: string;
}

/** A ReachStep checks that a mounted share answers. With `part`, it also mounts a subPath of the share at `pin`. */
export interface ReachStep {
  kind: "reach";
  enginePid: number;
  mountPoint: string;
  part?: { subPath: string; pin: string; propagation: "receive" | "share" };
}

export interface ReleaseStep {
  kind: "release";
  folder: string;
}

/** A ShareStep is work that may wait for an NFS server, and so is done by a process of its own. */
export type ShareStep = MountStep | ReachStep | ReleaseStep;

export interface StepResult {
  /** The step has failed for this cause. It never quotes a subPath, which may have a Secret's value in it. */
  problem?: string;
  /** The part that was mounted is a file, and not a folder. */
  isFile?: boolean;
}

/** A RunStep rejects with a TimeoutError when the step's time is up, whether or not its process has ended. */
export type RunStep = (step: ShareStep, signal?: AbortSignal) => Promise<StepResult>;

/** A mount gets as long as on the kubelet, since a first one may start rpc.statd or wait for name look-ups. */
export const STEP_SECONDS: Record<ShareStep["kind"], number> = { mount: 120, reach: 15, release: 15 };

export const SHARE_COMMAND = "__share";
