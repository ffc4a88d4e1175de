import { fullName, type ObjectName } from "../model/pod";

const GATEWAY_API = {
  apiVersion: "gateway.networking.k8s.io/v1",
  olderVersions: ["gateway.networking.k8s.io/v1beta1", "gateway.networking.k8s.io/v1alpha2"],
};
const TRAEFIK = { apiVersion: "traefik.io/v1alpha1", olderVersions: ["traefik.containo.us/v1alpha1"] };
const CERT_MANAGER = { apiVersion: "cert-manager.io/v1" };

/**
 * TOLERANT_KINDS come from projects that add fields and versions at their own pace. An unknown field of theirs is a
 * note, and is listed in the object's `unknownFields`. An object of an unknown version is skipped.
 */
const TOLERANT_KINDS = {
  Ingress: { apiVersion: "networking.k8s.io/v1", shortName: "ing" },
  HTTPRoute: { ...GATEWAY_API, shortName: undefined },
  GRPCRoute: { ...GATEWAY_API, shortName: undefined },
  Gateway: { ...GATEWAY_API, shortName: "gtw" },
  ReferenceGrant: { ...GATEWAY_API, shortName: "refgrant" },
  IngressRoute: { ...TRAEFIK, shortName: undefined },
  Middleware: { ...TRAEFIK, shortName: undefined },
  ServersTransport: { ...TRAEFIK, shortName: undefined },
  TLSOption: { ...TRAEFIK, shortName: undefined },
  SecurityPolicy: { apiVersion: "gateway.envoyproxy.io/v1alpha1", shortName: undefined },
  Issuer: { ...CERT_MANAGER, shortName: undefined },
  ClusterIssuer: { ...CERT_MANAGER, shortName: undefined },
  Certificate: { ...CERT_MANAGER, shortName: "cert" },
} as const;

/** The kinds that are read, each with the short name that kubectl knows it by, if it has one. */
export const KINDS = {
  Pod: { apiVersion: "v1", shortName: "po" },
  ConfigMap: { apiVersion: "v1", shortName: "cm" },
  Secret: { apiVersion: "v1", shortName: undefined },
  PersistentVolumeClaim: { apiVersion: "v1", shortName: "pvc" },
  PersistentVolume: { apiVersion: "v1", shortName: "pv" },
  Service: { apiVersion: "v1", shortName: "svc" },
  Endpoints: { apiVersion: "v1", shortName: "ep" },
  EndpointSlice: { apiVersion: "discovery.k8s.io/v1", shortName: undefined },
  Namespace: { apiVersion: "v1", shortName: "ns" },
  NetworkPolicy: { apiVersion: "networking.k8s.io/v1", shortName: "netpol" },
  Deployment: { apiVersion: "apps/v1", shortName: "deploy" },
  ReplicaSet: { apiVersion: "apps/v1", shortName: "rs" },
  StatefulSet: { apiVersion: "apps/v1", shortName: "sts" },
  DaemonSet: { apiVersion: "apps/v1", shortName: "ds" },
  Job: { apiVersion: "batch/v1", shortName: undefined },
  CronJob: { apiVersion: "batch/v1", shortName: "cj" },
  ...TOLERANT_KINDS,
} as const;

export type Kind = keyof typeof KINDS;
export type TolerantKind = keyof typeof TOLERANT_KINDS;

/** The kinds that stand for pods. */
export const POD_KINDS: readonly Kind[] = [
  "Pod",
  "Deployment",
  "ReplicaSet",
  "StatefulSet",
  "DaemonSet",
  "Job",
  "CronJob",
];

const KINDS_WITH_NO_NAMESPACE: readonly Kind[] = ["PersistentVolume", "Namespace", "ClusterIssuer"];

/** namespaceFor returns "" for a kind that is in no namespace, whatever its manifest says. */
export function namespaceFor(kind: Kind, given: string): string {
  return KINDS_WITH_NO_NAMESPACE.includes(kind) ? "" : given;
}

/** For a message: `Pod default/web`, or `PersistentVolume disk`. */
export function objectLabel(kind: string, name: ObjectName): string {
  return `${kind} ${name.namespace ? fullName(name) : name.name}`;
}

export function isKind(name: string): name is Kind {
  return Object.hasOwn(KINDS, name);
}

export function isTolerantKind(name: string): name is TolerantKind {
  return Object.hasOwn(TOLERANT_KINDS, name);
}

/** readsVersion tells whether objects of this kind are read in this `apiVersion`. */
export function readsVersion(kind: Kind, apiVersion: string): boolean {
  const versions: { apiVersion: string; olderVersions?: string[] } = KINDS[kind];
  return apiVersion === versions.apiVersion || !!versions.olderVersions?.includes(apiVersion);
}

function pluralOf(kind: Kind): string {
  return `${kind.toLowerCase().replace(/s$/, "se").replace(/cy$/, "cie")}s`;
}

/** The kind that a word on the command line means: singular, plural or short, in any case. */
export function kindNamed(word: string): Kind | undefined {
  return Object.keys(KINDS)
    .filter(isKind)
    .find((kind) => [kind.toLowerCase(), pluralOf(kind), KINDS[kind].shortName].includes(word.toLowerCase()));
}
