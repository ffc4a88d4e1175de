import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { dockerOf } from "../../../core/agent/runtime";
import { imageRootOf } from "../../../core/docker/api/image-root";
import { type CreateSettings, containerOptions } from "../../../core/docker/containers/create-options";
import { writeContext } from "../../support/docker-context";
import { containerConfig, identityOf } from "../../support/runtime-configs";
import { openStore } from "../../support/store";

const folder = mkdtempSync(join(tmpdir(), "set-ups-"));
afterAll(() => rmSync(folder, { recursive: true }));

test("the containerd image store is in the folder of the containerd that serves it", () => {
  const config = join(folder, "config.toml");
  const rootWith = (Address: string, driver = "io.containerd.snapshotter.v1") =>
    imageRootOf({ DockerRootDir: "/docker", DriverStatus: [["driver-type", driver]], Containerd: { Address } }, config);
  const system = join(folder, "containerd.sock");
  expect(rootWith(system)).toBe("/var/lib/containerd");
  writeFileSync(config, 'version = 2\nroot = "/big"\n[plugins."io.containerd.x"]\n  root = "/other"\n');
  expect(rootWith(system)).toBe("/big");
  expect(rootWith(system, "extfs")).toBe("/docker");
  expect(rootWith("/var/run/docker/containerd/containerd.sock")).toBe("/docker");
});

test("a node from before contexts were followed stays on the usual sockets", () => {
  const env = { DOCKER_CONFIG: folder };
  writeContext(folder, "remote", "tcp://localhost");
  const store = openStore(folder);
  expect(dockerOf({}, store, env).docker.context).toBe("remote");
  store.putSetting("identity", { nodeName: "n", owner: "n.1" });
  expect(dockerOf({}, store, env).docker.context).toBe("default");
  expect(dockerOf({}, store, { ...env, DOCKER_CONTEXT: "other" }).docker.context).toBe("other");
  store.close();
});

test("under SELinux podwright's own files are relabelled, and the host's are not", () => {
  const mounts = [
    { hostPath: "/state/config", containerPath: "/config", readOnly: true, relabel: true },
    { hostPath: "/state/odd", containerPath: "/a:b", readOnly: false, relabel: true },
    { hostPath: "/home", containerPath: "/home", readOnly: false },
  ];
  const config = containerConfig(
    identityOf({ podName: "web" }),
    { runtime: "docker", id: "s" },
    { image: "a", mounts },
  );
  const mounted = (selinux: boolean) => {
    const settings = { selinux, owner: "me", logRotation: { maxBytes: 1, maxFiles: 1 } } as CreateSettings;
    const { Binds, Mounts = [] } = containerOptions(config, settings).HostConfig ?? {};
    return [Binds, Mounts.map(({ Source }) => Source)];
  };
  expect(mounted(true)).toEqual([["/state/config:/config:z,ro,rprivate"], ["/state/odd", "/home"]]);
  expect(mounted(false)).toEqual([[], ["/state/config", "/state/odd", "/home"]]);
});
