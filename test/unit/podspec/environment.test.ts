import { describe, expect, test } from "bun:test";
import type { Container, Volume } from "../../../core/model/pod";
import { environmentOf, expand } from "../../../core/podspec/environment";
import { claimsOf, missingReference } from "../../../core/podspec/references";
import { appWith, contextOf, lookupOf, type Objects, podWith } from "../../support/setup-context";

function variables(fields: Partial<Container>, objects?: Objects) {
  const app = appWith(fields);
  return Object.fromEntries(environmentOf(contextOf(podWith({ containers: [app] }), objects), app));
}

describe("expansion", () => {
  test.each([
    ["$(A)-$(A)", "1-1"],
    ["$$(A) $$$(A)", "$(A) $1"],
    ["$(NONE) $A $", "$(NONE) $A $"],
    ["$(A) $(A $$", "1 $(A $"],
    ["$(NESTED)", "$(A) $& $$"],
    ["$(constructor)", "$(constructor)"],
  ])("%s is %s", (text, expected) => {
    expect(expand(text, new Map(Object.entries({ A: "1", NESTED: "$(A) $& $$" })))).toBe(expected);
  });

  test("variables that double each other are refused", () => {
    const env = [{ name: "A", value: "x" }, ...Array.from({ length: 60 }, () => ({ name: "A", value: "$(A)$(A)" }))];
    expect(() => variables({ env })).toThrow("grows past 2 MiB");
  });
});

describe("values", () => {
  test("later sources win, and imported values are not expanded", () => {
    const found = variables(
      {
        envFrom: [
          { configMapRef: { name: "c" } },
          { secretRef: { name: "s" } },
          { prefix: "P_", secretRef: { name: "s" } },
        ],
        env: [{ name: "C", value: "$(B)!" }, { name: "BLANK" }],
      },
      { configMaps: { c: { A: "$(B)", B: "map", C: "map" } }, secrets: { s: { B: "secret" } } },
    );
    expect(found).toEqual({ A: "$(B)", B: "secret", C: "secret!", P_B: "secret", BLANK: "" });
  });

  test.each([
    ["metadata.uid", "uid-web"],
    ["spec.nodeName", "node"],
    ["status.hostIP", "10.0.0.1"],
    ["status.podIPs", "10.1.0.2"],
    ["metadata.labels['toString']", ""],
  ])("the field %s", (fieldPath, X) => {
    expect(variables({ env: [{ name: "X", valueFrom: { fieldRef: { fieldPath } } }] })).toEqual({ X });
  });

  test.each([
    ["requests.cpu", "1m", "2007"],
    ["requests.cpu", "0", "3"],
    ["limits.cpu", "1", "4"],
    ["limits.memory", "1Mi", "96"],
    ["requests.ephemeral-storage", "1", "0"],
  ])("the resource %s over %s", (resource, divisor, X) => {
    const resources = { requests: { cpu: "2.007" }, limits: { memory: "100M" } };
    expect(
      variables({ resources, env: [{ name: "X", valueFrom: { resourceFieldRef: { resource, divisor } } }] }),
    ).toEqual({ X });
  });

  test.each([["hush\0"], [Buffer.from("hush\xff", "latin1")]])("binary data is refused without being quoted", (KEY) => {
    expect(() => variables({ envFrom: [{ secretRef: { name: "s" } }] }, { secrets: { s: { KEY } } })).toThrow(
      /^the value of the variable KEY is not text\. Mount binary data as a volume instead\.$/,
    );
  });
});

describe("missing references", () => {
  const objects = lookupOf({ configMaps: { c: { k: "" } }, secrets: { s: { k: "" } }, claims: ["data"] });
  const mounting = (source: Omit<Volume, "name">) =>
    podWith({
      volumes: [{ name: "v", ...source }],
      containers: [appWith({ volumeMounts: [{ name: "v", mountPath: "/v" }] })],
    });
  const items = [{ key: "x", path: "x" }];

  test.each<[Omit<Volume, "name">, string]>([
    [{ configMap: { name: "x" } }, 'configmap "x" not found'],
    [{ configMap: { name: "c", items } }, "configmap references non-existent config key: x"],
    [{ secret: { secretName: "s", items } }, "references non-existent secret key: x"],
    [
      { projected: { sources: [{ serviceAccountToken: { path: "t" } }, { secret: { name: "x" } }] } },
      'secret "x" not found',
    ],
    [{ persistentVolumeClaim: { claimName: "x" } }, 'persistentvolumeclaim "x" not found'],
  ])("the volume %j", (source, message) => {
    expect(missingReference(mounting(source), objects)).toEqual({
      reason: "ContainerCreating",
      message: `MountVolume.SetUp failed for volume "v" : ${message}`,
    });
  });

  test.each<[Partial<Container>, string]>([
    [{ envFrom: [{ secretRef: { name: "x" } }] }, 'secret "x" not found'],
    [
      { env: [{ name: "A", valueFrom: { configMapKeyRef: { name: "c", key: "x" } } }] },
      "couldn't find key x in ConfigMap default/c",
    ],
  ])("an init container with %j", (fields, message) => {
    const pod = podWith({ initContainers: [appWith({ ...fields, name: "init" })] });
    expect(missingReference(pod, objects)).toEqual({ reason: "CreateContainerConfigError", message });
  });

  test("what is optional, unused or present holds nothing up", () => {
    const pods = [
      mounting({ secret: { secretName: "x", optional: true, items } }),
      mounting({ persistentVolumeClaim: { claimName: "data" } }),
      podWith({ volumes: [{ name: "unused", configMap: { name: "x" } }] }),
      podWith({
        containers: [appWith({ env: [{ name: "A", valueFrom: { secretKeyRef: { name: "s", key: "k" } } }] })],
      }),
    ];
    for (const pod of pods) expect(missingReference(pod, objects)).toBeUndefined();
    expect(pods.flatMap(claimsOf)).toEqual(["data"]);
  });
});
