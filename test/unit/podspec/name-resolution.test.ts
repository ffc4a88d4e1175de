import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import type { Service } from "../../../core/model/manifest";
import type { Pod, PodSpec } from "../../../core/model/pod";
import { hostsLines, hostsPatches, type Patch } from "../../../core/podspec/hosts-file";
import { hasOwnResolver, resolverFile } from "../../../core/podspec/resolv-conf";
import { serviceHosts } from "../../../core/services/endpoints";
import { serviceViews } from "../../../core/services/views";
import { objectsOf } from "../../support/services";
import { podWith } from "../../support/setup-context";

const NAMES_ONLY = { allocations: {}, namesOnly: "--proxy-mode is none" };

describe("Services", () => {
  const service = (spec: Service["spec"] = {}): Service => ({
    kind: "Service",
    metadata: { namespace: "default", name: "db" },
    spec: { selector: { app: "db" }, ports: [{ port: 5432 }], ...spec },
  });
  const member = (index: number, ready: boolean, metadata: Partial<Pod["metadata"]> = {}, phase = "Running"): Pod => ({
    ...podWith(
      { hostname: `db-${index}`, subdomain: "db" },
      { name: `db-${index}`, labels: { app: "db" }, ...metadata },
    ),
    status: { phase, podIP: `10.0.0.${index}`, conditions: [{ type: "Ready", status: ready ? "True" : "False" }] },
  });
  const pods = [
    member(3, true, { deletionTimestamp: "2025-01-01T00:00:00Z" }),
    member(2, false),
    member(1, true),
    member(4, false, {}, "Succeeded"),
    member(5, true, { namespace: "other" }),
    member(6, true, { labels: { app: "web" } }),
    { ...member(7, false), status: { phase: "Pending" } },
  ];
  const fullNames = ["db.default.svc.cluster.local", "db.default.svc", "db.default"];

  test("the view tells ready addresses from the others", () => {
    const address = (index: number) => ({ ip: `10.0.0.${index}`, pod: `db-${index}` });
    expect(serviceViews(objectsOf(service()), NAMES_ONLY, pods)).toMatchObject([
      {
        namespace: "default",
        name: "db",
        ports: ["5432/TCP"],
        ready: [address(1)],
        notReady: [address(2), address(3)],
      },
    ]);
  });

  test("the short name is for the Service's own namespace", () => {
    expect(serviceHosts(podWith(), { objects: objectsOf(service()), state: NAMES_ONLY, pods })).toEqual([
      { ip: "10.0.0.1", names: [...fullNames, "db"] },
    ]);
    expect(
      serviceHosts(podWith({}, { namespace: "other" }), { objects: objectsOf(service()), state: NAMES_ONLY, pods }),
    ).toEqual([{ ip: "10.0.0.1", names: fullNames }]);
  });

  test("publishNotReadyAddresses adds the others, in a stable order", () => {
    const hosts = serviceHosts(podWith(), {
      objects: objectsOf(service({ publishNotReadyAddresses: true })),
      state: NAMES_ONLY,
      pods,
    });
    expect(hosts.map(({ ip }) => ip)).toEqual(["10.0.0.1", "10.0.0.2", "10.0.0.3"]);
  });

  test("a headless Service names each pod", () => {
    expect(
      serviceHosts(podWith(), { objects: objectsOf(service({ clusterIP: "None" })), state: NAMES_ONLY, pods })[0],
    ).toEqual({
      ip: "10.0.0.1",
      names: [...fullNames, "db"].map((name) => `db-1.${name}`),
    });
  });

  test("no selector selects nothing", () => {
    expect(serviceHosts(podWith(), { objects: objectsOf(service({ selector: {} })), state: NAMES_ONLY, pods })).toEqual(
      [],
    );
  });

  test.each<[Partial<PodSpec>, number]>([
    [{ dnsPolicy: "Default" }, 0],
    [{ hostNetwork: true }, 0],
    [{ hostNetwork: true, dnsPolicy: "ClusterFirstWithHostNet" }, 1],
  ])("a client with %j gets %d lines", (spec, count) => {
    expect(serviceHosts(podWith(spec), { objects: objectsOf(service()), state: NAMES_ONLY, pods })).toHaveLength(count);
  });
});

