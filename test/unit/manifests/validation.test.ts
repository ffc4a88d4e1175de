import { describe, expect, test } from "bun:test";
import { errorsOf, notesOf, object, objectsOf, pod, podsOf, read, workload } from "./support";

const MAIN = "m.yaml:8: spec.containers[0]";

describe("keys", () => {
  test.each([
    [pod({ container: "comand: [a]" }), `${MAIN}.comand: is not a field of Container. Did you mean "command"?`],
    [pod({ container: "port: 80" }), `${MAIN}.port: is not a field of Container. Did you mean "ports"?`],
    [pod({ container: "volumes: []" }), `${MAIN}.volumes: is not a field of Container. It belongs under spec`],
    [pod({ spec: "env: []" }), "m.yaml:9: spec.env: is not a field of PodSpec. It belongs under spec.containers[]"],
    [
      pod({ container: "limits: {cpu: 1}" }),
      `${MAIN}.limits: is not a field of Container. It belongs under spec.containers[].resources`,
    ],
    [
      workload("Deployment", "volumes: []"),
      "m.yaml:5: spec.volumes: is not a field of DeploymentSpec. It belongs under spec.template.spec",
    ],
    [
      pod().replace("containers", "contaners"),
      'm.yaml:5: spec.contaners: is not a field of PodSpec. Did you mean "containers"?',
    ],
    [
      pod({ container: "constructor: 1" }),
      `${MAIN}.constructor: is not a field of Container. Remove it, or pass --validate=warn if it is newer than podwright`,
    ],
    [pod({ container: "image: web:2" }), `${MAIN}.image: is repeated: it is also on line 7. Remove one`],
  ])("%#", (source, error) => {
    expect(errorsOf(source)).toEqual([error]);
  });

  test("with validate: warn, an unknown key is dropped and the last repeat counts", () => {
    const source = pod({ container: "image: web:2", spec: "teleport: true" });
    expect(podsOf(source, { validate: "warn" })).toEqual(podsOf(pod().replace("web:1", "web:2")));
    expect(notesOf(source, { validate: "warn" })).toEqual([
      `${MAIN}.image: is also on line 7; the last one counts`,
      "m.yaml:9: spec.teleport: is not a field of PodSpec, and is left out",
    ]);
  });

  test("a forgotten --- never loses an object", () => {
    for (const second of [pod(), object("Namespace", "")]) {
      expect(read(pod() + second, { validate: "warn" }).errors[0]?.message).toContain("--- between objects");
    }
  });

  test("a key cannot write to the terminal", () => {
    expect(errorsOf(pod({ container: '"\\e[2J": 1' }))[0]).toStartWith(`${MAIN}["\\x1b[2J"]: `);
  });
});

describe("kinds", () => {
  test.each([
    [object("pod", ""), 'm.yaml:2: kind: "pod" is not a kind. Did you mean "Pod"?'],
    [object("Deploymnet", "", "apps/v1"), 'm.yaml:2: kind: "Deploymnet" is not a kind. Did you mean "Deployment"?'],
    [object("Ｐｏｄ", ""), 'm.yaml:2: kind: "Ｐｏｄ" is not a kind. Did you mean "Pod"?'],
    [object("$WORKLOAD", ""), 'm.yaml:2: kind: "$WORKLOAD" is not a kind. Use one such as "Pod"'],
    [object("Deployment", ""), 'm.yaml:1: apiVersion: "v1" has no Deployment. Use "apps/v1"'],
    ["apiVersion: v1\nKind: Pod", 'm.yaml:2: Kind: is not a field. Did you mean "kind"?'],
    ["kind: Job", 'm.yaml:1: apiVersion: is required. Add a line such as "apiVersion: batch/v1"'],
  ])("%#", (source, error) => {
    expect(errorsOf(source)).toEqual([error]);
  });

  test.each([
    ["Node", "v1"],
    ["HorizontalPodAutoscaler", "autoscaling/v2"],
    ["Service", "serving.knative.dev/v1"],
  ])("%s of %s is skipped", (kind, apiVersion) => {
    const source = object(kind, "spec: {anything: 1}", apiVersion);
    expect(objectsOf(source)).toEqual([]);
    expect(notesOf(source)).toEqual([expect.stringContaining("is skipped")]);
  });

  test("a PodList's items need no kind", () => {
    const item = '{metadata: {name: web}, spec: {containers: [{name: main, image: "web:1"}]}}';
    expect(podsOf(`{apiVersion: v1, kind: PodList, items: [${item}]}`)).toEqual(podsOf(pod()));
  });

  test("an object is defined once", () => {
    expect(errorsOf(`${pod()}---\n${pod()}`)).toEqual([
      "m.yaml:11: metadata.name: Pod default/web is already defined by the Pod on line 1. Rename or remove one",
    ]);
    expect(errorsOf(`${workload("Deployment")}---\n${workload("Job")}`)).toEqual([]);
  });
});

