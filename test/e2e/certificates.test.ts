import { expect } from "bun:test";
import { readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect, type PeerCertificate } from "node:tls";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { run } from "../../scripts/tool";
import { pebbleSigner, startAuthority, TSIG } from "../support/acme";
import { docker } from "../support/engine";
import { eventually } from "../support/eventually";
import { echoApp, frontDoorNode } from "../support/front-door";
import { ingress } from "../support/ingress";
import { startLoad } from "../support/load";
import { rootTest } from "../support/needs";
import { secret } from "../support/pods";

const BINDING_KEY = Buffer.from("a key that binds an ACME account!").toString("base64url");
const CREDENTIALS = {
  ...secret("acme", { tsig: TSIG.secret, binding: BINDING_KEY }),
  metadata: { name: "acme", namespace: "cert-manager" },
};

const certManager = (kind, name, spec) => ({ apiVersion: "cert-manager.io/v1", kind, metadata: { name }, spec });
const issuer = (name, { server }, acme) =>
  certManager("ClusterIssuer", name, {
    acme: { server, email: "ann@example.com", caBundle: btoa(pebbleSigner.cert), ...acme },
  });
const dns01 = ({ host }) => ({
  rfc2136: {
    nameserver: host.address,
    tsigKeyName: TSIG.name,
    tsigAlgorithm: "HMACSHA256",
    tsigSecretSecretRef: { name: "acme", key: "tsig" },
  },
});
const site = (name, host, { from = "", secretName = `${name}-tls` } = {}) =>
  ingress(name, host, {
    to: "shop",
    annotations: from ? { "cert-manager.io/cluster-issuer": from } : {},
    tls: [{ hosts: [host], secretName }],
  });

/** Makes the authority's DNS server the machine's resolver, within the tests' mount namespace. */
async function resolveWith({ host }, folder: string) {
  writeFileSync(join(folder, "resolv.conf"), `nameserver ${host.address}\n`);
  await run("mount", "--bind", join(folder, "resolv.conf"), "/etc/resolv.conf");
  return { [Symbol.asyncDispose]: async () => void (await run("umount", "/etc/resolv.conf")) };
}

/** Returns the serial number of the host's certificate, and rejects unless that is valid under this root. */
function serialOf(servername: string, ca: string) {
  return new Promise<string>((resolve, reject) => {
    const socket = connect({ host: "127.0.0.1", port: 443, servername, ca }, () => {
      resolve((socket.getPeerCertificate() as PeerCertificate).serialNumber);
      socket.destroy();
    }).on("error", reject);
  });
}

const trusted = (host, authority) =>
  eventually(() => serialOf(host, authority.root), {
    what: `a certificate for ${host}`,
    timeoutMs: 60_000,
    context: authority.log,
  });

async function proxiesOf(node) {
  return (await node.containers())
    .filter(({ Command, State }) => Command === "traefik" && State === "running")
    .map(({ Id }) => Id);
}

async function succeeds(result) {
  const { code, stderr } = await result;
  expect(code, stderr).toBe(0);
}

