import { expect, test } from "bun:test";
import { formatDiagnostic } from "../../../core/model/manifest";
import { manifestText } from "../../support/pods";
import { endpointSlice } from "../../support/services";
import { notesOf, objectsOf, read } from "./support";

const slice = (addresses, more = {}) => manifestText(endpointSlice("db", addresses, more));
const endpoints = (subset) =>
  manifestText({ apiVersion: "v1", kind: "Endpoints", metadata: { name: "db" }, subsets: [subset] });

test("what a cluster exports is read with no note", () => {
  const where = { nodeName: "a", targetRef: { kind: "Pod", name: "db-0" } };
  const conditions = { ready: true, serving: true, terminating: false };
  const sources = [
    slice([], { endpoints: [{ addresses: ["192.0.2.1"], conditions, zone: "a", ...where }] }),
    slice([], { endpoints: null, ports: null }),
    endpoints({ addresses: [{ ip: "192.0.2.1", ...where }], ports: [{ port: 80 }] }),
  ];
  expect(sources.map((source) => [objectsOf(source).length, notesOf(source)])).toEqual(sources.map(() => [1, []]));
});

test.each([
  ["loopback", slice(["127.0.0.1"]), 'addresses[0]: "127.0.0.1" is not valid'],
  ["a link-local address", endpoints({ addresses: [{ ip: "169.254.0.9" }] }), "is not valid"],
  ["a name for an address", endpoints({ notReadyAddresses: [{ ip: "db.example.test" }] }), "Use an IP address"],
  ["no address", slice([], { endpoints: [{ addresses: [] }] }), "Add an address"],
  ["a bad hostname", slice([], { endpoints: [{ addresses: ["192.0.2.1"], hostname: "a.b" }] }), "hostname"],
  ["a bad port", endpoints({ ports: [{ port: 70_000 }] }), "cannot be 70000"],
])("%s is an error", (_case, source, message) => {
  expect(read(source).errors.map(formatDiagnostic)).toEqual([expect.stringContaining(message)]);
});

test.each([
  [slice(["db.example.test"], { addressType: "FQDN" }), "FQDN has no effect"],
  [slice([], { metadata: { name: "db" } }), "belongs to no Service"],
  [slice([], { endpoints: [{ addresses: ["192.0.2.1", "192.0.2.2"] }] }), "only an endpoint's first address"],
])("note %#", (source, note) => {
  expect(notesOf(source)).toEqual([expect.stringContaining(note)]);
});
