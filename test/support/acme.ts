import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ACME_SERVERS, unpackPackages } from "../../scripts/lab/debian-image";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { eventually } from "./eventually";
import { otherHost } from "./other-host";
import { TestProcess } from "./process";

export const TSIG = { name: "acme", secret: btoa("a key that signs updates of the zone") };

/** This authority signs the certificate of each pebble's own HTTPS port, so an ACME client must trust it. */
export const pebbleSigner = new TestAuthority("pebble-port");

/** Names in example.com lead to the node. `wrong` leads to a host with no web server, and `private` nowhere. */
const zone = ({ address, nodeAddress }) => `$TTL 1
@ SOA ns hostmaster 1 60 60 60 1
@ NS ns
ns A ${address}
wrong A ${address}
private TXT "no address"
* A ${nodeAddress}
`;

const knotConfig = (folder, address) => `
server:
  listen: ${address}@53
  rundir: ${folder}
  udp-workers: 1
  tcp-workers: 1
database:
  storage: ${folder}
key:
  - id: ${TSIG.name}
    algorithm: hmac-sha256
    secret: ${TSIG.secret}
acl:
  - id: updates
    key: ${TSIG.name}
    action: update
zone:
  - domain: example.com
    file: ${folder}/zone
    acl: updates
`;

/**
 * Starts Debian's pebble and Knot on another host, from which pebble checks the node's port 80 and the zone example.com.
 * `settings` go into pebble's configuration. It needs root. Declare it with `await using`.
 */
export async function startAuthority(settings = {}, nodeNetwork?: string) {
  await using cleanUp = new AsyncDisposableStack();
  const host = cleanUp.use(await otherHost(nodeNetwork));
  const folder = mkdtempSync(join(tmpdir(), "acme-"));
  cleanUp.defer(() => rmSync(folder, { recursive: true }));
  await unpackPackages(ACME_SERVERS, folder);
  const file = (name, text) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const start = (command, env) => {
    const started = new TestProcess([...host.entry, ...command], { env });
    cleanUp.defer(async () => void (await started.stop("SIGKILL")));
    return started;
  };

  file("zone", zone(host));
  const libraries = readdirSync(join(folder, "usr/lib")).map((name) => join(folder, "usr/lib", name));
  const knot = start(
    [join(folder, "usr/sbin/knotd"), "--config", file("knot.conf", knotConfig(folder, host.address))],
    {
      LD_LIBRARY_PATH: libraries.join(":"),
    },
  );
  const { cert, key } = pebbleSigner.issue("pebble", [], { usages: ["server"], hosts: [host.address] });
  const config = {
    listenAddress: `${host.address}:14000`,
    managementListenAddress: `${host.address}:15000`,
    certificate: file("port.crt", cert),
    privateKey: file("port.key", key),
    httpPort: 80,
    tlsPort: 443,
    ...settings,
  };
  const flags = [
    "-config",
    file("pebble.json", JSON.stringify({ pebble: config })),
    "-dnsserver",
    `${host.address}:53`,
  ];
  const pebble = start([join(folder, "usr/bin/pebble"), ...flags], {
    PEBBLE_VA_NOSLEEP: "1",
    PEBBLE_WFE_NONCEREJECT: "0",
  });
  await knot.waitFor(/server started/);
  const getRoot = [
    "curl",
    "-sSf",
    "--cacert",
    file("signer.crt", pebbleSigner.cert),
    `https://${host.address}:15000/roots/0`,
  ];
  const root = await eventually(async () => (await host.run(getRoot)).stdout || undefined, {
    what: "pebble",
    context: () => pebble.log(),
  });

  const kept = cleanUp.move();
  return {
    host,
    server: `https://${host.address}:14000/dir`,
    /** The certificates that pebble issues lead to this one. */
    root,
    /** Counts the orders that pebble has got, for all names. */
    orders: () => pebble.log().match(/Added order/g)?.length ?? 0,
    log: () => pebble.log() + knot.log(),
    [Symbol.asyncDispose]: () => kept.disposeAsync(),
  };
}
