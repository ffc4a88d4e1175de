import type { ContainerStatus, PodSpec, PodStatus } from "../../core/model/pod";
import type { PodView, Snapshot } from "../../core/model/view";

interface Shape {
  metadata?: Partial<PodView["pod"]["metadata"]>;
  spec?: Partial<PodSpec>;
  status?: PodStatus;
}

/** A running pod with one container, `main`, unless the shape says otherwise. */
export function viewOf(name: string, { metadata, spec, status }: Shape = {}): PodView {
  return {
    pod: {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name, namespace: "default", uid: `uid-${name}`, ...metadata },
      spec: { containers: [{ name: "main", image: "app:1" }], ...spec },
      status: { phase: "Running", ...status },
    },
    source: { kind: "file", origin: `${name}.yaml` },
    stopped: false,
    probes: [],
    retryAt: {},
    pulls: {},
  };
}

export function snapshotOf(...pods: PodView[]): Snapshot {
  return { agentRunning: true, pods, services: [], problems: [], workloads: [] };
}

interface Runs {
  running?: string;
  ended?: string;
  waiting?: string;
  last?: string;
}

/** The status of `main`, from the IDs of its runs and its reason for waiting. */
export function mainStatus({ running, ended, waiting, last }: Runs): PodStatus {
  const terminated = (id: string) => ({ terminated: { exitCode: 1, containerID: `fake://${id}` } });
  const current = running ?? ended ?? last;
  const status: ContainerStatus = {
    name: "main",
    image: "app:1",
    imageID: "",
    ready: false,
    restartCount: 0,
    containerID: current && `fake://${current}`,
    state: running
      ? { running: { startedAt: "2030-01-01T00:00:00Z" } }
      : ended
        ? terminated(ended)
        : { waiting: { reason: waiting } },
    lastState: last ? terminated(last) : {},
  };
  return { containerStatuses: [status] };
}
