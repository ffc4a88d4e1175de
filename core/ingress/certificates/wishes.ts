import { objectLabel } from "../../manifests/kinds";
import type { Certificate, ClusterIssuer, Issuer, IssuerRef } from "../../model/cert-manager";
import type { ObjectRef } from "../../model/manifest";
import { fullName, type ObjectName } from "../../model/pod";
import { keyOf } from "../../sources/entry";
import type { RouteObjects, TlsRequest } from "../plan";
import { covers, isDnsName, isPublicName, isWildcard, wildcardOf } from "./host-names";
import { type Issuers, resolverFor, secretsNamespaceOf } from "./issuers";
import { type Leaf, leafIn, type Problem } from "./key-pairs";

const GROUP = "cert-manager.io";
const NO_SOURCE = "Name a TLS Secret or an issuer, or set --acme-email";

/** A Supply is where a name's certificate comes from. */
export type Supply =
  | { kind: "secret"; leaf: Leaf; secret: ObjectName }
  | {
      kind: "acme";
      resolver: string;
      /** No object names an issuer, so the resolver is the one of `acmeEmail`. */
      isFallback?: true;
      /** The Secret that cert-manager would fill has this certificate already. It is served until there is a new one. */
      standIn?: Leaf;
    }
  /** With no `authority`, the certificate is self-signed. */
  | { kind: "issuer"; authority?: Leaf };

/** A Wish is one object's choice of a certificate for one name, which may be a wildcard. */
export interface Wish {
  owner: ObjectRef;
  app: string;
  name: string;
  supply: Supply;
}

export interface Wishes {
  wishes: Wish[];
  /** These say why a host's wish cannot be met, by host. */
  problems: Map<string, string>;
  /** These say what a host with no wish could do, by host. They do not apply if a wildcard covers it. */
  hints: Map<string, string>;
}

interface Context {
  objects: RouteObjects;
  issuers: Issuers;
}

/** An IssuerChoice is the issuer that an object names, and the labels that its solvers' selectors see. */
interface IssuerChoice {
  reference: IssuerRef;
  namespace: string;
  labels: Record<string, string>;
}

type Outcome = Pick<Wish, "name" | "supply"> | Problem | { hint: string };

/** readWishes finds a supply for each host of the requests. `isServed` tells whether a name covers any route's host. */
export function readWishes(context: Context, requests: TlsRequest[], isServed: (name: string) => boolean): Wishes {
  const result: Wishes = { wishes: [], problems: new Map(), hints: new Map() };
  const add = ({ owner, app = "" }: Pick<TlsRequest, "owner" | "app">, host: string, outcome: Outcome): void => {
    if ("supply" in outcome) result.wishes.push({ owner, app, ...outcome });
    else if ("problem" in outcome) result.problems.set(host, outcome.problem);
    else result.hints.set(host, outcome.hint);
  };
  for (const request of requests) {
    const secret = request.secret && context.objects.secret(request.secret);
    const leaf = secret && leafIn(secret);
    const certificate = request.secret && certificateFor(context.objects, request.secret);
    const listed = certificate ? namesOf(certificate) : leaf && "names" in leaf ? leaf.names : [];
    for (const host of request.hosts.length > 0 ? request.hosts : listed)
      if (request.hosts.length > 0 || !certificate || isServed(host))
        add(request, host, outcomeFor(context, request, host.toLowerCase(), leaf, certificate));
  }
  // A Certificate that no route refers to is often a proxy's default, or is copied between namespaces by an operator.
  for (const certificate of context.objects.all("Certificate")) {
    const owner = {
      kind: certificate.kind,
      namespace: certificate.metadata.namespace,
      name: certificate.metadata.name,
    };
    const app = context.objects.entries.get(keyOf(owner))?.declaration.app;
    const choice = choiceOf(certificate);
    if (!choice || !issuerNamed(context.objects, choice)?.spec?.acme) continue;
    for (const name of namesOf(certificate).filter(isServed)) {
      const outcome = fromIssuer(context, choice, name);
      add({ owner, app }, name, "problem" in outcome ? { hint: outcome.problem } : outcome);
    }
  }
  return result;
}

/** outcomeFor prefers an ACME issuer, which renews; then the Secret; then another issuer; then `acmeEmail`. */
function outcomeFor(
  context: Context,
  request: TlsRequest,
  host: string,
  leaf: Leaf | Problem | undefined,
  certificate: Certificate | undefined,
): Outcome {
  const names = certificate ? namesOf(certificate) : [host];
  const choice = certificate ? choiceOf(certificate) : choiceIn(context.objects, request);
  const issued =
    certificate && !covers(names, host)
      ? { problem: `${objectLabel(certificate.kind, certificate.metadata)} does not have ${host} in its dnsNames` }
      : choice && fromIssuer(context, choice, names.includes(host) ? host : wildcardOf(host));
  const usable = leaf && "names" in leaf && covers(leaf.names, host) ? leaf : undefined;
  if (issued && "supply" in issued && issued.supply.kind === "acme" && !(usable && issued.supply.isFallback))
    return { ...issued, supply: { ...issued.supply, standIn: usable } };
  if (usable && request.secret) return { name: host, supply: { kind: "secret", leaf: usable, secret: request.secret } };
  if (issued) return issued;
  const secret = request.secret && `Secret ${fullName(request.secret)}`;
  if (leaf) return "problem" in leaf ? leaf : { problem: `the certificate in ${secret} is not for ${host}` };
  if (context.issuers.fallback) return fromFallback(context, host, "no issuer is named");
  if (request.certResolver)
    return {
      hint: `certResolver ${request.certResolver} is unknown. Sync a ClusterIssuer of that name, or set --acme-email`,
    };
  return { hint: secret ? `${secret} is not found. Sync it, name an issuer, or set --acme-email` : NO_SOURCE };
}

