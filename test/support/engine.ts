import Docker from "dockerode";
import { CriClient } from "../../core/cri/api/client";
import { systemClock } from "../../core/lib/clock";
import { TEST_IMAGE } from "../../scripts/lab/busybox";

export const BUSYBOX = TEST_IMAGE;

function requireEngine() {
  const host = process.env.DOCKER_HOST;
  if (host) return host;
  throw new Error("This test needs a Docker engine. Run it with `npm test -- FILE`, or set DOCKER_HOST.");
}

export const dockerHost = requireEngine();

/** The engine itself, for looking behind podwright's back. dockerode reads DOCKER_HOST. */
export const docker = new Docker();

await docker
  .getImage(BUSYBOX)
  .inspect()
  .catch((error) => {
    throw new Error(`Cannot find ${BUSYBOX} on ${dockerHost} (${error.message}). \`npm test -- FILE\` sets both up.`);
  });

/** `npm test` removes the containers of every node named like this, should a run be cut short. */
export function uniqueNodeName() {
  return `${process.env.PODWRIGHT_TEST_NODES ?? "test"}-${crypto.randomUUID().slice(0, 8)}`;
}

/** With PODWRIGHT_TEST_ENGINE=cri, these variables put podwright on containerd, and Docker only makes the images. */
export const criEnv = JSON.parse(process.env.PODWRIGHT_TEST_CRI ?? "{}");
export const criEndpoint = criEnv.PODWRIGHT_CONTAINER_RUNTIME_ENDPOINT;
export const containerd = criEndpoint && new CriClient(criEndpoint, systemClock);
/** Containers' IDs begin with this. */
export const runtimeName = containerd ? "containerd" : "docker";
export const ENGINE_FLAG = containerd ? "--container-runtime-endpoint" : "--docker-host";
