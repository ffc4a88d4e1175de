import { existsSync } from "node:fs";
import { join } from "node:path";
import { type EngineMounts, mayMount, mountsBelow } from "../../host/engine-mounts";
import { type Clock, SECOND, sleep, TimeoutError } from "../../lib/clock";
import { digest } from "../../lib/digest";
import { Failure, messageOf } from "../../lib/errors";
import { printable } from "../../lib/text";
import type { SetupError } from "../../model/pod-setup";
import type { Share } from "../../model/share";
import type { VolumeUse } from "../../podspec/mounts";
import { volumeError } from "../../podspec/setup-errors";
import type { StatePaths } from "../state-paths";
import { inOwnProcess } from "./run-step";
import type { MountStep, RunStep, ShareStep, StepResult } from "./steps";

/** A pod's worker waits this long for a mount. The mount then goes on beside it, and the pod's status says so. */
const PATIENCE_MS = 5 * SECOND;
const NO_ANSWER = "the server does not answer. The pod starts when it does";

/** A ShareHost is the machine's side of mounting, which scenarios fake. */
export interface ShareHost {
  clock: Clock;
  run: RunStep;
  mayMount(): boolean;
  /** Returns the path of mount.nfs, if it is installed. */
  findProgram(): string | undefined;
  isMounted(enginePid: number, path: string): boolean;
}

export function linuxShareHost(clock: Clock): ShareHost {
  return {
    clock,
    run: inOwnProcess(clock),
    mayMount,
    findProgram: () => Bun.which("mount.nfs", { PATH: `${process.env.PATH ?? ""}:/usr/sbin:/sbin` }) ?? undefined,
    isMounted: (pid, path) => mountsBelow(path, pid).includes(path),
  };
}

/** A PodShare is one pod's use of a share. */
export interface PodShare {
  podUid: string;
  /** This is the name of the pod's volume. */
  volume: string;
  share: Share;
  engine: Pick<EngineMounts, "pid"> | undefined;
}

interface PendingMount {
  podUid: string;
  abort: AbortController;
  /** The mount has ended with this result, and no worker has been told of it yet. */
  result?: StepResult;
}

/**
 * Shares mounts NFS shares for pods. The agent itself never touches a path on a share: it reads the mount table, and
 * leaves all else to processes that it can give up on. The mount table is the whole state, so a restart changes nothing.
 */
export class Shares {
  /** These mounts are under way, or have ended since their workers stopped waiting. The keys are mount points. */
  readonly #pending = new Map<string, PendingMount>();

  constructor(
    private readonly paths: StatePaths,
    private readonly host: ShareHost,
  ) {}

  /** Throws if this machine cannot mount a share at all, and otherwise returns the path of mount.nfs. It asks no server. */
  checkMachine(volume: string): string {
    if (!this.host.mayMount()) throw cannotMount(volume);
    const program = this.host.findProgram();
    if (program) return program;
    throw volumeError(volume, "mount.nfs is not installed. Install nfs-common (Debian, Ubuntu) or nfs-utils (others)");
  }

  /** Mounts the share unless it is mounted, and returns where it is. */
  async mount(use: PodShare): Promise<{ enginePid: number; mountPoint: string }> {
    const { podUid, volume, share, engine } = use;
    if (!engine) throw cannotMount(volume);
    const folder = this.paths.shares(podUid);
    // An edited PersistentVolume gets another mount point, so that running containers keep what they have.
    const mountPoint = join(folder, digest(JSON.stringify([share.path, share.options, share.readOnly])).slice(0, 16));
    const place = { enginePid: engine.pid, mountPoint };
    if (this.host.isMounted(engine.pid, mountPoint)) {
      this.#pending.delete(mountPoint);
      return place;
    }
    const { result } = this.#pending.get(mountPoint) ?? (await this.#begin(use, { ...place, folder }));
    if (!result) throw shareError(use, NO_ANSWER);
    this.#pending.delete(mountPoint);
    if (result.problem !== undefined) throw shareError(use, result.problem);
    if (!this.host.isMounted(engine.pid, mountPoint)) throw shareError(use, "it is no longer mounted");
    return place;
  }

  /** Begins a mount, and resolves when it has ended or the worker has waited long enough. */
  async #begin(
    { podUid, volume, share }: PodShare,
    place: Pick<MountStep, "enginePid" | "folder" | "mountPoint">,
  ): Promise<PendingMount> {
    const step: MountStep = { kind: "mount", ...place, share, program: this.checkMachine(volume) };
    const pending: PendingMount = { podUid, abort: new AbortController() };
    this.#pending.set(place.mountPoint, pending);
    const ended = new AbortController();
    void this.#run(step, pending.abort.signal).then((result) => {
      pending.result = result;
      ended.abort();
    });
    await sleep(this.host.clock, PATIENCE_MS, ended.signal);
    return pending;
  }

  #run(step: ShareStep, signal?: AbortSignal): Promise<StepResult> {
    return this.host
      .run(step, signal)
      .catch((error) => ({ problem: error instanceof TimeoutError ? NO_ANSWER : messageOf(error) }));
  }

  /**
   * Returns the path that the engine is to mount into a container, once the server has answered. Otherwise the engine
   * would hang on it. A subPath is mounted at `pinName`, in place of what the container's last run had there.
   */
  async prepare(
    use: PodShare,
    { subPath, propagation }: Pick<VolumeUse, "subPath" | "propagation">,
    pinName: string,
  ): Promise<{ hostPath: string; isFile: boolean }> {
    const place = await this.mount(use);
    const pin = join(this.paths.shares(use.podUid), "subpaths", pinName);
    const part = subPath
      ? ({ subPath, pin, propagation: propagation === "rshared" ? "share" : "receive" } as const)
      : undefined;
    const { isFile = false, problem } = await this.#run({ kind: "reach", ...place, part });
    if (problem !== undefined) throw shareError(use, problem);
    return { hostPath: part ? pin : place.mountPoint, isFile };
  }

  /** Unmounts all of a pod's shares, whether or not their servers answer. It deletes nothing on them. */
  async release(podUid: string): Promise<void> {
    for (const [mountPoint, pending] of this.#pending) {
      if (pending.podUid !== podUid) continue;
      pending.abort.abort();
      this.#pending.delete(mountPoint);
    }
    const folder = this.paths.shares(podUid);
    // After the last unmount of a server that is away, the kernel holds that process for minutes. The mounts have gone
    // by then, so a second process can finish the step.
    let problem: string | undefined;
    for (let tries = 0; tries < 2 && existsSync(folder); tries++)
      problem = await this.host.run({ kind: "release", folder }).then((result) => result.problem, messageOf);
    if (existsSync(folder)) throw new Failure("failed", `cannot unmount the NFS shares in ${folder}: ${problem}`);
  }
}

function shareError({ volume, share }: PodShare, problem: string): SetupError {
  return volumeError(volume, `NFS share ${printable(share.path)}: ${problem}`);
}

function cannotMount(volume: string): SetupError {
  const wayOut = "Run it as root on the engine's machine, or mount the share yourself and use a hostPath";
  return volumeError(volume, `podwright may not mount an NFS share for the engine. ${wayOut}`);
}