function fromIssuer(context: Context, choice: IssuerChoice, name: string): Outcome {
  const { kind = "Issuer", group = GROUP } = choice.reference;
  if (group !== GROUP) return { problem: `the issuer ${choice.reference.name} is of ${group}, and needs a cluster` };
  const issuer = issuerNamed(context.objects, choice);
  const label = objectLabel(kind, {
    name: choice.reference.name,
    namespace: kind === "Issuer" ? choice.namespace : "",
  });
  if (!issuer) return fromFallback(context, name, `${label} is not found`);
  const solvers = context.issuers.solvers.get(issuer);
  if (solvers) {
    const resolver = resolverFor(solvers, name, choice.labels);
    return "problem" in resolver ? resolver : { name, supply: { kind: "acme", resolver: resolver.name } };
  }
  const { selfSigned, ca } = issuer.spec ?? {};
  if (!selfSigned && !ca) return { problem: `${label} needs a cluster: only acme, ca and selfSigned issuers are used` };
  if (!isDnsName(name)) return { problem: `${name} is not a DNS name` };
  if (!ca) return { name, supply: { kind: "issuer" } };
  const secretName = { namespace: secretsNamespaceOf(issuer), name: ca.secretName };
  const secret = context.objects.secret(secretName);
  if (!secret) {
    const advice = "Sync it with the authority's tls.crt and tls.key: podwright makes no Secret from a Certificate";
    return { problem: `${label}: Secret ${fullName(secretName)} is not found. ${advice}` };
  }
  const authority = leafIn(secret);
  return "problem" in authority ? authority : { name, supply: { kind: "issuer", authority } };
}

function fromFallback({ issuers: { fallback } }: Context, name: string, why: string): Outcome {
  if (!fallback) return { hint: `${why}. Sync it, or set --acme-email` };
  if ("problem" in fallback) return { hint: fallback.problem };
  if (isWildcard(name)) return { hint: `${why}, and a wildcard needs an issuer with a dns01 solver` };
  if (!isPublicName(name)) return { hint: `${why}, and --acme-email covers only public names` };
  return { name, supply: { kind: "acme", resolver: fallback.name, isFallback: true } };
}

function certificateFor(objects: RouteObjects, { namespace, name }: ObjectName): Certificate | undefined {
  return objects
    .all("Certificate")
    .find(({ metadata, spec }) => metadata.namespace === namespace && spec?.secretName === name);
}

function namesOf({ spec }: Certificate): string[] {
  const names = [...(spec?.dnsNames ?? []), spec?.commonName ?? ""].map((name) => name.toLowerCase());
  return [...new Set(names.filter(isDnsName))];
}

function choiceOf({ spec, metadata: { namespace, labels = {} } }: Certificate): IssuerChoice | undefined {
  return spec?.issuerRef && { reference: spec.issuerRef, namespace, labels };
}

/** choiceIn reads cert-manager's annotations, or else takes a `certResolver` for the name of an issuer. */
function choiceIn(objects: RouteObjects, { owner, annotations, certResolver }: TlsRequest): IssuerChoice | undefined {
  const labels = objects.entries.get(keyOf(owner))?.object.metadata.labels ?? {};
  const choice = (reference: IssuerRef): IssuerChoice => ({ reference, namespace: owner.namespace, labels });
  const annotation = (name: string): string | undefined => annotations[`${GROUP}/${name}`];
  const [clusterIssuer, issuer] = [annotation("cluster-issuer"), annotation("issuer")];
  if (clusterIssuer) return choice({ name: clusterIssuer, kind: "ClusterIssuer" });
  if (issuer) return choice({ name: issuer, kind: annotation("issuer-kind"), group: annotation("issuer-group") });
  if (!certResolver) return undefined;
  const candidates = ["Issuer", "ClusterIssuer"].map((kind) => choice({ name: certResolver, kind }));
  return candidates.find((candidate) => issuerNamed(objects, candidate));
}

function issuerNamed(
  objects: RouteObjects,
  { reference, namespace }: IssuerChoice,
): Issuer | ClusterIssuer | undefined {
  const { name, kind = "Issuer", group = GROUP } = reference;
  const object = objects.entries.get(keyOf({ kind, name, namespace: kind === "Issuer" ? namespace : "" }))?.object;
  return group === GROUP && (object?.kind === "Issuer" || object?.kind === "ClusterIssuer") ? object : undefined;
}