describe("a container", () => {
  test.each([
    ["args: [sleep, 5]", "args[1]: must be text, not a bare number. Put it in quotes"],
    ["command: sleep 5", "command: must be a list"],
    ['args: ["a\\0b"]', "args[0]: holds a NUL"],
    ['tty: "true"', "tty: must be true or false"],
    ["imagePullPolicy: always", 'imagePullPolicy: cannot be "always". Did you mean "Always"?'],
    ['ports: [{containerPort: "80"}]', "ports[0].containerPort: must be a number, not text"],
    ["ports: [{containerPort: 65536}]", "ports[0].containerPort: cannot be 65536"],
    ["ports: [{name: http}]", "ports[0].containerPort: is required"],
    ["ports: [{containerPort: 1, hostPort: 80}, {containerPort: 2, hostPort: 80}]", 'ports[1].hostPort: "80/TCP" is'],
    [
      "resources: {limits: {memory: 512MB}}",
      'resources.limits.memory: "512MB" is not a quantity. For bytes, write 512Mi',
    ],
    ["resources: {limits: {cpus: 1}}", 'resources.limits.cpus: is not a resource. Did you mean "cpu"?'],
    ["resources: {limits: {cpu: 1}, requests: {cpu: 1001m}}", "resources.requests.cpu: is more than its limit"],
    ["livenessProbe: {exec: {command: [a]}, grpc: {port: 1}}", "livenessProbe: has both exec and grpc"],
    ["livenessProbe: {periodSeconds: 1}", "livenessProbe: needs one of exec, httpGet, tcpSocket, grpc"],
    ["livenessProbe: {httpGet: {port: http}}", 'livenessProbe.httpGet.port: this container has no port named "http"'],
    ['livenessProbe: {tcpSocket: {port: "80"}}', "livenessProbe.tcpSocket.port: is a number in quotes"],
    ["livenessProbe: {grpc: {port: 1}, successThreshold: 2}", "livenessProbe.successThreshold: must be 1"],
    ["startupProbe: {grpc: {port: 1}, periodSeconds: 5s}", "startupProbe.periodSeconds: must be a whole number"],
    [
      "readinessProbe: {grpc: {port: 1}, terminationGracePeriodSeconds: 1}",
      "readinessProbe.terminationGracePeriodSeconds: is not allowed",
    ],
    [
      'readinessProbe: {httpGet: {port: 1, httpHeaders: [{name: A, value: "a\\r\\nB: b"}]}}',
      "readinessProbe.httpGet.httpHeaders[0].value: holds a line break",
    ],
    ["lifecycle: {postStart: {exec: {}}}", "lifecycle.postStart.exec.command: is required"],
    ["lifecycle: {preStop: {sleep: {seconds: 31}}}", "lifecycle.preStop.sleep.seconds: is longer than the grace"],
    ["env: [A=b]", 'env[0]: must be a map, not text. Write "name: value"'],
    ["env: [{name: A=b}]", 'env[0].name: "A=b" is not valid'],
    ["env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]", "env[0].valueFrom: cannot stand"],
    ["env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}]", "env[0].valueFrom.fieldRef.fieldPath: "],
    ["envFrom: [{prefix: A}]", "envFrom[0]: needs one of"],
    [
      "volumeMounts: [{name: dta, mountPath: /a}]",
      'volumeMounts[0].name: no volume is named "dta". Did you mean "data"?',
    ],
    ["volumeMounts: [{name: data, mountPath: /a, subPath: a/../../b}]", "volumeMounts[0].subPath: "],
    ["volumeMounts: [{name: data, mountPath: /a, subPathExpr: /b}]", "volumeMounts[0].subPathExpr: "],
    ["volumeMounts: [{name: data, mountPath: /a}, {name: data, mountPath: /a}]", "volumeMounts[1].mountPath: "],
    [
      "volumeMounts: [{name: data, mountPath: /a, mountPropagation: Bidirectional}]",
      "volumeMounts[0].mountPropagation",
    ],
    ["securityContext: {runAsUser: -1}", "securityContext.runAsUser: cannot be -1"],
    [
      "securityContext: {privileged: true, allowPrivilegeEscalation: false}",
      "securityContext.allowPrivilegeEscalation",
    ],
    [
      "securityContext: {seccompProfile: {type: Localhost, localhostProfile: ../a}}",
      "securityContext.seccompProfile.localhostProfile: ",
    ],
  ])("%s", (container, error) => {
    const errors = errorsOf(pod({ container, spec: "volumes: [{name: data}]" }));
    expect(errors).toEqual([expect.stringContaining(`${MAIN}.${error}`)]);
  });
});

