import { expect, test } from "bun:test";
import fc from "fast-check";
import { Zone } from "../../../core/dns/zone";
import { endpointSlice, objectsOf, service } from "../../support/services";
import { podWith } from "../../support/setup-context";

const NETWORK = { ranges: [], clients: [] };
const STATE = { allocations: { "default/db": { address: "10.96.0.7" } } };
const ports = [{ name: "pg", port: 5432, targetPort: "sql" }];
const containers = [{ name: "main", ports: [{ name: "sql", containerPort: 6000 }] }];

function record(index, { ready = true, app = "db", named = false, ...more } = {}) {
  const spec = { containers, ...(named && { hostname: `db-${index}`, subdomain: "db" }) };
  const conditions = [{ type: "Ready", status: ready ? "True" : "False" }];
  return {
    pod: podWith(spec, { name: `db-${index}`, uid: `uid-${index}`, labels: { app, tier: "data" } }),
    source: { kind: "sync" },
    status: { phase: "Running", podIP: `172.17.0.${index}`, conditions },
    ...more,
  };
}

/** Each record but the version's, with the Services' suffix cut short. */
function lines(objects, records = []) {
  const text = new Zone(objectsOf(...objects), STATE, records, "cluster.local").text(NETWORK);
  return JSON.parse(text.replaceAll(".default.svc.cluster.local", ".~"))
    .records.slice(1)
    .map(({ name, type, data }) => `${name} ${type} ${data.target ? `${data.port} ${data.target}` : data}`);
}

test("a Service with an address has A, PTR and SRV records, whether or not a pod is ready", () => {
  const own = [
    "db.~ A 10.96.0.7",
    "7.0.96.10.in-addr.arpa PTR db.~",
    "db.~ SRV 5432 db.~",
    "_pg._tcp.db.~ SRV 5432 db.~",
  ];
  expect(lines([service("db", { ports })])).toEqual(own);
  expect(lines([service("db", { ports })], [record(2), record(3, { named: true })])).toEqual([
    ...own,
    "db-3.db.~ A 172.17.0.3",
    "3.0.17.172.in-addr.arpa PTR db-3.db.~",
  ]);
});

test("a headless Service lists its ready pods, by hostname or else by address, with their own ports", () => {
  const pods = [record(2), record(3, { named: true }), record(4, { ready: false }), record(5, { app: "web" })];
  expect(lines([service("db", { clusterIP: "None", ports })], pods)).toEqual(
    [
      [2, "172-17-0-2"],
      [3, "db-3"],
    ].flatMap(([index, host]) => [
      `db.~ A 172.17.0.${index}`,
      `${host}.db.~ A 172.17.0.${index}`,
      `${index}.0.17.172.in-addr.arpa PTR ${host}.db.~`,
      `db.~ SRV 6000 ${host}.db.~`,
      `_pg._tcp.db.~ SRV 6000 ${host}.db.~`,
    ]),
  );
});

test.each([
  ["is not ready", { ready: false }, {}, false],
  ["is not ready but published", { ready: false }, { publishNotReadyAddresses: true }, true],
  ["is stopping", { deletion: { deadline: 0 } }, {}, false],
  ["has finished", { status: { phase: "Succeeded", podIP: "172.17.0.2" } }, { publishNotReadyAddresses: true }, false],
  ["is a cluster's", { source: { kind: "api" } }, {}, false],
])("whether a headless Service lists a pod that %s", (_case, pod, spec, listed) => {
  const found = lines([service("db", { clusterIP: "None", ...spec })], [record(2, pod)]);
  expect(found.includes("db.~ A 172.17.0.2")).toBe(listed);
});

test.each([
  ["DB.example.test.", "db.~ CNAME db.example.test"],
  ["192.0.2.9", "db.~ A 192.0.2.9"],
])("the ExternalName %s", (externalName, line) => {
  expect(lines([service("db", { type: "ExternalName", externalName })], [record(2)])).toEqual([line]);
});

test("a headless Service with no selector lists the ready addresses of its slices and Endpoints, once each", () => {
  const endpoints = [
    { addresses: ["192.0.2.1"], hostname: "first" },
    { addresses: ["192.0.2.2"], conditions: { ready: false } },
  ];
  const subsets = [{ addresses: [{ ip: "192.0.2.1" }, { ip: "192.0.2.3" }], notReadyAddresses: [{ ip: "192.0.2.4" }] }];
  const found = lines([
    service("db", { clusterIP: "None", selector: undefined }),
    endpointSlice("db", [], { endpoints }),
    endpointSlice("other", ["192.0.2.5"]),
    { kind: "Endpoints", metadata: { name: "db" }, subsets },
    { kind: "Endpoints", metadata: { name: "db", namespace: "far" }, subsets: [{ addresses: [{ ip: "192.0.2.6" }] }] },
  ]);
  expect(found.filter((line) => /^(first\.)?db.~ A/.test(line))).toEqual([
    "db.~ A 192.0.2.1",
    "first.db.~ A 192.0.2.1",
    "db.~ A 192.0.2.3",
  ]);
});

test("a zone that follows changes equals one that is made afresh, and says just when it has changed", () => {
  const objects = objectsOf(
    service("db", { ports }),
    service("peers", { clusterIP: "None", selector: { app: "db", tier: "data" } }),
    service("all", { clusterIP: "None", selector: { tier: "data" }, publishNotReadyAddresses: true }),
    service("web", { clusterIP: "None" }),
  );
  const step = fc.tuple(fc.integer({ min: 1, max: 6 }), fc.constantFrom("ready", "unready", "gone"));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
      const records = new Map();
      const zone = new Zone(objects, STATE, [], "cluster.local");
      for (const [index, state] of steps) {
        const traits = { ready: state === "ready", app: index > 4 ? "web" : "db", named: index % 2 === 0 };
        const [before, after] = [records.get(index), state === "gone" ? undefined : record(index, traits)];
        const was = zone.text(NETWORK);
        if (after) records.set(index, after);
        else records.delete(index);
        const changed = zone.update({ before, after });
        const afresh = new Zone(objects, STATE, [...records.values()], "cluster.local").text(NETWORK);
        expect([zone.text(NETWORK), changed]).toEqual([afresh, afresh !== was]);
      }
    }),
    { seed: 1, numRuns: 50 },
  );
});
