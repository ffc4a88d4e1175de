import { USUAL_KUBELET_ROOT } from "../host/kubelet-folder";
import { Failure, flagError } from "../lib/errors";
import type { Logger } from "../lib/logger";
import type { CriSettings } from "../model/engine";
import type { Store } from "../model/store";
import { dockerOf, type Engine, type EngineFlags, engineOf, openRuntime, whyDocker } from "./runtime";

export interface ChoiceOptions extends EngineFlags {
  agentRunning: boolean;
  joined: boolean;
  stateDir: string;
  podLogsDir?: string;
  logger: Logger;
}

/** chooseEngine settles the engine of a node that is about to change pods. `rememberEngine` stores it once it has answered. */
export async function chooseEngine(options: ChoiceOptions, store: Store, owner: string): Promise<Engine> {
  const { stateDir, logger, cri: flags = {} } = options;
  const stored = store.setting("cri");
  const { cri } = engineOf(options, store);
  const docker = dockerOf(options, store);
  // A node that has lost its database knows of its pods only from Docker.
  const hasDockerPods = async (): Promise<boolean> =>
    (
      await openRuntime(docker, { owner, stateDir })
        .list()
        .catch(() => [])
    ).length > 0;
  if (cri && (stored || !(await hasDockerPods()))) return { cri: criSettings(cri, options, store) };
  const why = whyDocker(options, store) ?? "the node has pods there";
  if (flags.kubeletRoot) throw flagError("--root-dir", `is for containerd, and this node is on Docker: ${why}`);
  if (flags.endpoint) logger.warn(`Pods run on Docker, and not at ${flags.endpoint}: ${why}`);
  return docker;
}

/** An agent's flags replace the stored settings, but pods' files and cgroups stay where they are while there are pods. */
function criSettings(cri: CriSettings, options: ChoiceOptions, store: Store): CriSettings {
  const { agentRunning, joined, podLogsDir, cni, cri: flags = {} } = options;
  if (cni)
    throw flagError("--cni-conf-dir", "is for Docker. containerd calls the plugins itself, as its configuration says");
  if (process.geteuid?.() !== 0) throw new Failure("no-engine", "containerd needs podwright to run as root. Use sudo");
  const hasPods = store.setting("cri") !== undefined && store.records().length > 0;
  for (const [flag, field] of [
    ["--root-dir", "kubeletRoot"],
    ["--cgroup-root", "cgroupRoot"],
  ] as const)
    if (hasPods && flags[field] !== undefined && flags[field] !== cri[field])
      throw flagError(
        flag,
        `cannot change while the node has pods. ${cri[field] ? `It was ${cri[field]}` : "Leave it out"}`,
      );
  if (hasPods) return agentRunning ? { ...cri, podLogsDir } : cri;
  if (!agentRunning) return { ...cri, cgroupRoot: flags.cgroupRoot ?? cri.cgroupRoot };
  const kubeletRoot = flags.kubeletRoot ?? (joined ? USUAL_KUBELET_ROOT : undefined);
  return { endpoint: cri.endpoint, cgroupRoot: flags.cgroupRoot, kubeletRoot, podLogsDir };
}

export function rememberEngine(engine: Engine, store: Store): void {
  if (engine.cri) store.putSetting("cri", engine.cri);
  else if (!engine.docker.host) store.putSetting("dockerContext", engine.docker.context);
}
