import { expect, test } from "bun:test";
import { acmeSetup } from "../../../core/ingress/certificates/acme-setup";
import { isPublicName } from "../../../core/ingress/certificates/host-names";
import { readIssuers, resolverFor } from "../../../core/ingress/certificates/issuers";
import { DEFAULT_FRONT_DOOR_SETTINGS as SETTINGS } from "../../../core/model/route";
import { errorsOf } from "../manifests/support";
import { catalogOf, certManager, clusterIssuer, SERVER, secret } from "./certificates-bench";

const ref = { name: "dns", key: "token" };
const TOKEN = secret("dns", { token: "s3cr3t-token\n" }, "cert-manager");
const setupOf = (objects, settings = {}) => acmeSetup(catalogOf(objects), { ...SETTINGS, ...settings });
const withDns = (dns01, name = "le") => clusterIssuer(name, { solvers: [{ dns01 }] });
const optionsOf = ({ args }) => args.map((arg) => arg.replace(/^--certificatesResolvers\.\w+\.acme\./, ""));

function pick(objects, name, labels = {}) {
  const { solvers } = readIssuers(catalogOf(objects), SETTINGS);
  return resolverFor([...solvers.values()].at(-1), name, labels);
}

test("with no issuer and no e-mail address there is no resolver", () => {
  const certificate = certManager("Certificate", "web", { secretName: "web", issuerRef: { name: "gone" } });
  expect(setupOf([certificate, certManager("Issuer", "own", { selfSigned: {} })])).toEqual({
    args: [],
    env: {},
    files: {},
  });
});

test("a node that cannot use ACME has no resolver", () => {
  const settings = { acmeEmail: "me@example.com", acmeServer: SERVER, whyNoAcme: "no root" };
  expect(setupOf([clusterIssuer("le")], settings).args).toEqual([]);
});

test("an e-mail address gives a resolver for HTTP-01, and stays text", () => {
  expect(optionsOf(setupOf([], { acmeEmail: "$(HOME)@example.com", acmeServer: SERVER }))).toEqual([
    "--log.format=json",
    "storage=/data/$(POD_UID).json",
    `caServer=${SERVER}`,
    "email=$$(HOME)@example.com",
    "keyType=EC256",
    "certificatesDuration=2160",
    "httpChallenge.entryPoint=web",
  ]);
});

test("a Certificate, a renamed issuer and a second one like it change nothing of the proxy", () => {
  const certificate = certManager("Certificate", "web", { secretName: "web", issuerRef: { name: "b" } });
  expect(setupOf([clusterIssuer("b"), clusterIssuer("c"), certificate])).toEqual(setupOf([clusterIssuer("a")]));
});

test.each([
  [{ cloudflare: { apiTokenSecretRef: ref } }, "cloudflare", "CLOUDFLARE_DNS_API_TOKEN"],
  [{ cloudflare: { email: "a@example.com", apiKeySecretRef: ref } }, "cloudflare", "CLOUDFLARE_API_KEY"],
  [{ route53: { accessKeyID: "id", secretAccessKeySecretRef: ref } }, "route53", "AWS_SECRET_ACCESS_KEY"],
  [{ digitalocean: { tokenSecretRef: ref } }, "digitalocean", "DO_AUTH_TOKEN"],
  [{ cloudDNS: { project: "p", serviceAccountSecretRef: ref } }, "gcloud", "GCE_SERVICE_ACCOUNT"],
  [{ azureDNS: { clientID: "c", clientSecretSecretRef: ref } }, "azuredns", "AZURE_CLIENT_SECRET"],
  [
    { rfc2136: { nameserver: "ns", tsigKeyName: "k", tsigAlgorithm: "HMACSHA256", tsigSecretSecretRef: ref } },
    "rfc2136",
    "RFC2136_TSIG_SECRET",
  ],
])("%j has its credential in a variable, and in no argument", (dns01, provider, variable) => {
  const setup = setupOf([withDns(dns01), TOKEN]);
  expect(optionsOf(setup)).toContain(`dnsChallenge.provider=${provider}`);
  expect(setup.env[variable]).toBe("s3cr3t-token");
  expect(setup.args.join()).not.toContain("s3cr3t");
});

