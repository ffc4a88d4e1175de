import { expect, test } from "bun:test";
import { NamespaceMode, ProfileType } from "../../../core/cri/api/messages.generated";
import { kubeletHash } from "../../../core/cri/containers/labels";
import { signalNumber } from "../../../core/cri/containers/lifecycle";
import { containerRequest } from "../../../core/cri/containers/requests";

const plain = {
  identity: { podUid: "u", podName: "web", namespace: "default", source: "file", container: "main", attempt: 0 },
  namespaces: { network: "pod", ipc: "pod", pid: "container" },
  env: [],
  mounts: [],
  security: { groups: [], addCapabilities: [], dropCapabilities: [] },
  resources: {},
};

test("a plain container gets none of CRI's unsafe zero values", () => {
  expect(containerRequest(plain, "node", {}).linux.securityContext).toMatchObject({
    namespaceOptions: { pid: NamespaceMode.CONTAINER },
    seccomp: { profileType: ProfileType.RuntimeDefault },
    maskedPaths: expect.arrayContaining(["/proc/kcore"]),
    readonlyPaths: expect.arrayContaining(["/proc/sys"]),
  });
});

test("a container's hash is the one that kubelet 1.34.3 gives it", () => {
  expect(kubeletHash("c", "localhost/busybox:1")).toBe("dd609c43");
});

test("a signal may be named in any of the usual ways", () => {
  expect(["SIGQUIT", "quit", "3", "SIGRTMIN+3", "RTMAX-1"].map(signalNumber)).toEqual([3, 3, 3, 37, 63]);
  for (const name of ["SIGNONE", "0", "65"]) expect(() => signalNumber(name)).toThrow("is no signal");
});
