import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { criEndpoint, docker, dockerHost } from "../support/engine";
import { podwright, testNode } from "../support/node";
import { manifestText, pod } from "../support/pods";
import { TestProcess } from "../support/process";

const NO_FLAG = { PODWRIGHT_CONTAINER_RUNTIME_ENDPOINT: undefined };
const sync = ["sync", "-"];

test.concurrent("with no Docker, containerd's usual socket is found, and the node then keeps to it", async () => {
  await using node = testNode();
  // The machine's Docker is hidden, and the tests' containerd is put in the usual place.
  const script = `
    mount -t tmpfs tmpfs /run && mkdir /run/containerd && ln -s "$0" /run/containerd/containerd.sock
    for folder in /usr/sbin /usr/bin; do [ ! -e $folder/dockerd ] || mount --bind /dev/null $folder/dockerd; done
    exec "$@"`;
  const command = ["unshare", "--mount", "sh", "-ec", script, criEndpoint.replace("unix://", ""), ...podwright];
  const env = { ...NO_FLAG, DOCKER_HOST: undefined };
  const stdin = manifestText(pod("found", { hostNetwork: true }));
  expect(await node.cli(sync, { command, env, stdin })).toMatchObject({ code: 0 });
  const shown = await node.cli(["status", "found", "-o", "json"], {
    command,
    env: { ...env, DOCKER_HOST: dockerHost },
  });
  expect(JSON.parse(shown.stdout).status.containerStatuses[0].containerID).toStartWith("containerd://");
});

test.concurrent("a node that has pods on Docker stays there, and says so", async () => {
  await using node = testNode();
  const stdin = manifestText(pod("stays", { hostNetwork: true }));
  const env = { ...NO_FLAG, PODWRIGHT_CGROUP_ROOT: undefined, DOCKER_HOST: dockerHost };
  expect(await node.cli(sync, { env, stdin })).toMatchObject({ code: 0 });
  const idOf = async () =>
    JSON.parse((await node.cli(["status", "stays", "-o", "json"], { env })).stdout).status.containerStatuses[0]
      .containerID;
  const id = await idOf();
  try {
    const agent = await node.startAgent([], { env: { DOCKER_HOST: dockerHost, PODWRIGHT_CGROUP_ROOT: undefined } });
    expect(agent.log()).toContain(`Pods run on Docker, and not at ${criEndpoint}`);
    expect([await idOf(), await node.containers()]).toEqual([id, []]);
    expect((await docker.getContainer(id.replace("docker://", "")).inspect()).State.Running).toBe(true);
  } finally {
    await node.cli(["sync", "--delete", "pod/stays"], { env });
  }
});

test.concurrent("Debian 12's containerd 1.6 is refused, with the way out", async () => {
  await using node = testNode();
  const [socket, config] = [join(node.dir, "old.sock"), join(node.dir, "old.toml")];
  writeFileSync(
    config,
    `version = 2
root = "${node.dir}/old"
state = "${node.dir}/old-run"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "${socket}"
plugins."io.containerd.grpc.v1.cri".cni.conf_dir = "${node.dir}/cni"`,
  );
  const old = new TestProcess(["/usr/bin/containerd", "--config", config]);
  try {
    await old.waitFor(/successfully booted/);
    const env = { PODWRIGHT_CONTAINER_RUNTIME_ENDPOINT: `unix://${socket}` };
    const { code, stderr } = await node.cli(sync, { env, stdin: manifestText(pod("never")) });
    expect([code, stderr]).toEqual([3, expect.stringMatching(/is containerd 1\.\d.*needs containerd 2\.0 or later/)]);
  } finally {
    await old.stop("SIGKILL");
  }
});
