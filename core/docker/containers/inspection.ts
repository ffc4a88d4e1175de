import type { ContainerInspectInfo } from "dockerode";
import { type ContainerIdentity, SANDBOX_NAME } from "../../model/container-config";
import type { ContainerID } from "../../model/container-id";
import type { ContainerDetails, RunState } from "../../model/runtime";

export const RUNTIME_NAME = "docker";

const START_FAILED = 128;

export type Inspection = ContainerInspectInfo & { Config: { StopSignal?: string | number } };

export function dockerID(id: string): ContainerID {
  return { runtime: RUNTIME_NAME, id };
}

/** "initialized" and "stopping" are podman's. */
export function runStateOf(status: string): RunState {
  if (["created", "initialized"].includes(status)) return "created";
  if (["running", "stopping", "paused", "restarting"].includes(status)) return "running";
  return "exited";
}

export function detailsOf(inspection: Inspection, identity: ContainerIdentity): ContainerDetails {
  const { Id, Image, Created, State, NetworkSettings } = inspection;
  const startedAt = timeOf(State.StartedAt);
  const finishedAt = timeOf(State.FinishedAt);
  const state = runStateOf(State.Status);
  const known = { id: dockerID(Id), identity, imageID: Image, createdAt: timeOf(Created) ?? 0 };
  if (state === "running") {
    const addresses = addressesOf(identity, NetworkSettings?.Networks);
    return { ...known, state, startedAt, pid: State.Pid, ip: addresses?.[0], addresses, ...hiddenPathsOf(inspection) };
  }
  // Newer engines give up preparing a start when its caller goes away. That says nothing of the container.
  if (state === "created" && /context canceled/.test(State.Error)) return { ...known, state };
  // The engine leaves a container that failed to start as "created".
  if ((state === "created" || startedAt === undefined) && (State.ExitCode !== 0 || State.Error)) {
    const startError = withWayOut(State.Error) || "the engine could not start it";
    const code = State.ExitCode > 0 ? State.ExitCode : START_FAILED;
    return { ...known, state: "exited", exit: { code, finishedAt, oomKilled: false, startError } };
  }
  // A container that is being removed and never ran has exit code 0, which must not pass for a success.
  if (state === "created" || startedAt === undefined) return { ...known, state: "created" };
  return { ...known, state, startedAt, exit: { code: State.ExitCode, finishedAt, oomKilled: State.OOMKilled } };
}

/** The engine finds NVIDIA's toolkit only when it starts, and its error names neither. */
function withWayOut(error: string): string {
  if (!/could not select device driver "nvidia"/.test(error)) return error;
  return `${error}. Install the NVIDIA Container Toolkit, and restart Docker`;
}

function hiddenPathsOf({ Mounts }: Inspection): Pick<ContainerDetails, "hiddenPaths"> {
  const mounts = Mounts ?? [];
  const writable = mounts.filter(({ Type, RW }) => Type === "bind" && RW);
  const hiddenPaths = mounts
    .filter(({ Type }) => Type === "volume")
    .map(({ Destination }) => Destination)
    .filter((path) => writable.some(({ Destination }) => path.startsWith(`${Destination}/`)))
    .sort();
  return hiddenPaths.length > 0 ? { hiddenPaths } : {};
}

/** Returns a running sandbox's addresses, with the bridge's first. Other containers have none of their own. */
export function addressesOf(
  { container }: ContainerIdentity,
  networks?: Record<string, { IPAddress: string }>,
): string[] | undefined {
  if (container !== SANDBOX_NAME) return undefined;
  const { bridge, ...others } = networks ?? {};
  return [bridge, ...Object.values(others)].flatMap((network) => network?.IPAddress || []);
}

/** The engine writes "never" as the year 1. */
export function timeOf(text: string | undefined): number | undefined {
  const time = Date.parse(text ?? "");
  return time > 0 ? time : undefined;
}
