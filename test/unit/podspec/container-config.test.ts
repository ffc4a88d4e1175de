import { describe, expect, test } from "bun:test";
import type { Container, PodSpec } from "../../../core/model/pod";
import { preflight } from "../../../core/podspec/preflight";
import { qosClassOf } from "../../../core/podspec/qos";
import { podMemoryLimit, resourcesOf } from "../../../core/podspec/resources";
import { sandboxConfigOf } from "../../../core/podspec/sandbox-config";
import { seccompFileOf, securityOf } from "../../../core/podspec/security";
import { identityOf } from "../../support/runtime-configs";
import { appWith, contextOf, podWith } from "../../support/setup-context";

describe("resources", () => {
  const limits = { cpu: "500m", memory: "256Mi" };

  test.each<[Container["resources"], string, object]>([
    [undefined, "BestEffort", { cpuShares: 2, oomScoreAdjust: 1000 }],
    [{ limits: { cpu: "0", "ephemeral-storage": "1Gi" } }, "BestEffort", { cpuShares: 2, oomScoreAdjust: 1000 }],
    [
      { limits, requests: { cpu: "0.5" } },
      "Guaranteed",
      { cpuShares: 512, cpuLimitMillis: 500, memoryLimitBytes: 2 ** 28, oomScoreAdjust: -997 },
    ],
    [{ requests: limits }, "Burstable", { cpuShares: 512, oomScoreAdjust: 750 }],
    [{ limits: { cpu: "1m" } }, "Burstable", { cpuShares: 2, cpuLimitMillis: 10, oomScoreAdjust: 999 }],
  ])("%j is %s", (resources, qosClass, expected) => {
    const app = appWith({ resources });
    const { pod, node } = contextOf(podWith({ containers: [app] }));
    expect<string>(qosClassOf(pod)).toBe(qosClass);
    expect(resourcesOf(pod, app, node)).toEqual(expected);
  });

  test("an init container without limits counts", () => {
    const pod = podWith({
      initContainers: [appWith({ name: "init" })],
      containers: [appWith({ resources: { limits } })],
    });
    expect([qosClassOf(pod), podMemoryLimit(pod)]).toEqual(["Burstable", undefined]);
  });

  test("a pod's memory limit is its peak, with sidecars beside all that follows them", () => {
    const limited = (name: string, memory: string) => appWith({ name, resources: { limits: { memory } } });
    const initContainers = [{ ...limited("side", "10"), restartPolicy: "Always" }, limited("init", "100")];
    expect(podMemoryLimit(podWith({ initContainers, containers: [limited("app", "50")] }))).toBe(110);
    expect(podMemoryLimit(podWith({ initContainers, containers: [limited("app", "200")] }))).toBe(210);
  });
});