describe("a pod", () => {
  test.each([
    ["initContainers: [{name: a}]", "initContainers[0].image: is required"],
    [
      "initContainers: [{name: a, image: a, startupProbe: {grpc: {port: 1}}}]",
      "initContainers[0].startupProbe: is not",
    ],
    ["initContainers: [{name: ../a, image: a}]", "initContainers[0].name: "],
    ["activeDeadlineSeconds: 0", "activeDeadlineSeconds: cannot be 0"],
    ["hostname: a.b", "hostname: "],
    ["dnsPolicy: None", "dnsConfig.nameservers: is required"],
    ['dnsConfig: {options: [{name: "a\\nnameserver 10.0.0.1"}]}', "dnsConfig.options[0].name: "],
    ['hostAliases: [{ip: 10.0.0.1, hostnames: ["a b"]}]', "hostAliases[0].hostnames[0]: "],
    ["hostAliases: [{ip: db}]", "hostAliases[0].ip: "],
    ["volumes: [{name: a}, {name: a}]", 'volumes[1].name: "a" is already used on line 9'],
    ["volumes: [{name: a, emptyDir: {}, hostPath: {path: /a}}]", "volumes[0]: has both emptyDir and hostPath"],
    ["volumes: [{name: a, hostPath: {path: /a/../b}}]", "volumes[0].hostPath.path: "],
    ["volumes: [{name: a, persistentVolumeClaim: {claimName: ../a}}]", "volumes[0].persistentVolumeClaim.claimName: "],
    ["volumes: [{name: a, secret: {name: a}}]", "volumes[0].secret.name: is not a field"],
    [
      "volumes: [{name: a, secret: {secretName: a, defaultMode: 644}}]",
      "volumes[0].secret.defaultMode: 644 is read as decimal. Write 0644 in YAML, or 420 in JSON",
    ],
    ...["/a", "a/../../b", "..data", "./..data", "."].map((path) => [
      `volumes: [{name: a, configMap: {name: a, items: [{key: a, path: "${path}"}]}}]`,
      "volumes[0].configMap.items[0].path: ",
    ]),
  ])("%s", (spec, error) => {
    expect(errorsOf(pod({ spec }))).toEqual([expect.stringContaining(`m.yaml:9: spec.${error}`)]);
  });
});

