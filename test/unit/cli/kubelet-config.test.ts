import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { configuredInvocation, parseInvocation } from "../../../cli/args/command";
import { kubeletSettings } from "../../../cli/args/kubelet-config";
import run from "../../../cli/commands/run";
import { joinFlags, joinOptions } from "../../../cli/flags/join";
import { nodeSettings } from "../../../cli/flags/node";
import { resourcePolicy } from "../../../cli/flags/resources";
import { measurablePolicy } from "../../../core/agent/measurable-policy";
import { decode } from "../../../core/manifests/yaml/decode";
import { parseDocuments } from "../../../core/manifests/yaml/parse";
import type { MapNode } from "../../../core/manifests/yaml/tree";

const HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const folder = mkdtempSync(join(tmpdir(), "kubelet-config-"));
const file = join(folder, "config.yaml");
afterAll(() => rmSync(folder, { recursive: true }));

async function read(text: string, ...args: string[]) {
  writeFileSync(file, text);
  const { invocation } = await configuredInvocation(run, ["--config", file, "--kubeconfig=/k", ...args], {});
  const [flags, implied] = [invocation.flags as never, invocation.implied];
  return {
    ...invocation,
    ...nodeSettings(flags),
    ...joinOptions(flags, implied),
    resources: resourcePolicy(flags, implied),
  };
}

function ignoredIn(text: string) {
  const [document] = parseDocuments(decode(Buffer.from(HEAD + text)));
  return kubeletSettings(document as MapNode).ignored.map(({ line, message }) => `${line} ${message}`);
}

test("settings become flags, zero values leave the defaults, and what is typed wins", async () => {
  const text = `${HEAD}
staticPodPath: manifests
staticPodURLHeader: {X-Token: [a, b]}
authentication: {x509: {clientCAFile: /ca.crt}}
clusterDNS: [10.96.0.10]
maxPods: 7
seccompDefault: true
allowedUnsafeSysctls: [net.ipv4.ip_forward, "kernel.msg*"]
syncFrequency: 0s
healthzPort: 0
rotateCertificates: true
serverTLSBootstrap: true
registerWithTaints: [{key: a, effect: NoSchedule}, {key: b, value: c, effect: NoExecute}]
systemReserved: {cpu: 500m, memory: 1Ki}
evictionHard: {memory.available: 1Ki, nodefs.available: 0%}
imageMinimumGCAge: 1m0s`;
  expect(await read(text, "--max-pods=9", "--hostname-override=Edge")).toMatchObject({
    positionals: [join(folder, "manifests")],
    flags: { "manifest-url-header": ["X-Token:a", "X-Token:b"], "seccomp-default": true },
    nodeName: "edge",
    healthPort: undefined,
    serving: { clientCAFile: "/ca.crt" },
    dns: { clusterDNS: ["10.96.0.10"] },
    policy: {
      maxPods: 9,
      allowedUnsafeSysctls: ["net.ipv4.ip_forward", "kernel.msg*"],
      syncFrequencyMs: 60_000,
      reserved: { system: { cpuMillis: 500, memoryBytes: 1024 } },
    },
    cluster: {
      certificates: {},
      rotatesServingCertificate: true,
      registration: {
        taints: [
          { key: "a", effect: "NoSchedule" },
          { key: "b", value: "c", effect: "NoExecute" },
        ],
      },
    },
    resources: {
      eviction: { hard: { "memory.available": { quantity: 1024 } } },
      imageCollection: { highPercent: 85, minimumAgeMs: 60_000 },
    },
  });
});

const DEFAULT_THRESHOLDS = {
  "memory.available": { quantity: 100 * 2 ** 20 },
  "nodefs.available": { percent: 10 },
  "nodefs.inodesFree": { percent: 5 },
  "imagefs.available": { percent: 15 },
  "imagefs.inodesFree": { percent: 5 },
};

test("an absent field has the kubelet's default, but not in a file of podwright's own", async () => {
  expect(await read(`${HEAD}imageMinimumGCAge: 0s\nevictionPressureTransitionPeriod: 0s`)).toMatchObject({
    flags: { "http-check-frequency": "20s", "pod-logs-dir": "/var/log/pods" },
    healthPort: { port: 10248, isDefault: true },
    policy: { probeInitialDelayMs: 0, hostSources: { hostIPC: ["file", "http", "api"] } },
    resources: {
      eviction: { hard: DEFAULT_THRESHOLDS, transitionMs: 300_000 },
      imageCollection: { highPercent: 85, lowPercent: 80, minimumAgeMs: 120_000 },
    },
  });
  expect(await read("max-pods: 7")).toMatchObject({
    policy: { probeInitialDelayMs: 10_000, hostSources: { hostIPC: [] } },
    resources: { eviction: undefined, imageCollection: undefined },
  });
});

