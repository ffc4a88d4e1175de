import { describe, expect, test } from "bun:test";
import { WORKLOAD_ANNOTATION } from "../../../core/model/pod";
import { errorsOf, notesOf, object, objectsOf, pod, podsOf, read, workload } from "./support";

const uidOf = (source: string): string | undefined => podsOf(source)[0]?.metadata.uid;
const namesOf = (source: string): string[] => objectsOf(source).map(({ metadata }) => metadata.name);

describe("a pod", () => {
  test("comes out as written, under a UID that must never change", () => {
    // Nodes have stored this UID. A change in how it is made would restart every pod on upgrade.
    const uid = "de9405fc-df07-d4f7-45ed-f7d197f22f99";
    const spec = { containers: [{ name: "main", image: "web:1" }] };
    expect(read(`# web\n${pod()}`).declarations).toEqual([
      {
        kind: "Pod",
        name: "web",
        namespace: "default",
        line: 2,
        object: { apiVersion: "v1", kind: "Pod", metadata: { name: "web", namespace: "default", uid }, spec },
      },
    ]);
  });

  test("keeps its UID through key order, nulls, status and a server's metadata", () => {
    const same = `status: {phase: Running, newer: 1}
spec: {volumes: null, containers: [{image: "web:1", args: ~, name: main}]}
metadata:
  {uid: abc, namespace: default, name: web, generateName: w, resourceVersion: "7", deletionTimestamp: 2020-01-01T00:00:00Z,
   ownerReferences: [{name: a}], annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}
kind: Pod
apiVersion: v1`;
    expect(podsOf(same, { origin: "renamed.json" })).toEqual(podsOf(pod()));
  });

  test("gets a new UID from any real change", () => {
    const sources = [
      pod(),
      pod().replace("web:1", "web:2"),
      pod().replace("name: web", "name: web, namespace: other"),
      pod().replace("name: web", "name: web, labels: {a: b}"),
      pod({ container: "args: [a, b]" }),
      pod({ container: "args: [b, a]" }),
    ];
    expect(new Set(sources.map(uidOf)).size).toBe(sources.length);
  });

  test("takes the given namespace only if it names none", () => {
    const source = `${pod()}---\n${pod().replace("name: web", "name: web, namespace: own")}`;
    expect(podsOf(source, { namespace: "given" }).map(({ metadata }) => metadata.namespace)).toEqual(["given", "own"]);
  });
});

test("a Secret's stringData is folded into its data, and wins", () => {
  const [secret] = objectsOf(object("Secret", 'data: {a: "b2\\nxk", b: b2xk}\nstringData: {b: né}'));
  expect(secret).toEqual({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "web", namespace: "default" },
    data: { a: "b2xk", b: "bsOp" },
  });
});

describe("workloads", () => {
  test.each(["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"])("a %s has one pod by default", (kind) => {
    const annotations = { [WORKLOAD_ANNOTATION]: `${kind.toLowerCase()}/web` };
    expect(objectsOf(workload(kind))).toMatchObject([
      { kind, metadata: { name: "web" } },
      { metadata: { name: "web-0", labels: { app: "web" }, annotations } },
    ]);
  });

  test.each(["Deployment", "StatefulSet"])("scaling a %s leaves its other pods alone", (kind) => {
    const three = podsOf(workload(kind, "replicas: 3"));
    expect(three.map(({ metadata }) => metadata.name)).toEqual(["web-0", "web-1", "web-2"]);
    expect(podsOf(workload(kind, "replicas: 2"))).toEqual(three.slice(0, 2));
    expect(objectsOf(workload(kind, "replicas: 0"))).toMatchObject([{ kind, spec: { replicas: 0, template: {} } }]);
  });

  const stateful = workload(
    "StatefulSet",
    "serviceName: peers\n  ordinals: {start: 4}\n  volumeClaimTemplates: [{metadata: {name: data}}]",
    "volumes: [{name: data, emptyDir: {}}, {name: tmp}]",
  );

  test("a StatefulSet's pod has its own name, labels and claims", () => {
    expect(objectsOf(stateful)).toMatchObject([
      { kind: "StatefulSet" },
      { kind: "PersistentVolumeClaim", metadata: { name: "data-web-4", namespace: "default" } },
      {
        metadata: { labels: { "statefulset.kubernetes.io/pod-name": "web-4", "apps.kubernetes.io/pod-index": "4" } },
        spec: {
          hostname: "web-4",
          subdomain: "peers",
          volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data-web-4" } }, { name: "tmp" }],
        },
      },
    ]);
  });

  test("a Job's pod has its own deadline, and not the Job's", () => {
    const source = workload("Job", "activeDeadlineSeconds: 9", "restartPolicy: Never\n      activeDeadlineSeconds: 20");
    expect(podsOf(source)[0]?.spec.activeDeadlineSeconds).toBe(20);
  });

  test("a Job runs its completions, or else its parallelism", () => {
    expect(namesOf(workload("Job", "parallelism: 2"))).toEqual(["web", "web-0", "web-1"]);
    expect(namesOf(workload("Job", "parallelism: 5\n  completions: 2"))).toEqual(["web", "web-0", "web-1"]);
  });

  test("an Indexed Job's pods know their index", () => {
    const [, second] = podsOf(workload("Job", "completionMode: Indexed\n  completions: 2\n  parallelism: 2"));
    expect(second).toMatchObject({
      metadata: { annotations: { "batch.kubernetes.io/job-completion-index": "1" }, labels: { "job-name": "web" } },
      spec: { hostname: "web-1", containers: [{ env: [{ name: "JOB_COMPLETION_INDEX", value: "1" }] }] },
    });
  });

  test("a suspended Job says that it has no pods", () => {
    expect(notesOf(workload("Job", "suspend: true"))).toEqual([
      "m.yaml:5: spec.suspend: the Job has no pods until this changes",
    ]);
  });
});

test("a PersistentVolume is in no namespace, also in a message and as a skipped hook", () => {
  const volume = (annotations = "{}") =>
    `{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk, annotations: ${annotations}}, spec: {hostPath: {path: /a}}}`;
  expect(errorsOf(`${volume()}\n---\n${volume()}`)).toEqual([
    expect.stringContaining("PersistentVolume disk is already defined"),
  ]);
  expect(read(volume("{helm.sh/hook: test}")).skippedHooks).toMatchObject([{ namespace: "", name: "disk" }]);
});
