import { digest } from "../../lib/digest";
import { Failure, isFailure } from "../../lib/errors";
import { objectLabel } from "../../manifests/kinds";
import type { AcmeIssuer, AcmeSolver, ClusterIssuer, Issuer, SolverSelector } from "../../model/cert-manager";
import { fullName } from "../../model/pod";
import type { FrontDoorSettings } from "../../model/route";
import type { RouteObjects } from "../plan";
import { type DnsProvider, dnsProviderOf, type ReadSecret } from "./dns-providers";
import { isDnsName, isPublicName, isWildcard } from "./host-names";
import type { Problem } from "./key-pairs";

/** cert-manager looks for a ClusterIssuer's Secrets in its own namespace. */
const CLUSTER_SECRETS = "cert-manager";
const AUTHORITY_DIGITS = 8;
/** The kernel would refuse to start the proxy with a variable or argument of 128 KiB. */
const LONGEST_VALUE = 16 * 1024;

/** A Resolver is one of Traefik's: an account with an authority, and one kind of challenge. */
export interface Resolver extends Pick<AcmeIssuer, "server" | "email" | "preferredChain" | "profile"> {
  /** Issuers that are alike get the same name. It begins with `authorityOf(name)`. */
  name: string;
  caBundle?: string;
  binding?: { keyID: string; key: string };
  /** A resolver with no provider uses HTTP-01. */
  provider?: DnsProvider;
}

export interface Solver {
  selector: SolverSelector;
  isDns: boolean;
  resolver: Resolver | Problem;
}

export interface Issuers {
  /** These are the solvers of each ACME issuer. */
  solvers: Map<Issuer | ClusterIssuer, Solver[]>;
  /** This resolver is the one of `acmeEmail`. */
  fallback?: Resolver | Problem;
  resolvers: Map<string, Resolver>;
}

/** authorityOf returns a word that is the same for all resolvers of one ACME server. */
export function authorityOf(resolverName: string): string {
  return resolverName.slice(0, AUTHORITY_DIGITS + 1);
}

export function secretsNamespaceOf({ metadata }: Issuer | ClusterIssuer): string {
  return metadata.namespace || CLUSTER_SECRETS;
}

/** readIssuers translates the ACME issuers and `acmeEmail` into resolvers. It never throws. */
export function readIssuers(objects: RouteObjects, { acmeEmail, acmeServer, whyNoAcme }: FrontDoorSettings): Issuers {
  const issuers: Issuers = { solvers: new Map(), resolvers: new Map() };
  if (acmeEmail) {
    const resolver = named({ server: acmeServer, email: acmeEmail });
    issuers.fallback = whyNoAcme ? { problem: whyNoAcme } : issuers.resolvers.getOrInsert(resolver.name, resolver);
  }
  const providers = new Map<string, { provider: DnsProvider; label: string }>();
  const all = [...objects.all("ClusterIssuer"), ...objects.all("Issuer")];
  for (const issuer of all.sort((a, b) => (orderOf(a) < orderOf(b) ? -1 : 1))) {
    const acme = issuer.spec?.acme;
    if (!acme) continue;
    const label = objectLabel(issuer.kind, issuer.metadata);
    const resolve = (solver: AcmeSolver): Resolver | Problem => {
      if (whyNoAcme) return { problem: whyNoAcme };
      try {
        const resolver = resolverOf(acme, solver, secretReader(objects, secretsNamespaceOf(issuer)));
        const { provider } = resolver;
        // Traefik takes a provider's settings from its environment, so all resolvers share them.
        const first = provider && providers.getOrInsert(provider.name, { provider, label });
        if (first && !Bun.deepEquals(first.provider, provider))
          throw unusable(`the front door holds one ${provider.name} account, and ${first.label} gives other settings`);
        return issuers.resolvers.getOrInsert(resolver.name, resolver);
      } catch (error) {
        if (!isFailure(error, "usage")) throw error;
        return { problem: `${label}: ${error.message}` };
      }
    };
    const solvers = (acme.solvers ?? []).map((one) => ({
      selector: one.selector ?? {},
      isDns: !!one.dns01,
      resolver: resolve(one),
    }));
    issuers.solvers.set(issuer, solvers);
  }
  return issuers;
}

/**
 * resolverFor picks a solver as cert-manager does: one that lists the name, then the one with the longest zone, then the
 * one with most labels, then the first.
 */
