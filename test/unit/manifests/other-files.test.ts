import { expect, test } from "bun:test";
import { read } from "./support";

test.each([
  ["renovate.json", '{"extends": ["config:base"]}', "unrelated"],
  ["tsconfig.json", '{\n  // why: so\n  "a": [1,],\n  /* b */\n}', "unrelated"],
  ["values-prod.yaml", "kind: DaemonSet\nreplicas: 1", "unrelated"],
  ["playbook.yml", "- hosts: all\n  tasks: []", "unrelated"],
  ["stack.yml", "version: '3'\nservices:\n  web: {build: .}", "compose"],
  ["compose.override.yaml", "services:\n  web: {ports: ['80']}", "compose"],
  ["Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0", "chart"],
  ["k.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", "kustomization"],
  ["flux.yaml", "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization", undefined],
  ["web.yaml", "metadata: {name: web}\nspec: {}", undefined],
  ["web.yaml", "apiversion: v1\nknid: Pod", undefined],
  ["web.yaml", "apiVers", undefined],
  ["web.yaml", "", undefined],
  ["web.json", '{"apiVers', undefined],
])("%s with %j is %s", (name, text, kind) => {
  const { other, errors } = read(text, { origin: `/my app/${name}` });
  expect(other).toBe(kind);
  if (other) expect(errors).toEqual([expect.objectContaining({ message: expect.not.stringContaining("kind: Pod") })]);
});

test("advice can be pasted", () => {
  const { errors } = read("services: {web: {image: web}}", { origin: "/my app/compose.yaml" });
  expect(errors[0].message).toEndWith("kompose convert -f '/my app/compose.yaml' --stdout | podwright sync -");
});
