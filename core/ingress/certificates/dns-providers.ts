import { digest } from "../../lib/digest";
import { Failure } from "../../lib/errors";
import type { DnsSolver, SecretKey } from "../../model/cert-manager";

/** The proxy's pod has the `files` of `acmeSetup` in this folder. */
export const ACME_FILES = "/etc/acme";

/** A DnsProvider is one of Traefik's DNS providers, with the variables and files that it takes its settings from. */
export interface DnsProvider {
  name: string;
  env: Record<string, string | undefined>;
  files?: Record<string, string>;
}

/** A ReadSecret returns the value that a field refers to. It throws a Failure if there is none. */
export type ReadSecret = (field: string, reference: SecretKey | undefined) => string;

const SUPPORTED = "cloudflare, route53, digitalocean, cloudDNS, azureDNS, rfc2136 or acmeDNS";
const AZURE_CLOUDS: Record<string, string> = { AzureChinaCloud: "china", AzureUSGovernmentCloud: "usgovernment" };

/**
 * dnsProviderOf translates a solver of cert-manager's, or throws a Failure that says why it cannot. Credentials must
 * be in a Secret: the machine's own cloud identity is not lent to whoever writes an Issuer.
 */
export function dnsProviderOf(solver: DnsSolver, read: ReadSecret): DnsProvider {
  const { cloudflare, route53, digitalocean, cloudDNS, azureDNS, rfc2136, acmeDNS } = solver;
  if (cloudflare) {
    const { email, apiKeySecretRef, apiTokenSecretRef } = cloudflare;
    const env = apiKeySecretRef
      ? { CLOUDFLARE_EMAIL: email, CLOUDFLARE_API_KEY: read("apiKeySecretRef", apiKeySecretRef) }
      : { CLOUDFLARE_DNS_API_TOKEN: read("apiTokenSecretRef", apiTokenSecretRef) };
    return { name: "cloudflare", env };
  }
  if (route53) {
    const env = {
      AWS_ACCESS_KEY_ID: route53.accessKeyID ?? read("accessKeyIDSecretRef", route53.accessKeyIDSecretRef),
      AWS_SECRET_ACCESS_KEY: read("secretAccessKeySecretRef", route53.secretAccessKeySecretRef),
      AWS_REGION: route53.region ?? "us-east-1",
      AWS_HOSTED_ZONE_ID: route53.hostedZoneID,
      AWS_ASSUME_ROLE_ARN: route53.role,
    };
    return { name: "route53", env };
  }
  if (digitalocean)
    return { name: "digitalocean", env: { DO_AUTH_TOKEN: read("tokenSecretRef", digitalocean.tokenSecretRef) } };
  if (cloudDNS) {
    const env = {
      GCE_PROJECT: cloudDNS.project,
      GCE_ZONE_ID: cloudDNS.hostedZoneName,
      GCE_SERVICE_ACCOUNT: read("serviceAccountSecretRef", cloudDNS.serviceAccountSecretRef),
    };
    return { name: "gcloud", env };
  }
  if (azureDNS) {
    const env = {
      AZURE_AUTH_METHOD: "env",
      AZURE_CLIENT_ID: azureDNS.clientID,
      AZURE_CLIENT_SECRET: read("clientSecretSecretRef", azureDNS.clientSecretSecretRef),
      AZURE_TENANT_ID: azureDNS.tenantID,
      AZURE_SUBSCRIPTION_ID: azureDNS.subscriptionID,
      AZURE_RESOURCE_GROUP: azureDNS.resourceGroupName,
      AZURE_ZONE_NAME: azureDNS.hostedZoneName,
      AZURE_ENVIRONMENT: new Map(Object.entries(AZURE_CLOUDS)).get(azureDNS.environment ?? ""),
    };
    return { name: "azuredns", env };
  }
  if (rfc2136) {
    const { nameserver, tsigKeyName, tsigAlgorithm, tsigSecretSecretRef } = rfc2136;
    const signing = tsigKeyName && {
      RFC2136_TSIG_KEY: tsigKeyName,
      RFC2136_TSIG_SECRET: read("tsigSecretSecretRef", tsigSecretSecretRef),
      RFC2136_TSIG_ALGORITHM: tsigAlgorithmOf(tsigAlgorithm),
    };
    return { name: "rfc2136", env: { RFC2136_NAMESERVER: nameserver, ...signing } };
  }
  if (acmeDNS) {
    const file = `acme-dns-${digest(acmeDNS.host ?? "").slice(0, 8)}.json`;
    const env = { ACME_DNS_API_BASE: acmeDNS.host, ACME_DNS_STORAGE_PATH: `${ACME_FILES}/${file}` };
    return { name: "acme-dns", env, files: { [file]: read("accountSecretRef", acmeDNS.accountSecretRef) } };
  }
  const why = solver.webhook ? "a webhook solver needs a cluster" : "this DNS provider is not supported";
  throw new Failure("usage", `${why}. Use ${SUPPORTED}. With a CNAME, acmeDNS works for any provider`);
}

/** cert-manager's default is HMACMD5, which Traefik cannot sign with. */
function tsigAlgorithmOf(written = "HMACMD5"): string {
  const [, bits] = /^HMACSHA(1|256|512)$/i.exec(written) ?? [];
  if (!bits) throw new Failure("usage", "tsigAlgorithm must be HMACSHA1, HMACSHA256 or HMACSHA512");
  return `hmac-sha${bits}.`;
}
