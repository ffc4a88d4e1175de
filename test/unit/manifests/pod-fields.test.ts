import { expect, test } from "bun:test";
import { idle, manifestText, pod } from "../../support/pods";
import { job } from "../../support/workloads";
import { errorsOf, notesOf, read } from "./support";

const rule = (more = {}) => ({ action: "Restart", exitCodes: { operator: "In", values: [42] }, ...more });
const app = (fields: object, spec = {}) => pod("web", { containers: [idle("main", fields)], ...spec });
const ruled = (...restartPolicyRules: object[]) => app({ restartPolicy: "Never", restartPolicyRules });
const init = (fields: object) => pod("web", { initContainers: [idle("setup", fields)] });
const fromFile = (more = {}, source: object = { emptyDir: {} }) =>
  app(
    { env: [{ name: "A", valueFrom: { fileKeyRef: { volumeName: "work", path: "a.env", key: "A", ...more } } }] },
    { volumes: [{ name: "work", ...source }] },
  );
const armored = (name: string, value: string, fields = {}) => ({
  ...app(fields),
  metadata: { name: "web", annotations: { [`container.apparmor.security.beta.kubernetes.io/${name}`]: value } },
});
const UNCONFINED = { securityContext: { appArmorProfile: { type: "Unconfined" } } };

test.each([
  app({ restartPolicy: "Always" }),
  ruled(rule(), rule({ exitCodes: { operator: "NotIn" } })),
  init({ restartPolicy: "OnFailure", restartPolicyRules: [rule()] }),
  pod("web", { hostnameOverride: `${"a".repeat(59)}.test`, hostname: "b", subdomain: "c" }),
  fromFile({ optional: true }),
  fromFile({ path: "/in/a.env" }, {}),
  armored("main", "localhost/web"),
  app({ resources: { limits: { cpu: "1" } } }, { resources: { limits: { cpu: "1" } }, hostUsers: false }),
  armored("main", "unconfined", UNCONFINED),
])("valid %#", (object) => {
  const { errors, notes, declarations } = read(manifestText(object));
  expect([errors, notes, declarations.map(({ refusal }) => refusal)]).toEqual([[], [], [undefined]]);
});

test.each([
  ['restartPolicy: cannot be "Often"', app({ restartPolicy: "Often" })],
  ["restartPolicy: is required with restartPolicyRules", app({ restartPolicyRules: [rule()] })],
  ["is not allowed on a sidecar", init({ restartPolicy: "Always", restartPolicyRules: [rule()] })],
  ["restartPolicyRules: are too many", ruled(...Array(21).fill(rule()))],
  ['action: cannot be "Stop"', ruled(rule({ action: "Stop" }))],
  ["exitCodes: is required", ruled({ action: "Restart" })],
  ['operator: cannot be "Is"', ruled(rule({ exitCodes: { operator: "Is" } }))],
  ["values: are too many", ruled(rule({ exitCodes: { operator: "In", values: Array(256).fill(1) } }))],
  ["Use up to 64", pod("web", { hostnameOverride: "a".repeat(65) })],
  ['hostnameOverride: "A_b" is not valid', pod("web", { hostnameOverride: "A_b" })],
  ["cannot stand beside hostNetwork", pod("web", { hostnameOverride: "a", hostNetwork: true })],
  ["cannot stand beside setHostnameAsFQDN", pod("web", { hostnameOverride: "a", setHostnameAsFQDN: true })],
  ['Did you mean "work"?', fromFile({ volumeName: "worc" })],
  ["is no emptyDir volume", fromFile({}, { hostPath: { path: "/etc" } })],
  ['path: "../a" is not valid', fromFile({ path: "../a" })],
  ['key: "A=B" is not valid', fromFile({ key: "A=B" })],
  ["Use runtime/default, unconfined or localhost/PROFILE", armored("main", "web")],
  ["cannot be false beside hostPID", pod("web", { hostUsers: false, hostPID: true })],
  ["cannot be set for a whole pod", pod("web", { resources: { limits: { "example.com/gpu": "1" } } })],
  [
    'less than the limit of container "main"',
    app({ resources: { limits: { cpu: "2" } } }, { resources: { limits: { cpu: "1" } } }),
  ],
  [
    "less than the containers request",
    app({ resources: { requests: { cpu: "2" } } }, { resources: { requests: { cpu: "1" } } }),
  ],
  ["reference: is required", pod("web", { volumes: [{ name: "tools", image: {} }] })],
  ["names no container", armored("other", "unconfined")],
  ["differs from the container's appArmorProfile", armored("main", "localhost/web", UNCONFINED)],
])("%s", (error, object) => {
  expect(errorsOf(manifestText(object))).toEqual([expect.stringContaining(error)]);
});

test("a Job whose container always restarts gets a note", () => {
  const endless = job("work", {}, { containers: [idle("main", { restartPolicy: "Always" })] });
  expect(notesOf(manifestText(endless))).toEqual([expect.stringContaining("keeps the Job from completing")]);
});