rootTest(
  "with no agent, hosts get certificates by HTTP-01 and DNS-01 and keep them, and a failing one is ordered once",
  async () => {
    await using pebble = await startAuthority({
      externalAccountBindingRequired: true,
      externalAccountMACKeys: { ann: BINDING_KEY },
    });
    await using node = await frontDoorNode();
    await using _resolver = await resolveWith(pebble, node.dir);
    const hosts = ["shop.example.com", "private.example.com", "nas.home.example.com"];
    const serials = () => Promise.all(hosts.map((host) => trusted(host, pebble)));
    const certificateOf = async (name) => (await node.routes()).find(({ owner }) => owner.name === name).certificate;

    const externalAccountBinding = { keyID: "ann", keySecretRef: { name: "acme", key: "binding" } };
    const selector = { dnsZones: ["home.example.com", "private.example.com"] };
    const solvers = [{ http01: { ingress: { class: "nginx" } } }, { selector, dns01: dns01(pebble) }];
    await succeeds(
      node.sync([
        ...echoApp("shop"),
        CREDENTIALS,
        issuer("pebble", pebble, { solvers, externalAccountBinding }),
        site("shop", "shop.example.com", { from: "pebble" }),
      ]),
    );
    const [proxy] = await proxiesOf(node);
    const issuerRef = { kind: "ClusterIssuer", name: "pebble" };
    await succeeds(
      node.sync([
        certManager("Certificate", "home", { secretName: "home", dnsNames: ["*.home.example.com"], issuerRef }),
        site("nas", "nas.home.example.com", { secretName: "home" }),
        site("private", "private.example.com", { from: "pebble" }),
        site("wrong", "wrong.example.com", { from: "pebble" }),
      ]),
    );
    const issued = await serials();
    await eventually(async () => /connection refused/.test((await certificateOf("wrong")).problem), {
      what: "the authority's reason",
    });
    expect(await certificateOf("shop")).toEqual({ source: "acme", expiresAt: expect.any(Number) });

    await succeeds(node.sync(echoApp("shop", { version: "2" })));
    expect((await node.cli(["status", "--routes"])).stderr).toMatch(
      /wrong.example.com.*the order failed: connection: .*The next try is at/,
    );
    expect([pebble.orders(), await proxiesOf(node)]).toEqual([4, [proxy]]);

    const claim = join(node.stateDir, "claims/kube-system/front-door");
    expect(readdirSync(claim).map((name) => statSync(join(claim, name)).mode & 0o777)).toEqual([0o600, 0o600]);
    const { Path, Args } = await docker.getContainer(proxy).inspect();
    expect([Path, ...Args]).toEqual(["traefik"]);

    await succeeds(node.cli(["sync", "--delete", "ingress/wrong"]));
    await succeeds(node.cli(["restart", "-n", "kube-system", "deployment/front-door"]));
    expect(await proxiesOf(node)).not.toContain(proxy);
    expect(await serials()).toEqual(issued);

    // The engine's containers are gone, as after a move to another machine.
    for (const { Id } of await node.containers()) await docker.getContainer(Id).remove({ force: true });
    const moved = join(node.dir, "moved");
    renameSync(node.stateDir, moved);
    await succeeds(
      node.cli(["sync", "-"], {
        stdin: JSON.stringify(site("shop", "shop.example.com", { from: "pebble" })),
        env: { PODWRIGHT_STATE_DIR: moved },
      }),
    );
    expect([await serials(), pebble.orders()]).toEqual([issued, 4]);
  },
  180_000,
);

rootTest(
  "a host moves from a Secret to an issuer and on to another with no failed request, and is renewed with no agent",
  async () => {
    // Traefik renews a private authority's certificate 6 hours before its end, so this one is due at once.
    await using staging = await startAuthority();
    await using brief = await startAuthority({ certificateValidityPeriod: 3600 });
    await using node = await frontDoorNode();
    await using _resolver = await resolveWith(brief, node.dir);
    const host = "shop.example.com";
    const own = new TestAuthority();
    const ownSecret = () => {
      const { cert, key } = own.issue(host, [], { usages: ["server"], hosts: [host] });
      return secret("shop-tls", { "tls.crt": cert, "tls.key": key }, "kubernetes.io/tls");
    };
    const agent = await node.startAgent();
    const issuers = [
      issuer("staging", staging, { solvers: [{ http01: {} }] }),
      issuer("brief", brief, { solvers: [{ dns01: dns01(brief) }] }),
    ];
    await succeeds(node.sync([...echoApp("shop"), CREDENTIALS, ...issuers, ownSecret(), site("shop", host)]));
    const first = await serialOf(host, own.cert);

    const ca = [own.cert, staging.root, brief.root].join("\n");
    await using load = startLoad({ url: "https://127.0.0.1/version", tls: { ca, servername: host }, clients: 2 });
    await succeeds(node.sync([ownSecret()]));
    expect(await serialOf(host, own.cert)).not.toBe(first);
    expect(staging.orders()).toBe(0);

    await succeeds(node.sync([site("shop", host, { from: "staging" })]));
    await eventually(async () => (await node.routes())[0].certificate.source === "acme", { timeoutMs: 60_000 });
    await succeeds(node.sync([site("shop", host, { from: "brief" })]));
    const hasMoved = () => Promise.all(Array.from({ length: 20 }, () => serialOf(host, brief.root)));
    const [serial] = await eventually(hasMoved, {
      what: "the new certificate alone",
      timeoutMs: 60_000,
      context: () => agent.log(),
    });
    const { requests, failures } = await load.stop();
    expect([requests > 0, failures]).toEqual([true, []]);

    // The old certificate stands in until the agent has seen the new one. Only the fallback is then left in the file.
    const [proxy] = await proxiesOf(node);
    const { Pid } = (await docker.getContainer(proxy).inspect()).State;
    const file = `/proc/${Pid}/root/etc/podwright/routes/routes.yml`;
    await eventually(() => readFileSync(file, "utf8").match(/certFile/g).length === 1);

    // The proxy checks its certificates as it starts, and then every 10 minutes.
    await agent.stop("SIGKILL");
    process.kill(Pid, "SIGKILL");
    await eventually(async () => (await serialOf(host, brief.root)) !== serial, {
      what: "the renewal",
      timeoutMs: 60_000,
      context: brief.log,
    });
    expect([staging.orders(), brief.orders()]).toEqual([1, 2]);
  },
  180_000,
);