test("acme-dns' accounts and a caBundle are files, and an account binding's key is a variable", () => {
  const solvers = [{ dns01: { acmeDNS: { host: "https://dns.example.net", accountSecretRef: ref } } }];
  const externalAccountBinding = { keyID: "kid", keySecretRef: ref };
  const setup = setupOf([clusterIssuer("le", { solvers, externalAccountBinding, caBundle: btoa("PEM") }), TOKEN]);
  const fileAt = (path) => setup.files[path.replace(/.*\/etc\/acme\//, "")];
  expect(fileAt(setup.env.ACME_DNS_STORAGE_PATH)).toBe("s3cr3t-token");
  expect(fileAt(setup.args.find((arg) => arg.includes("caCertificates")))).toBe("PEM");
  expect(optionsOf(setup)).toEqual(expect.arrayContaining(["eab.kid=kid", "certificatesDuration=24"]));
  expect(setup.args.join()).not.toContain("s3cr3t");
});

test.each([
  [withDns({ webhook: { solverName: "ovh" } }), "a webhook solver needs a cluster"],
  [withDns({ akamai: {} }), "this DNS provider is not supported"],
  [withDns({ route53: { region: "eu-west-1" } }), "accessKeyIDSecretRef is required"],
  [withDns({ azureDNS: { managedIdentity: {} } }), "clientSecretSecretRef is required"],
  [withDns({ cloudDNS: { project: "p" } }), "serviceAccountSecretRef is required"],
  [withDns({ digitalocean: { tokenSecretRef: { name: "other" } } }), "Secret cert-manager/other is not found"],
  [withDns({ digitalocean: { tokenSecretRef: { name: "dns", key: "constructor" } } }), 'has no key "constructor"'],
  [withDns({ rfc2136: { tsigKeyName: "k", tsigSecretSecretRef: ref } }), "tsigAlgorithm must be"],
  [clusterIssuer("le", { skipTLSVerify: true }), "Put the server's authority in caBundle"],
  [clusterIssuer("le", { server: "acme.example.net" }), "must be an https:// URL"],
  [clusterIssuer("le", { email: "a".repeat(20_000) }), "is not text"],
  [clusterIssuer("le", { solvers: [] }), "has no solver that selects"],
])("issuer %# gives no resolver", (issuer, problem) => {
  expect(pick([issuer, TOKEN], "shop.example.com").problem).toContain(problem);
  expect(setupOf([issuer, TOKEN]).args).toEqual([]);
});

test("an Issuer reads Secrets of its own namespace, and takes no provider from a ClusterIssuer", () => {
  const dns01 = { digitalocean: { tokenSecretRef: ref } };
  const own = certManager("Issuer", "a", withDns(dns01).spec);
  expect(pick([own, TOKEN], "a.example.com").problem).toContain("Secret default/dns is not found");
  const objects = [own, secret("dns", { token: "another" }), withDns(dns01, "z"), TOKEN];
  expect(pick(objects, "a.example.com").problem).toContain("holds one digitalocean account, and ClusterIssuer z");
  expect(setupOf(objects).env).toEqual({ DO_AUTH_TOKEN: "s3cr3t-token" });
});

test.each([
  ["shop.example.org", {}, "http"],
  ["*.example.org", {}, "its issuer has no dns01 solver that selects *.example.org"],
  ["example.com", {}, "cloudflare"],
  ["*.example.com", {}, "cloudflare"],
  ["notexample.com", {}, "http"],
  ["a.lab.example.com", {}, "digitalocean"],
  ["www.lab.example.com", {}, "http"],
  ["shop.example.org", { dns: "yes" }, "digitalocean"],
  ["nas.lan", {}, "nas.lan is not a public name, so acme.example.net is not asked for it"],
  ["10.0.0.1", {}, "10.0.0.1 is not a DNS name, so no authority is asked for it"],
])("the solver for %s with labels %j is: %s", (name, labels, expected) => {
  const digitalocean = { digitalocean: { tokenSecretRef: ref } };
  const solvers = [
    { http01: { ingress: { class: "nginx" } } },
    { selector: { dnsZones: ["example.com"] }, dns01: { cloudflare: { apiTokenSecretRef: ref } } },
    { selector: { dnsZones: ["lab.example.com"] }, dns01: digitalocean },
    { selector: { dnsNames: ["www.lab.example.com"] }, http01: {} },
    { selector: { matchLabels: { dns: "yes" } }, dns01: digitalocean },
  ];
  const { problem, provider } = pick([clusterIssuer("le", { solvers }), TOKEN], name, labels);
  expect(problem ?? provider?.name ?? "http").toBe(expected);
});

test("a private authority is asked for private names", () => {
  expect(pick([clusterIssuer("step", { server: "https://ca.lan/acme" })], "nas.lan").server).toBe(
    "https://ca.lan/acme",
  );
});

test("only names that a public authority can issue are public", () => {
  const names = [
    "a.local",
    "a.lan",
    "a.internal",
    "nas",
    "a.home.arpa",
    "10.0.0.1",
    "::1",
    "a_b.com",
    "*.com",
    "a.com",
  ];
  expect(names.filter(isPublicName)).toEqual(["a.com"]);
});

test("a manifest with a field of the wrong type is refused", () => {
  const certificate = certManager("Certificate", "web", { secretName: "web", issuerRef: { name: "a" }, dnsNames: "a" });
  expect(errorsOf(JSON.stringify(certificate))).toEqual([expect.stringContaining("spec.dnsNames")]);
});
