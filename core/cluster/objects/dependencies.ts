import type { ServiceAccountTokenProjection } from "kubernetes-types/core/v1";
import type { ObjectLookup } from "../../model/manifest";
import type { Pod } from "../../model/pod";
import type { DataKind } from "../../podspec/object-data";
import { type Reference, referencesOf } from "../../podspec/references";
import { sandboxError } from "../../podspec/setup-errors";
import { mountedVolumes } from "../../podspec/volumes";

/** A Dependency is something that a pod needs from its API server. Pods that need the same key share the answer. */
export type Dependency = { key: string; namespace: string } & (
  | { kind: DataKind; name: string }
  | { kind: "Services"; name?: string }
  | { kind: "claim"; name: string }
  | { kind: "RuntimeClass"; name: string }
  | { kind: "token"; audience?: string; seconds: number }
);

const DEFAULT_TOKEN_SECONDS = 3600;

export function dataDependency(kind: DataKind, namespace: string, name: string): Dependency {
  return { key: `${kind}/${namespace}/${name}`, kind, namespace, name };
}

/** Pods do not share a claim's answer, because by the time another pod asks, the name may be that of another claim. */
export function claimDependency({ metadata: { uid, namespace } }: Pod, name: string): Dependency {
  return { key: `claim/${uid}/${name}`, kind: "claim", namespace, name };
}

/**
 * Pods do not share a RuntimeClass's answer, because a pod keeps its runtime even if the class is deleted or recreated.
 */
export function runtimeClassDependency({ metadata: { uid, namespace }, spec }: Pod): Dependency | undefined {
  const name = spec.runtimeClassName;
  return name ? { key: `RuntimeClass/${uid}`, kind: "RuntimeClass", namespace, name } : undefined;
}

export function tokenDependency(
  { metadata: { uid, namespace } }: Pod,
  projection: ServiceAccountTokenProjection,
): Dependency {
  const { audience, expirationSeconds: seconds = DEFAULT_TOKEN_SECONDS } = projection;
  return { key: `token/${uid}/${seconds}/${audience ?? ""}`, kind: "token", namespace, audience, seconds };
}

/** Returns the API server's own Service, then the namespace's Services, which win if one has the same name. */
export function serviceDependencies({ metadata: { namespace }, spec }: Pod): Dependency[] {
  const all: Dependency = { key: `Services/${namespace}`, kind: "Services", namespace };
  const api: Dependency = {
    key: "Services/default/kubernetes",
    kind: "Services",
    namespace: "default",
    name: "kubernetes",
  };
  if (spec.enableServiceLinks === false) return [api];
  return namespace === "default" ? [all] : [api, all];
}

/** Returns what must be fetched before a pod can start. Even an optional Secret must be known to be absent. */
export function requiredDependencies(pod: Pod): Dependency[] {
  const tokens = mountedVolumes(pod)
    .flatMap((volume) => (volume.kind === "projected" ? volume.sources : []))
    .flatMap(({ serviceAccountToken: token }) => (token ? tokenDependency(pod, token) : []));
  const runtimeClass = runtimeClassDependency(pod);
  const referenced = referencedFor(pod, ["volume", "environment"]);
  return [...tokens, ...referenced, ...(runtimeClass ? [runtimeClass] : []), ...serviceDependencies(pod)];
}

/** Returns the imagePullSecrets. They are not required: a pull is tried without those that cannot be fetched. */
export function pullSecretDependencies(pod: Pod): Dependency[] {
  return referencedFor(pod, ["pull"]);
}

function referencedFor(pod: Pod, uses: Reference["use"][]): Dependency[] {
  return referencesOf(pod)
    .filter(({ use }) => uses.includes(use))
    .map(({ kind, name }) =>
      kind === "PersistentVolumeClaim"
        ? claimDependency(pod, name)
        : dataDependency(kind, pod.metadata.namespace, name),
    );
}

export function describeDependency(dependency: Dependency): string {
  switch (dependency.kind) {
    case "Services":
      return "the list of Services";
    case "token":
      return "a service account token";
    case "claim":
      return `the volume of the claim "${dependency.name}"`;
    default:
      return `${dependency.kind.toLowerCase()} "${dependency.name}"`;
  }
}

function notJoined(): never {
  throw sandboxError("the pod came from a cluster that this agent has not joined. Run podwright with --kubeconfig.");
}

/**
 * NOT_JOINED is the lookup for an API pod that an agent finds when it has no cluster. The pod's files stay as they are.
 */
export const NOT_JOINED: ObjectLookup = {
  configMap: notJoined,
  secret: notJoined,
  claim: notJoined,
  claimedVolume: notJoined,
  token: notJoined,
  linkedServices: notJoined,
};