describe("security", () => {
  const security = (own: Container["securityContext"], shared: PodSpec["securityContext"] = {}, imageUser = "") =>
    securityOf(podWith({ securityContext: shared }), appWith({ securityContext: own }), { imageUser });

  test("a group alone keeps the image's user", () => {
    expect(["", "nginx", "101:102"].map((user) => security({ runAsGroup: 7 }, {}, user).user)).toEqual([
      "0:7",
      "nginx:7",
      "101:7",
    ]);
  });

  test("a container's zero wins over the pod's user", () => {
    const found = security({ runAsUser: 0 }, { runAsUser: 5, runAsGroup: 6, fsGroup: 0, supplementalGroups: [8, 0] });
    expect(found).toMatchObject({ user: "0:6", groups: [0, 8] });
  });

  test.each([
    ["", undefined, "image will run as root"],
    ["0:5", undefined, "image will run as root"],
    ["nginx", undefined, "non-numeric user (nginx)"],
    ["101", 0, "runAsUser breaks non-root policy"],
  ])("runAsNonRoot refuses the image user %j with runAsUser %p", (imageUser, runAsUser, message) => {
    expect(() => security({ runAsUser }, { runAsNonRoot: true }, imageUser)).toThrow(message);
  });

  test("runAsNonRoot accepts a numeric user, and a container can turn it off", () => {
    expect(security({ runAsNonRoot: true }, {}, "101:0").user).toBeUndefined();
    expect(security({ runAsNonRoot: false }, { runAsNonRoot: true }).user).toBeUndefined();
  });

  test("profiles", () => {
    const shared = {
      seccompProfile: { type: "RuntimeDefault" },
      appArmorProfile: { type: "Localhost", localhostProfile: "p" },
    };
    const unconfined = { seccompProfile: { type: "Unconfined" }, appArmorProfile: { type: "Unconfined" } };
    expect(security({})).toMatchObject({ seccomp: "unconfined", appArmor: undefined });
    expect(security({}, shared)).toMatchObject({ seccomp: undefined, appArmor: "p" });
    expect(security(unconfined, shared)).toMatchObject({ seccomp: "unconfined", appArmor: "unconfined" });
    const annotations = { "container.apparmor.security.beta.kubernetes.io/app": "localhost/old" };
    expect(
      securityOf(podWith({ securityContext: shared }, { annotations }), appWith(), { imageUser: "" }).appArmor,
    ).toBe("old");
  });

  test.each(["../x", "/x", ""])("the seccomp profile %j is refused", (localhostProfile) => {
    const pod = podWith({ securityContext: { seccompProfile: { type: "Localhost", localhostProfile } } });
    expect(() => seccompFileOf(pod, appWith())).toThrow("must be a relative path");
  });
});

describe("the sandbox", () => {
  const sandbox = (spec: Partial<PodSpec>, name = "web") =>
    sandboxConfigOf(podWith(spec, { name }), identityOf({ podName: name }));

  test("a long name is cut to a valid hostname", () => {
    expect(sandbox({}, `${"a".repeat(62)}-tail`).hostname).toBe("a".repeat(62));
  });

  test("only host ports are published, and none on the host's network", () => {
    const containers = [
      appWith({
        ports: [{ containerPort: 80 }, { containerPort: 53, hostPort: 5353, protocol: "UDP", hostIP: "127.0.0.1" }],
      }),
    ];
    expect(sandbox({ containers }).ports).toEqual([
      { containerPort: 53, hostPort: 5353, protocol: "udp", hostIP: "127.0.0.1" },
    ]);
    expect(sandbox({ containers, hostNetwork: true, hostPID: true })).toMatchObject({
      ports: [],
      namespaces: { network: "host", pid: "host", ipc: "pod" },
    });
  });
});

describe("preflight", () => {
  const containers = [appWith({ volumeMounts: [{ name: "v", mountPath: "/v" }] })];

  test.each<[Partial<PodSpec>, string]>([
    [{ subdomain: "s".repeat(40), setHostnameAsFQDN: true }, "is too long"],
    [{ containers, volumes: [{ name: "v", csi: { driver: "d" } }] }, "type csi are not supported"],
  ])("%j", (spec, message) => {
    expect(preflight(contextOf(podWith(spec)))?.message).toContain(message);
  });

  test.each<[Partial<PodSpec>, string | undefined]>([
    [{}, undefined],
    [{ containers, volumes: [{ name: "v", hostPath: { path: "/srv" } }] }, undefined],
    [{ containers, volumes: [{ name: "v", emptyDir: {} }] }, 'the volume "v"'],
    [{ hostAliases: [{ ip: "10.0.0.9", hostnames: ["a"] }] }, "hostAliases"],
    [{ dnsConfig: { searches: ["a.test"] } }, "dnsConfig"],
  ])("with the engine on another machine: %j", (spec, need) => {
    const context = contextOf(podWith(spec));
    const waitingReason = preflight({ ...context, node: { ...context.node, sharesFiles: false } });
    expect(waitingReason?.message.split(" needs files")[0]).toBe(need);
  });
});
