import { describe, expect, test } from "bun:test";
import { isTolerantKind, KINDS } from "../../../core/manifests/kinds";
import { itemType, STRUCTS } from "../../../core/manifests/schema";
import { SUPPORT } from "../../../core/manifests/support-table";
import { isWorkloadKind } from "../../../core/model/workload";
import { EVERYTHING, notesOf, object, objectsOf, pod, podsOf, read, workload } from "./support";

const supportedIn = (type: string): string[] => SUPPORT[type]?.supported?.split(/\s+/) ?? [];

test("every field within reach of a supported one is classified, once", () => {
  const types = new Set<string>(Object.keys(KINDS).filter((kind) => !isTolerantKind(kind)));
  for (const type of types) {
    const fields = STRUCTS.get(type)?.fields ?? {};
    const { noted, refused } = SUPPORT[type] ?? {};
    const classified = [...supportedIn(type), ...Object.keys(noted ?? {}), ...Object.keys(refused ?? {})];
    const written = Object.keys(fields).filter((name) => fields[name] !== "dropped");
    expect({ type, fields: classified.sort() }).toEqual({ type, fields: written.sort() });
    for (const name of supportedIn(type)) {
      const inner = itemType(fields[name] ?? "");
      if (STRUCTS.has(inner)) types.add(inner);
    }
  }
  expect([...types].sort()).toEqual(Object.keys(SUPPORT).sort());
});

test("the manual names every field that is noted or refused", async () => {
  const manual = await Bun.file(new URL("../../../docs/manifests.md", import.meta.url)).text();
  const fields = Object.entries(SUPPORT)
    .flatMap(([, { noted, refused }]) => Object.keys({ ...noted, ...refused }))
    .filter((name) => !SUPPORT.Volume?.refused?.[name]);
  expect(fields.filter((name) => !manual.includes(`\`${name}`))).toEqual([]);
});

test("what is supported is neither refused nor noted", () => {
  const { declarations, notes } = read(EVERYTHING);
  expect(declarations.map(({ refusal }) => refusal)).toEqual(Array(7).fill(undefined));
  expect(notes).toEqual([]);
});

describe("refused", () => {
  test.each([
    [pod({ spec: "volumes: [{name: a, csi: {driver: a}}]" }), "spec.volumes[0].csi"],
    [pod({ spec: "volumes: [{name: a, ephemeral: {}}]" }), "spec.volumes[0].ephemeral"],
    [pod({ spec: "volumes: [{name: a, hostPath: {path: ./a}}]" }), "spec.volumes[0].hostPath.path"],
    [pod({ spec: "os: {name: windows}" }), "spec.os"],
    [pod({ container: "workingDir: here" }), "spec.containers[0].workingDir"],
    [
      pod({
        container:
          "restartPolicy: Never\n      restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [1]}}]",
      }),
      "spec.containers[0].restartPolicyRules[0].action",
    ],
    [pod({ container: "securityContext: {procMount: Unmasked}" }), "spec.containers[0].securityContext.procMount"],
    [
      pod({ container: "resources: {limits: {hugepages-2Mi: 2Mi}}" }),
      "spec.containers[0].resources.limits.hugepages-2Mi",
    ],
    [workload("Deployment", "", "runtimeClassName: gvisor"), "spec.template.spec.runtimeClassName"],
  ])("%#", (source, field) => {
    const { declarations } = read(`${source}---\n${pod().replace("name: web", "name: other")}`);
    expect(declarations.map(({ refusal }) => refusal?.field)).toEqual([field, undefined]);
  });

  test("one refusal names them all", () => {
    const [web] = read(pod({ spec: "runtimeClassName: a\n  os: {name: windows}" })).declarations;
    expect(web?.refusal).toMatchObject({
      line: 9,
      message: expect.stringContaining("also not supported: spec.os"),
    });
  });

  test("a refused claim does not exist, so that no pod starts on an empty volume", () => {
    const [claim] = read(
      object("PersistentVolumeClaim", "spec: {dataSource: {kind: VolumeSnapshot, name: a}}"),
    ).declarations;
    expect(claim).toMatchObject({ object: undefined, refusal: { field: "spec.dataSource" } });
    expect(notesOf(object("PersistentVolumeClaim", "spec: {volumeMode: Block}"))).toEqual([
      expect.stringContaining("m.yaml:4: spec.volumeMode: the claim is not made"),
    ]);
  });
});

describe("noted", () => {
  const service = (spec: string): string => object("Service", `spec: {selector: {app: web}, ${spec}}`);

  test.each([
    [
      object("PersistentVolume", "spec: {csi: {driver: a, volumeHandle: a}}"),
      "m.yaml:4: spec.csi: csi volumes are not",
    ],
    [pod({ spec: "tolerations: [{operator: Exists}, {key: a}]" }), "m.yaml:9: spec.tolerations: has no effect"],
    [pod({ spec: "volumes: [{name: a, emptyDir: {sizeLimit: 1Gi}}]" }), "sizeLimit: is not enforced"],
    [pod({ container: "resources: {limits: {ephemeral-storage: 1Gi}}" }), "ephemeral-storage: is not enforced"],
    [pod({ container: "resources: {limits: {memory: 512m}}" }), "Did you mean 512Mi?"],
    [workload("Deployment", "replicas: 3", "nodeName: a"), "spec.template.spec.nodeName: has no effect"],
    [workload("Deployment", "revisionHistoryLimit: 3"), "spec.revisionHistoryLimit: has no effect"],
    [service("type: NodePort, clusterIP: None"), "NodePort opens no port while clusterIP is None"],
    [service("clusterIP: 'fd00::9', ports: [{port: 80}]"), "spec.clusterIP: has no effect: Services are IPv4 only"],
    [object("Service", "spec: {type: ExternalName, externalName: 'http://a.test'}"), "with no scheme or port"],
  ])("%#", (source, note) => {
    expect(notesOf(source)).toEqual([expect.stringContaining(note)]);
    expect(read(source).declarations[0]?.refusal).toBeUndefined();
  });

  test("a token is left out of a projected volume", () => {
    const source = pod({
      spec: "volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: t}}, {secret: {name: s}}]}}]",
    });
    expect(podsOf(source)[0]?.spec.volumes).toEqual([
      { name: "a", projected: { sources: [{ secret: { name: "s" } }] } },
    ]);
    expect(notesOf(source)).toEqual([expect.stringContaining("serviceAccountToken: is left out")]);
  });
});

describe("what an API server exported", () => {
  const exported = Bun.file(new URL("../../fixtures/manifests/exported.yaml", import.meta.url)).text();

  test("its defaults get no note", async () => {
    expect(read(await exported).notes.map(({ field }) => field)).toEqual([
      "spec.volumes[0].projected.sources[0].serviceAccountToken",
    ]);
  });

  test("nothing of that cluster is left to wait for or to leak", async () => {
    const objects = objectsOf(await exported);
    expect(objects.flatMap(({ kind }) => (isWorkloadKind(kind) ? [] : kind))).toEqual([
      "Pod",
      "Secret",
      "Service",
      "Pod",
      "Pod",
      "Pod",
      "Pod",
    ]);
    const text = JSON.stringify(objects);
    expect(text).not.toMatch(/kube-api-access|kube-root-ca|last-applied|status|resourceVersion|creationTimestamp/);
  });
});
