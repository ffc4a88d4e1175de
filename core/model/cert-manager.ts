import type { TolerantObject } from "./route-objects";

export interface SecretKey {
  name: string;
  key?: string;
}

/** DnsSolver has cert-manager's fields for each DNS provider that the front door can use. */
export interface DnsSolver {
  cloudflare?: { email?: string; apiKeySecretRef?: SecretKey; apiTokenSecretRef?: SecretKey };
  route53?: {
    region?: string;
    hostedZoneID?: string;
    role?: string;
    accessKeyID?: string;
    accessKeyIDSecretRef?: SecretKey;
    secretAccessKeySecretRef?: SecretKey;
  };
  digitalocean?: { tokenSecretRef?: SecretKey };
  cloudDNS?: { project?: string; hostedZoneName?: string; serviceAccountSecretRef?: SecretKey };
  azureDNS?: {
    clientID?: string;
    clientSecretSecretRef?: SecretKey;
    subscriptionID?: string;
    tenantID?: string;
    resourceGroupName?: string;
    hostedZoneName?: string;
    environment?: string;
  };
  rfc2136?: { nameserver?: string; tsigKeyName?: string; tsigAlgorithm?: string; tsigSecretSecretRef?: SecretKey };
  acmeDNS?: { host?: string; accountSecretRef?: SecretKey };
  webhook?: unknown;
}

export interface SolverSelector {
  dnsNames?: string[];
  dnsZones?: string[];
  matchLabels?: Record<string, string>;
}

export interface AcmeSolver {
  selector?: SolverSelector;
  http01?: unknown;
  dns01?: DnsSolver;
}

export interface AcmeIssuer {
  server: string;
  email?: string;
  /** It is in base64. */
  caBundle?: string;
  skipTLSVerify?: boolean;
  preferredChain?: string;
  profile?: string;
  externalAccountBinding?: { keyID: string; keySecretRef: SecretKey };
  solvers?: AcmeSolver[];
}

export interface IssuerSpec {
  acme?: AcmeIssuer;
  ca?: { secretName: string };
  selfSigned?: unknown;
}

export interface IssuerRef {
  name: string;
  kind?: string;
  group?: string;
}

export interface CertificateSpec {
  secretName: string;
  issuerRef: IssuerRef;
  commonName?: string;
  dnsNames?: string[];
}

export type Issuer = TolerantObject<"Issuer", IssuerSpec>;
/** It is in no namespace, so its `namespace` is empty. */
export type ClusterIssuer = TolerantObject<"ClusterIssuer", IssuerSpec>;
export type Certificate = TolerantObject<"Certificate", CertificateSpec>;

export type CertManagerObject = Issuer | ClusterIssuer | Certificate;