export function resolverFor(solvers: Solver[], name: string, labels: Record<string, string>): Resolver | Problem {
  if (!isDnsName(name)) return { problem: `${name} is not a DNS name, so no authority is asked for it` };
  const ranked = solvers.flatMap((solver) => {
    const rank = rankOf(solver.selector, name, labels);
    return rank === undefined || (isWildcard(name) && !solver.isDns) ? [] : { solver, rank };
  });
  const resolver = ranked.sort((a, b) => b.rank - a.rank)[0]?.solver.resolver;
  if (!resolver) return { problem: `its issuer has no ${isWildcard(name) ? "dns01 " : ""}solver that selects ${name}` };
  if ("server" in resolver && !isPublicName(name) && !isPrivateAuthority(resolver))
    return { problem: `${name} is not a public name, so ${new URL(resolver.server).host} is not asked for it` };
  return resolver;
}

export function isPrivateAuthority({ server, caBundle }: Resolver): boolean {
  return caBundle !== undefined || !isPublicName(URL.parse(server)?.hostname ?? "");
}

/** rankOf returns undefined if the selector leaves the name out, and else a number that grows as it gets more specific. */
function rankOf(selector: SolverSelector, name: string, labels: Record<string, string>): number | undefined {
  const { dnsNames = [], dnsZones = [], matchLabels = {} } = selector;
  const isListed = dnsNames.includes(name);
  const zones = dnsZones.filter((zone) => `.${name}`.endsWith(`.${zone.replace(/\.$/, "")}`));
  const wanted = Object.entries(matchLabels);
  if (dnsNames.length > 0 && !isListed) return undefined;
  if (dnsZones.length > 0 && zones.length === 0) return undefined;
  if (wanted.some(([key, value]) => labels[key] !== value)) return undefined;
  return Number(isListed) * 1e6 + Math.max(0, ...zones.map((zone) => zone.length)) * 1e3 + wanted.length;
}

/** ClusterIssuers come first, so that no app's Issuer takes a DNS provider from them. */
function orderOf({ kind, metadata }: Issuer | ClusterIssuer): string {
  return `${kind} ${fullName(metadata)}`;
}

function resolverOf(acme: AcmeIssuer, { http01, dns01 }: AcmeSolver, read: ReadSecret): Resolver {
  const { server, email, preferredChain, profile, caBundle, externalAccountBinding: binding } = acme;
  if (URL.parse(server)?.protocol !== "https:") throw unusable("acme.server must be an https:// URL");
  if (acme.skipTLSVerify) throw unusable("skipTLSVerify is not supported. Put the server's authority in caBundle");
  if (!http01 && !dns01) throw unusable("a solver needs http01 or dns01");
  const resolver = named({
    server,
    email,
    preferredChain,
    profile,
    caBundle: caBundle ? Buffer.from(caBundle, "base64").toString() : undefined,
    binding: binding && { keyID: binding.keyID, key: read("keySecretRef", binding.keySecretRef) },
    provider: dns01 && dnsProviderOf(dns01, read),
  });
  const values = [server, email, preferredChain, profile, ...Object.values(resolver.binding ?? {})];
  for (const value of [...values, ...Object.values(resolver.provider?.env ?? {})])
    if (value && (value.length > LONGEST_VALUE || value.includes("\0")))
      throw unusable("one of its values or Secrets is not text, or is longer than 16 KiB");
  return resolver;
}

/** named gives a resolver a name that no Secret's value goes into, and that is valid in a variable's name. */
function named(resolver: Omit<Resolver, "name">): Resolver {
  const { server, email, preferredChain, profile, caBundle, binding, provider } = resolver;
  const account = digest(JSON.stringify([email, preferredChain, profile, caBundle, binding?.keyID, provider?.name]));
  return { name: `r${digest(server).slice(0, AUTHORITY_DIGITS)}${account.slice(0, 8)}`, ...resolver };
}

function secretReader(objects: RouteObjects, namespace: string): ReadSecret {
  return (field, reference) => {
    if (!reference) throw unusable(`${field} is required`);
    const { name, key = "" } = reference;
    const secret = objects.secret({ namespace, name });
    if (!secret) throw unusable(`${field}: Secret ${namespace}/${name} is not found`);
    const value = secret.data && Object.hasOwn(secret.data, key) && secret.data[key];
    if (!value) throw unusable(`${field}: Secret ${namespace}/${name} has no key "${key}"`);
    return Buffer.from(value, "base64").toString().trim();
  };
}

function unusable(reason: string): Failure {
  return new Failure("usage", reason);
}
