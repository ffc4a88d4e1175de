import { OWN_REPOSITORY } from "../../engine/sandbox/image";
import type { EngineClient } from "../api/client";
import { removeImage } from "../images/removal";

/**
 * Removes the sandbox images of all podwright versions, and returns whether none is left. One that a container uses
 * stays.
 */
export async function removeSandboxImages(engine: EngineClient): Promise<boolean> {
  const images = await engine.withDockerode({ what: "listing images" }, (docker, abortSignal) =>
    docker.listImages({ filters: { reference: [OWN_REPOSITORY] }, abortSignal }),
  );
  let allGone = true;
  for (const { Id, RepoTags } of images) {
    const ours = (RepoTags ?? []).filter((tag) => tag.startsWith(`${OWN_REPOSITORY}:`));
    if (!(await removeImage(engine, Id, ours))) allGone = false;
  }
  return allGone;
}
