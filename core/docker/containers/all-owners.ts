import type { ContainerInfo } from "dockerode";
import { SANDBOX_NAME } from "../../model/container-config";
import { type ForeignPod, foreignPod, type MountInUse } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { identityOf, OWNER_LABEL } from "./labels";

// These calls see containers of other owners, and only read.

/** A sync asks this as it starts, so it must not load dockerode. */
export async function listForeignPods(engine: EngineClient, ownOwner: string): Promise<ForeignPod[]> {
  const query = { filters: { label: [OWNER_LABEL] } };
  const call = { what: "listing other nodes' pods", method: "GET", path: "/containers/json", query } as const;
  return (await engine.json<ContainerInfo[]>(call)).flatMap(({ Names, Labels }) => {
    const owner = Labels[OWNER_LABEL] ?? ownOwner;
    const identity = identityOf(owner, Names ?? [], Labels);
    return owner !== ownOwner && identity?.container === SANDBOX_NAME ? [foreignPod(owner, identity)] : [];
  });
}

export async function listMountsInUse(engine: EngineClient, owner: string): Promise<MountInUse[]> {
  const running = await engine.withDockerode({ what: "listing containers" }, (docker, abortSignal) =>
    docker.listContainers({ abortSignal }),
  );
  return running.flatMap(({ Id, Names, Labels, Mounts }) => {
    const user = { container: Names?.[0]?.slice(1) ?? Id, identity: identityOf(owner, Names ?? [], Labels) };
    return (Mounts ?? [])
      .filter(({ Type }) => Type === "bind")
      .map(({ Source, RW }) => ({ ...user, hostPath: Source, readOnly: !RW }));
  });
}
