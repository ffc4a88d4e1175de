import type { MountInUse } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { identityOf } from "./labels";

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