describe("the hosts file", () => {
  const apply = (file: string, { offset, text }: Patch) =>
    file.slice(0, offset) + text + file.slice(offset + text.length);
  const entries = (file: string) =>
    file
      .split("\n")
      .map((line) => line.trimEnd())
      .filter((line) => line !== "" && !line.startsWith("#"));

  test("an alias wins over a Service", () => {
    const pod = podWith({ hostNetwork: true, hostAliases: [{ ip: "10.9.9.9", hostnames: ["db"] }] });
    const serviceHosts = [{ ip: "10.0.0.1", names: ["db.default", "db"] }];
    const lines = hostsLines({ pod, podIP: "10.0.0.5", nodeHosts: "127.0.0.1 node # db.default\n", serviceHosts });
    expect(entries(lines.join("\n"))).toEqual(["127.0.0.1 node # db.default", "10.9.9.9\tdb", "10.0.0.1\tdb.default"]);
  });

  test("after each byte written, a reader finds only whole lines, and all the old ones or all the new", () => {
    const line = fc
      .tuple(fc.constantFrom(1, 22, 133), fc.constantFrom("db", "web.default"))
      .map(([n, name]) => `10.0.0.${n}\t${name}`);
    const property = fc.property(fc.array(fc.uniqueArray(line), { maxLength: 8 }), (versions) => {
      const foreign = "10.5.5.5 added-by-the-container";
      let file = foreign;
      let before: string[] = [];
      for (const after of versions) {
        for (const { offset, text } of hostsPatches(file, before, after)) {
          for (const [index, character] of [...text].entries()) {
            file = apply(file, { offset: offset + index, text: character });
            const seen = new Set(entries(file));
            expect(seen.isSubsetOf(new Set([foreign, ...before, ...after]))).toBe(true);
            expect(seen.isSupersetOf(new Set(before)) || seen.isSupersetOf(new Set(after))).toBe(true);
          }
        }
        expect(entries(file).sort()).toEqual([foreign, ...after].sort());
        before = after;
      }
    });
    fc.assert(property, { seed: 1, numRuns: 50 });
  });

  test("it does not grow as addresses come and go", () => {
    let file = "";
    for (let turn = 100; turn < 250; turn++) {
      file = hostsPatches(file, [`10.0.0.${turn - 1}\tdb`], [`10.0.0.${turn}\tdb`]).reduce(apply, file);
    }
    expect(file.trimEnd().split("\n")).toHaveLength(2);
  });
});

describe("resolv.conf", () => {
  const stub = "nameserver 127.0.0.53\nsearch .\n";
  const real = "# comment\nnameserver 10.0.0.53\nsearch lan\noptions ndots:1 edns0\n";
  const dnsConfig = {
    nameservers: ["10.0.0.54"],
    searches: ["a.test", "lan"],
    options: [{ name: "ndots", value: "3" }],
  };

  test("is left to the engine when nothing is asked", () => {
    expect(hasOwnResolver(podWith({ dnsPolicy: "Default", dnsConfig: {} }))).toBe(false);
  });

  const cluster = { clusterDNS: ["10.96.0.10"], clusterDomain: "corp.test" };

  test("with cluster DNS, searches the cluster's names before the node's", () => {
    const search = "search default.svc.corp.test svc.corp.test corp.test lan";
    expect(resolverFile(podWith(), [stub, real], cluster)).toBe(`${search}\nnameserver 10.96.0.10\noptions ndots:5\n`);
    expect(resolverFile(podWith({ dnsConfig }), [real], cluster)).toBe(
      `${search} a.test\nnameserver 10.96.0.10\nnameserver 10.0.0.54\noptions ndots:3\n`,
    );
  });

  test.each([
    [{ dnsPolicy: "ClusterFirst" }, true],
    [{ dnsPolicy: "ClusterFirstWithHostNet", hostNetwork: true }, true],
    [{ dnsPolicy: "ClusterFirst", hostNetwork: true }, false],
    [{ dnsPolicy: "Default" }, false],
  ])("cluster DNS for %j is %p, and there is none without servers", (spec, used) => {
    expect(hasOwnResolver(podWith(spec), cluster)).toBe(used);
    expect(resolverFile(podWith(spec), [real], cluster).includes("10.96.0.10")).toBe(used);
    expect(resolverFile(podWith(spec), [real], { clusterDomain: "corp.test" })).toStartWith("search lan\n");
  });

  test("the cluster's domain names Services and pods in the hosts file", () => {
    const pod = podWith({ subdomain: "db" });
    const lines = hostsLines({ pod, podIP: "10.0.0.5", nodeHosts: "", serviceHosts: [], domain: "corp.test" });
    expect(lines).toContain("10.0.0.5\tweb.db.default.svc.corp.test\tweb");
    const member = { ...podWith({}, { labels: { app: "db" } }), status: { podIP: "10.0.0.1" } };
    const spec = { selector: { app: "db" }, publishNotReadyAddresses: true };
    const db = { kind: "Service", metadata: { namespace: "default", name: "db" }, spec } as const;
    expect(
      serviceHosts(pod, { objects: objectsOf(db), state: NAMES_ONLY, pods: [member] }, "corp.test")[0]?.names[0],
    ).toBe("db.default.svc.corp.test");
  });

  test("adds dnsConfig to the node's servers that the pod can reach", () => {
    expect(resolverFile(podWith({ dnsConfig }), [stub, real])).toBe(
      "search lan a.test\nnameserver 10.0.0.53\nnameserver 10.0.0.54\noptions ndots:3 edns0\n",
    );
    expect(resolverFile(podWith({ dnsConfig, hostNetwork: true }), [stub, real])).toContain("nameserver 127.0.0.53\n");
  });
});

test("a machine's domain line counts as its search domain", () => {
  const file = resolverFile(podWith({}), ["domain lan\nnameserver 10.0.0.53\n"], {
    clusterDNS: ["10.96.0.10"],
  });
  expect(file).toStartWith("search default.svc.cluster.local svc.cluster.local cluster.local lan\n");
});
