// These are the cases of the five features of kubernetes-sigs/ingress-controller-conformance.
import { expect } from "bun:test";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { frontDoorNode } from "../support/front-door";
import { rootTest } from "../support/needs";
import { secret, shell } from "../support/pods";
import { backend, ingress, resource } from "../support/route-objects";
import { answerOf, answersTo, routedApp } from "../support/routed-app";
import { service } from "../support/services";
import { replicated } from "../support/workloads";

const PATH_RULES = [
  ["exact.test", "/foo", "exact", "Exact"],
  ["prefix.test", "/foo", "prefix"],
  ["prefix.test", "/aaa/bbb", "long"],
  ["prefix.test", "/aaa", "short"],
  ["mixed.test", "/foo", "prefix"],
  ["mixed.test", "/foo", "exact", "Exact"],
  ["slash.test", "/aaa/bbb/", "long"],
  ["slash.test", "/foo/", "exact", "Exact"],
];
const HOST_RULES = [
  ["*.foo.test", "/", "wildcard"],
  ["foo.bar.test", "/", "named", "Prefix", "http"],
];

const ANSWERS = {
  "exact.test/foo": "exact",
  "exact.test/foo/": 404,
  "exact.test/FOO": 404,
  "exact.test/bar": 404,
  "prefix.test/foo": "prefix",
  "prefix.test/foo/": "prefix",
  "prefix.test/FOO": 404,
  "prefix.test/aaa/bbb": "long",
  "prefix.test/aaa/bbb/ccc": "long",
  "prefix.test/aaa/ccc": "short",
  "prefix.test/aaaccc": 404,
  "mixed.test/foo": "exact",
  "slash.test/aaa/bbb": "long",
  "slash.test/aaa/bbb/": "long",
  "slash.test/foo": 404,
  "foo.bar.test/": "named",
  "subdomain.bar.test/": 404,
  "bar.foo.test/": "wildcard",
  "baz.bar.foo.test/": 404,
  "foo.test/": 404,
  "class.test/": 404,
};

const DEFAULT_REQUESTS = [
  ["GET", "my-host", "/"],
  ["GET", "my-host", "/sub-path"],
  ["POST", "some-host", "/"],
  ["PUT", "127.0.0.1", "/resource"],
  ["DELETE", "some-host", "/resource"],
  ["PATCH", "my-host", "/resource"],
];

const defaultBackend = (name) => resource("Ingress", "default", { defaultBackend: backend(name) });

rootTest(
  "Ingresses conform: paths, hosts, classes, the default backend and balancing",
  async () => {
    await using node = await frontDoorNode();
    const authority = new TestAuthority();
    const { cert, key } = authority.issue("foo.bar.test", [], { usages: ["server"], hosts: ["foo.bar.test"] });
    const nameServer = shell("main", "hostname > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait", {
      readinessProbe: { tcpSocket: { port: 8080 }, initialDelaySeconds: 0, periodSeconds: 1 },
    });
    const synced = await node.sync([
      ...routedApp(["exact", "prefix", "long", "short", "wildcard", "named"]),
      replicated("Deployment", "ten", { replicas: 10 }, { containers: [nameServer] }),
      service("ten", { ports: [{ port: 80, targetPort: 8080 }] }),
      secret("cert", { "tls.crt": cert, "tls.key": key }, "kubernetes.io/tls"),
      ingress("paths", PATH_RULES),
      ingress("hosts", HOST_RULES, undefined, { tls: [{ hosts: ["foo.bar.test"], secretName: "cert" }] }),
      ingress("class", [["class.test", "/", "exact"]], undefined, { ingressClassName: "some-other-class" }),
    ]);
    expect(synced).toMatchObject({ code: 0, stderr: expect.stringContaining("--ingress-class some-other-class") });
    expect(synced.stdout).not.toContain("class.test");
    expect(await answersTo(node, ANSWERS)).toEqual(ANSWERS);
    for (const url of ["https://foo.bar.test/", "http://foo.bar.test/", "http://bar.foo.test/"]) {
      const response = await node.ask(url, { tls: { ca: authority.cert, rejectUnauthorized: true } });
      expect((await response.json()).headers.host).toBe(new URL(url).host);
    }

    expect(await node.sync([defaultBackend("named")])).toMatchObject({ code: 0 });
    for (const [method, host, path] of DEFAULT_REQUESTS) {
      const headers = { "user-agent": "Go-http-client/1.1" };
      const response = await node.ask(`http://${host}${path}`, { method, headers });
      expect([...response.headers.keys()]).toEqual(
        expect.arrayContaining(["content-length", "content-type", "date", "server"]),
      );
      expect(await response.json()).toMatchObject({ service: "named", method, path, headers });
    }
    expect(await answerOf(await node.ask("http://exact.test/foo"))).toBe("exact");

    expect(await node.sync([defaultBackend("ten")])).toMatchObject({ code: 0 });
    const responses = [];
    for (let count = 0; count < 100; count++) {
      const response = await node.ask("http://balanced/");
      responses.push([response.status, await response.text()]);
    }
    expect(responses.filter(([status]) => status !== 200)).toEqual([]);
    expect(new Set(responses.map(([, pod]) => pod)).size).toBe(10);
  },
  120_000,
);
