import { expect, test } from "bun:test";
import { missingFeature } from "../../../core/admission/engine-features";
import { podRequests } from "../../../core/admission/requests";
import { ENGINE_FEATURES } from "../../../core/model/engine";
import { qosClassOf } from "../../../core/podspec/qos";
import { podMemoryLimit, podResourcesOf, resourcesOf } from "../../../core/podspec/resources";
import { idle, pod } from "../../support/pods";

const MI = 2 ** 20;
const sized = (resources, main = {}) =>
  pod("web", { resources, containers: [idle("main", { resources: main }), idle("other")] });

test("a pod's limits are also its requests, and the limits of its containers", () => {
  const web = sized({ limits: { cpu: "500m", memory: "64Mi" } });
  const limits = { cpuShares: 512, cpuLimitMillis: 500, memoryLimitBytes: 64 * MI };
  expect([qosClassOf(web), podResourcesOf(web), podMemoryLimit(web)]).toEqual(["Guaranteed", limits, 64 * MI]);
  expect(resourcesOf(web, web.spec.containers[1], {})).toMatchObject(limits);
  expect(Object.fromEntries(podRequests(web))).toEqual({ pods: 1, cpu: 500, memory: 64 * MI });
});

test("a pod that requests nothing itself requests what its containers do", () => {
  const web = sized({ limits: { cpu: "1", memory: "64Mi" } }, { limits: { memory: "16Mi" } });
  expect([qosClassOf(web), podRequests(web).get("memory")]).toEqual(["Burstable", 16 * MI]);
  expect(resourcesOf(web, web.spec.containers[0], { memoryBytes: MI }).memoryLimitBytes).toBe(16 * MI);
});

test("the memory that only the pod requests protects its containers alike", () => {
  const web = sized({ requests: { memory: "300Mi" } }, { requests: { memory: "100Mi" } });
  const scores = web.spec.containers.map((one) => resourcesOf(web, one, { memoryBytes: 1000 * MI }).oomScoreAdjust);
  expect(scores).toEqual([800, 900]);
});

test.each([
  ["spec.resources", sized({ limits: { cpu: "1" } })],
  ["spec.hostUsers", pod("web", { hostUsers: false })],
  [
    'the image volume "v"',
    pod("web", {
      volumes: [{ name: "v", image: { reference: "tools" } }],
      containers: [idle("main", { volumeMounts: [{ name: "v", mountPath: "/v" }] })],
    }),
  ],
])("%s is refused on an engine that lacks it", (field, web) => {
  expect([missingFeature(web), missingFeature(web, ENGINE_FEATURES)]).toEqual([
    expect.stringMatching(new RegExp(`^${field}.* needs containerd`)),
    undefined,
  ]);
});