const MERGE = "mergeDefaultEvictionSettings: true";
const { "imagefs.available": _, ...WITHOUT_IMAGE_ROOM } = DEFAULT_THRESHOLDS;
const ONE_KI = { "memory.available": { quantity: 1024 } };

test.each([
  ["evictionHard: {memory.available: 1Ki}", [], ONE_KI],
  ["evictionHard: {}", [], undefined],
  ["evictionHard:", [], DEFAULT_THRESHOLDS],
  [`${MERGE}\nevictionHard: {}`, [], DEFAULT_THRESHOLDS],
  [`${MERGE}\nevictionHard: {memory.available: 1Ki, imagefs.available: 0%}`, [], { ...WITHOUT_IMAGE_ROOM, ...ONE_KI }],
  [MERGE, ["--eviction-hard=memory.available<1Ki"], ONE_KI],
])("the thresholds of %j with %j", async (text, args, hard) => {
  expect((await read(HEAD + text, ...args)).resources.eviction?.hard).toEqual(hard);
});

test.each([
  [95, 80],
  [70, 65],
  [100, undefined],
])("a high threshold of %d has a low one of %p", async (high, low) => {
  const { resources } = await read(`${HEAD}imageGCHighThresholdPercent: ${high}`);
  expect(resources.imageCollection?.lowPercent).toBe(low);
});

test("a low threshold that was chosen may not be above the high one", async () => {
  const text = `${HEAD}imageGCHighThresholdPercent: 70\nimageGCLowThresholdPercent: 80`;
  await expect(read(text)).rejects.toThrow("must not be above");
});

test("with the engine on another machine, the defaults give way and a chosen threshold is an error", async () => {
  const warnings: string[] = [];
  const logger = { ...console, warn: (message: string) => void warnings.push(message) };
  const policyOf = async (text: string, local = false) => {
    const { policy, resources } = await read(HEAD + text);
    return measurablePolicy({ ...policy, ...resources }, { local }, logger);
  };
  expect(await policyOf("", true)).toMatchObject({ eviction: {}, imageCollection: {} });
  expect(await policyOf("")).toMatchObject({ eviction: undefined, imageCollection: undefined });
  expect(warnings.map((text) => text.split(",")[0])).toEqual(["Eviction is off", "Image collection is off"]);
  await expect(policyOf("evictionHard: {pid.available: 5%}")).rejects.toThrow("--eviction-hard needs the engine");
  await expect(policyOf("imageGCHighThresholdPercent: 85")).rejects.toThrow("--image-gc-high-threshold needs the");
});

test("each setting that is not honoured is named with its line, and no other", () => {
  const text = `authentication: {anonymous: {enabled: true}, webhook: {enabled: true, cacheTTL: 0s}}
authorization: {mode: Webhook}
featureGates: {Some: false}
kubeReserved: {pid: 100}
cpuCFSQuota: false
memorySwap: {}
constructor: [x]
resolvConf: ""`;
  expect(ignoredIn(text)).toEqual([
    '3 "authentication.anonymous.enabled" is ignored: every caller needs a certificate or a token',
    ...['5 "featureGates.Some"', '6 "kubeReserved.pid"', '7 "cpuCFSQuota"', '9 "constructor"'].map(
      (start) => `${start} is ignored: podwright has no such setting`,
    ),
    `10 "resolvConf" is ignored: pods get the machine's resolver`,
  ]);
});

test.each([
  ["kind: KubeletConfiguration", ":1: a KubeletConfiguration needs apiVersion"],
  [`${HEAD}maxPods: {a: 1}`, ":3: max-pods takes one value"],
  [`${HEAD}mergeDefaultEvictionSettings: 1`, ":3: mergeDefaultEvictionSettings takes true or false"],
  [`${HEAD}logging: {format: xml}`, ":3: --log-format is one of"],
])("%j is refused", async (text, message) => {
  await expect(read(text)).rejects.toThrow(file + message);
});

test.each([
  [["--bootstrap-kubeconfig=/b"], "needs --kubeconfig"],
  [["--rotate-server-certificates"], "needs --kubeconfig"],
  [["--kubeconfig=/k", "--bootstrap-kubeconfig=/k"], "another file"],
  [["--kubeconfig=/k", "--cert-dir="], "is empty"],
  [["--healthz-port=65536"], "0 to 65535"],
  [["--healthz-bind-address=localhost"], "an IP address"],
])("%j is refused", (args, message) => {
  expect(() => joinOptions(parseInvocation(joinFlags, args).flags)).toThrow(message);
});
