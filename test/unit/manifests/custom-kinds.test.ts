import { expect, test } from "bun:test";
import { CUSTOM_STRUCTS } from "../../../core/manifests/custom-schema";
import { kindNamed } from "../../../core/manifests/kinds";
import { STRUCTS } from "../../../core/manifests/schema";
import generated from "../../../core/manifests/schema.generated.json";
import { read } from "./support";

const manifest = (apiVersion, kind, spec = "{}") =>
  `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: {name: a}\nspec: ${spec}\n`;

test("custom structs replace no struct of Kubernetes, and name only types that exist", () => {
  expect(Object.keys(CUSTOM_STRUCTS).filter((name) => name in generated.types)).toEqual([]);
  const types = Object.values(CUSTOM_STRUCTS).flatMap(({ fields }) => Object.values(fields));
  const named = types.map((type) => type.replace(/^(\[\]|\{\})+/, "")).filter((type) => /^[A-Z]/.test(type));
  expect(named.filter((type) => !STRUCTS.has(type))).toEqual([]);
});

test.each([
  ["networking.k8s.io/v1", "Ingress", "{}", "default"],
  ["gateway.networking.k8s.io/v1", "HTTPRoute", "{}", "default"],
  ["gateway.networking.k8s.io/v1", "GRPCRoute", "{}", "default"],
  ["gateway.networking.k8s.io/v1beta1", "Gateway", "{}", "default"],
  ["gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "{from: [], to: []}", "default"],
  ["traefik.io/v1alpha1", "IngressRoute", "{routes: []}", "default"],
  ["traefik.containo.us/v1alpha1", "Middleware", "{}", "default"],
  ["cert-manager.io/v1", "Issuer", "{}", "default"],
  ["cert-manager.io/v1", "ClusterIssuer", "{}", ""],
  ["cert-manager.io/v1", "Certificate", "{secretName: a, issuerRef: {name: a}}", "default"],
])("%s %s is read", (apiVersion, kind, spec, namespace) => {
  expect(read(manifest(apiVersion, kind, spec))).toMatchObject({
    declarations: [{ kind, namespace, name: "a", object: { kind } }],
    notes: [],
  });
});

test.each([
  manifest("networking.istio.io/v1", "Gateway"),
  manifest("networking.internal.knative.dev/v1alpha1", "Certificate"),
  manifest("gateway.networking.k8s.io/v1alpha2", "TCPRoute"),
  manifest("extensions/v1beta1", "Ingress"),
  manifest("networking.k8s.io/v1beta1", "Ingress"),
  `${manifest("cert-manager.io/v1", "ClusterIssuer")}sops: {version: 3.9.0}`,
])("skipped with a note: %s", (text) => {
  expect(read(text)).toMatchObject({ declarations: [], errors: [], skipped: [{ field: "kind" }] });
});

test("a kind in the wrong case is an error, since skipping it could take a guard away", () => {
  expect(read(manifest("networking.k8s.io/v1", "ingress")).errors[0].message).toContain('Did you mean "Ingress"?');
  expect(read(manifest("helm.cattle.io/v1", "helmchart")).errors[0].message).toContain('Did you mean "HelmChart"?');
  expect(read(manifest("helm.toolkit.fluxcd.io/v2", "HelmRelase")).errors[0].message).toContain('"HelmRelease"?');
});

test("an unknown field is a note, and the object remembers it", () => {
  const text = manifest("traefik.io/v1alpha1", "IngressRoute", "{routes: [{match: x, midlewares: [{name: a}]}]}");
  expect(read(text)).toMatchObject({
    declarations: [{ object: { spec: { routes: [{ match: "x" }] }, unknownFields: ["spec.routes[0].midlewares"] } }],
    notes: [{ message: expect.stringContaining('Did you mean "middlewares"?') }],
  });
});

test("a free-form spec is kept as it is written", () => {
  const { declarations } = read(
    manifest("traefik.io/v1alpha1", "Middleware", "{a: {b: [1, x, true], c: null, d: {}}}"),
  );
  expect(declarations[0].object.spec).toEqual({ a: { b: [1, "x", true], d: {} } });
});

test("plural and short names", () => {
  const words = ["ing", "ingresses", "httproutes", "gateways", "gtw", "cert"];
  expect(words.map(kindNamed)).toEqual(["Ingress", "Ingress", "HTTPRoute", "Gateway", "Gateway", "Certificate"]);
});
