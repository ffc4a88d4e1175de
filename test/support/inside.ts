import { PassThrough } from "node:stream";
import { allContainerStatuses, isReady } from "../../core/model/pod";
import { criContainer } from "./cri";
import { containerd, docker } from "./engine";
import type { ShownPod, TestNode } from "./node";

export function readyPod(node: TestNode, name: string, namespace = "default") {
  return node.waitForPod(name, ({ status }) => isReady(status), { namespace });
}

export function engineContainer({ status }: ShownPod, name = "main") {
  const id = allContainerStatuses(status).find((container) => container.name === name)?.containerID ?? "";
  return containerWithId(id.replace(/^\w+:\/\//, ""));
}

export function containerWithId(id: string) {
  return containerd ? criContainer(containerd, id) : docker.getContainer(id);
}

/** Runs a script in the very container that the status names, so it fails if that has been replaced. */
export async function inside(pod: ShownPod, script: string, name = "main") {
  if (containerd) return (await engineContainer(pod, name).run(["sh", "-c", script])).trimEnd();
  const exec = await engineContainer(pod, name).exec({
    Cmd: ["sh", "-c", script],
    AttachStdout: true,
    AttachStderr: true,
  });
  const stream = await exec.start({});
  const output = new PassThrough();
  docker.modem.demuxStream(stream, output, output);
  stream.on("end", () => output.end());
  return Buffer.concat(await output.toArray())
    .toString()
    .trimEnd();
}
