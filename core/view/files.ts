import { Failure } from "../lib/errors";
import { lazyFiles } from "../model/container-files";
import { parseContainerID } from "../model/container-id";
import { containerNamed, containerStatusNamed } from "../model/pod";
import type { FileAccess } from "../model/runtime";
import type { NodeView, PodLocator } from "../model/view";

/** The files of a container's present run, or of its last one when it has ended. */
export function filesOfContainers(runtime: FileAccess, locate: PodLocator): NodeView["files"] {
  return (target) =>
    lazyFiles(async () => {
      const { name, container } = target;
      const { pod } = await locate(target);
      containerNamed(pod, container);
      const id = parseContainerID(containerStatusNamed(pod, container)?.containerID ?? "");
      if (id) return runtime.files(id);
      const wayOut = `See why with: podwright status ${name}`;
      throw new Failure(
        "failed",
        `container ${container} of pod ${name} has not started, so it has no files. ${wayOut}`,
      );
    });
}