describe("other objects", () => {
  test.each([
    [pod().replace("name: web", "name: ../web"), "m.yaml:3: metadata.name: "],
    [pod().replace("name: web", "name: web, namespace: a.b"), "m.yaml:3: metadata.namespace: "],
    [pod().replace("name: web", "generateName: web-"), "m.yaml:3: metadata.generateName: "],
    [pod().replace("name: web", "name: web, labels: {a: b c}"), "m.yaml:3: metadata.labels.a: "],
    [object("Pod", ""), "m.yaml:1: spec: is required"],
    [object("ConfigMap", "data: {../a: b}"), 'm.yaml:4: data["../a"]: the key is not valid'],
    [object("ConfigMap", "data: {a: b}\nbinaryData: {a: YQ==}"), "m.yaml:5: binaryData.a: is also a key of data"],
    [
      object("Secret", "data: {a: YQ}"),
      "m.yaml:4: data.a: is not base64. Encode it, or put plain text under stringData",
    ],
    [
      object("Secret", "type: kubernetes.io/tls\nstringData: {tls.crt: a}"),
      "m.yaml:5: stringData: needs the key tls.key",
    ],
    [object("Service", "spec: {ports: [{port: 1, nodePort: 30001}]}"), "m.yaml:4: spec.ports[0].nodePort: needs type"],
    [
      object("Service", "spec: {type: NodePort, ports: [{port: 1, nodePort: 70000}]}"),
      "m.yaml:4: spec.ports[0].nodePort: cannot be",
    ],
    [object("Service", "spec: {externalIPs: [127.0.0.1], ports: [{port: 1}]}"), "m.yaml:4: spec.externalIPs[0]: "],
    [
      object("Service", "spec: {loadBalancerSourceRanges: [all], ports: [{port: 1}]}"),
      "m.yaml:4: spec.loadBalancerSourceRanges[0]: ",
    ],
    [object("Service", "spec: {selector: {a: b}}"), "m.yaml:4: spec.ports: is required"],
    [object("Service", "spec: {ports: [{name: a, port: 1}, {port: 2}]}"), "m.yaml:4: spec.ports[1].name: is required"],
    [workload("Deployment", "replicas: -1"), "m.yaml:5: spec.replicas: cannot be -1"],
    [workload("Deployment").replace("app: web", "app: db"), "m.yaml:6: spec.selector.matchLabels.app: is not among"],
    [workload("DaemonSet", "", "restartPolicy: Never"), "m.yaml:11: spec.template.spec.restartPolicy: must be Always"],
    [
      workload("StatefulSet", "persistentVolumeClaimRetentionPolicy: {whenScaled: delete}"),
      "m.yaml:5: spec.persistentVolumeClaimRetentionPolicy.whenScaled:",
    ],
    [workload("Job", "", ""), "m.yaml:9: spec.template.spec.restartPolicy: must be Never or OnFailure"],
    [
      workload("StatefulSet").replace("name: web", `name: ${"a".repeat(62)}`),
      "m.yaml:3: metadata.name: leaves no room",
    ],
  ])("%#", (source, error) => {
    expect(errorsOf(source)).toEqual([expect.stringContaining(error)]);
  });

  test("the default namespace is checked too", () => {
    expect(read(pod(), { namespace: "../a" }).errors[0]?.message).toContain('the namespace "../a" is not valid');
  });

  test("one error turns down the whole file", () => {
    expect(read(`${object("ConfigMap", "")}---\n${pod({ container: "tty: 1" })}`).declarations).toEqual([]);
  });
});

test("a Service's name may begin with a digit", () => {
  expect(errorsOf("{apiVersion: v1, kind: Service, metadata: {name: 3scale}, spec: {ports: [{port: 80}]}}")).toEqual(
    [],
  );
});
