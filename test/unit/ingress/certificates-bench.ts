import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Certificates } from "../../../core/ingress/certificates/certificates";
import { formatDiagnostic } from "../../../core/model/manifest";
import { DEFAULT_FRONT_DOOR_SETTINGS } from "../../../core/model/route";
import { Catalog } from "../../../core/sources/catalog";
import { TestAuthority } from "../../../scripts/lab/test-authority";
import { MemoryStore } from "../../simulation/memory-store";
import { FakeClock } from "../../support/fake-clock";
import { openStore } from "../../support/store";
import { read } from "../manifests/support";

export const DAY = 24 * 60 * 60 * 1000;
export const SERVER = "https://acme.example.net/directory";
export const authority = new TestAuthority();

export function secret(name, values, namespace = "default") {
  return { apiVersion: "v1", kind: "Secret", metadata: { name, namespace }, stringData: values };
}

export function tlsSecret(name, { cert, key }, namespace = "default") {
  return secret(name, { "tls.crt": cert, "tls.key": key }, namespace);
}

export function certManager(kind, name, spec, metadata = {}) {
  return { apiVersion: "cert-manager.io/v1", kind, metadata: { name, ...metadata }, spec };
}

export function clusterIssuer(name, acme = {}) {
  return certManager("ClusterIssuer", name, { acme: { server: SERVER, solvers: [{ http01: {} }], ...acme } });
}

export function catalogOf(objects, catalog = new Catalog(new MemoryStore(), () => false)) {
  const { declarations, errors, notes } = read(objects.map((object) => JSON.stringify(object)).join("\n---\n") || "{}");
  if (objects.length > 0 && errors.length + notes.length > 0)
    throw new Error([...errors, ...notes].map(formatDiagnostic).join("\n"));
  const source = { kind: "sync" as const, origin: "m.yaml" };
  catalog.replace([{ source, declarations: declarations.map((one) => ({ ...one, app: "infra" })) }]);
  return catalog;
}

/** An Ingress of this app, with a route and a TLS request for each host. */
export function site(app, hosts, { secret = "", issuer = "", routed = hosts, ...more } = {}) {
  const owner = { kind: "Ingress", namespace: "default", name: app };
  const annotations = issuer ? { "cert-manager.io/cluster-issuer": issuer } : {};
  return {
    routes: routed.map((host) => ({ owner, app, host, path: "/", secure: true, routers: ["r"], backends: [] })),
    tls: [{ owner, app, hosts, annotations, secret: secret && { namespace: "default", name: secret }, ...more }],
  };
}

/** A Bench has a `Certificates` on real files. The test plays the proxy, in the formats of Traefik 3.7. */
export class Bench {
  readonly clock = new FakeClock(Date.now());
  readonly #stateDir = mkdtempSync(join(tmpdir(), "podwright-certificates-"));
  readonly store = openStore(this.#stateDir);
  readonly catalog = catalogOf([]);
  readonly folder = mkdtempSync(join(this.#stateDir, "claim-"));
  readonly settings = { ...DEFAULT_FRONT_DOOR_SETTINGS, acmeServer: SERVER };
  plan = { routes: [], tls: [] };
  proxies = [];
  log = [];
  replacements = 0;
  certificates: Certificates;

  constructor() {
    this.nextProcess();
  }

  nextProcess({ isAgent = true } = {}) {
    this.certificates?.stop();
    this.certificates = new Certificates({
      objects: this.catalog,
      settings: () => this.settings,
      plan: () => this.plan,
      proxies: () => this.proxies,
      replaceProxy: () => this.replacements++,
      dataFolder: this.folder,
      isAgent,
      store: this.store,
      clock: this.clock,
      logger: { warn() {} },
    });
    const log = this.log;
    const runtime = {
      logs: async (_id, { sinceMs = 0 }) =>
        (async function* () {
          for (const { at, entry } of log)
            if (at >= sinceMs) yield Buffer.from(`${new Date(at).toISOString()} ${JSON.stringify(entry)}\n`);
        })(),
    };
    return this.certificates.start(runtime);
  }

  declare(objects, ...sites) {
    catalogOf(objects, this.catalog);
    this.plan = { routes: sites.flatMap(({ routes }) => routes), tls: sites.flatMap(({ tls }) => tls) };
    this.certificates.config();
  }

  /** With `isSettled` false, the proxies that were there stay beside the new one. */
  startProxy(uid, isSettled = true) {
    const proxy = { uid, isSettled, container: undefined };
    this.proxies = [...this.proxies.map((old) => ({ ...old, isSettled: false })), proxy];
    this.certificates.beforeStart(uid, { uid: process.getuid(), gid: process.getgid() });
    proxy.container = { id: uid };
    if (isSettled) this.proxies = [proxy];
  }

  pair(hosts, days = 90) {
    const notBefore = this.clock.now() - 1000;
    return authority.issue(hosts[0], [], { hosts, usages: ["server"], notBefore, notAfter: notBefore + days * DAY });
  }

  /** These are the orders in the proxy's file. `isForced` marks one that is written as a TLS store. */
  get orders() {
    const { http, tls } = this.certificates.config();
    const order = (resolver, { main, sans = [] }, isForced) => ({ resolver, names: [main, ...sans], isForced });
    return [
      ...Object.values(http.routers).map(({ tls }) => order(tls.certResolver, tls.domains[0], false)),
      ...Object.values(tls.stores).flatMap(({ defaultGeneratedCert: one }) =>
        one ? order(one.resolver, one.domain, true) : [],
      ),
    ];
  }

  get ordered() {
    return this.orders.map(({ names }) => names.join(" ")).sort();
  }

  /** These are the certificates in the proxy's file. */
  get loaded() {
    return this.certificates.config().tls.certificates.map(({ certFile }) => certFile.trim());
  }

  view(host) {
    return this.certificates.views()(host);
  }

  storage(uid) {
    return JSON.parse(readFileSync(join(this.folder, `${uid}.json`), "utf8"));
  }

  heldBy(uid) {
    return Object.values(this.storage(uid))
      .flatMap(({ Certificates }) => Certificates?.map(({ domain }) => domain.main) ?? [])
      .sort();
  }

  issue(uid, { resolver, names }) {
    const { cert, key } = this.pair(names);
    const stored = this.storage(uid);
    stored[resolver] ??= { Account: { Email: "" }, Certificates: [] };
    stored[resolver].Certificates.push({
      domain: { main: names[0] },
      certificate: btoa(cert),
      key: btoa(key),
      Store: "default",
    });
    writeFileSync(join(this.folder, `${uid}.json`), JSON.stringify(stored));
    return cert.trim();
  }

  refuse({ resolver, names }, detail, message = "Unable to obtain ACME certificate for domains") {
    const error = `unable to generate a certificate for the domains [${names}]: error: one or more domains had a problem:\n[${names[0]}] invalid authorization: acme: error: 403 :: urn:ietf:params:acme:error:unauthorized :: ${detail}\n`;
    const entry = { level: "error", providerName: `${resolver}.acme`, error, domains: names, message };
    this.log.push({ at: this.clock.now(), entry });
  }

  [Symbol.dispose]() {
    this.certificates.stop();
    this.store.close();
    rmSync(this.#stateDir, { recursive: true });
  }
}
