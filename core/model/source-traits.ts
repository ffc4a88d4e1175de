import type { Source, SourceKind } from "./manifest";
import type { PolicySource } from "./policy";

/** SourceTraits lists what differs between pods according to their source. */
export interface SourceTraits {
  /**
   * This is the kubelet's name for the source, as in `kubernetes.io/config.source` and the `--host-*-sources` flags.
   */
  configSource: PolicySource;
  /** The pod's ConfigMaps, Secrets, claims and Services are looked up here. */
  objects: "catalog" | "cluster";
  /**
   * A scheduler placed the pod. Its node affinity is enforced, and a rejection is final so that it can be tried
   * elsewhere.
   */
  scheduled: boolean;
  /** A cluster knows the pod only through a mirror pod. */
  mirrored: boolean;
  /** `sync` may delete the pod, and after an edit the new pod is prepared before the old one is stopped. */
  local: boolean;
  /** An API server has filled in the pod's defaults, so a probe with no initialDelaySeconds has no delay. */
  defaulted: boolean;
  /** The pod stays Ready while it stops, because a cluster's proxies fall back on terminating pods that still serve. */
  servesWhileStopping: boolean;
  /** A container with no seccompProfile gets the engine's default filter, whatever `--seccomp-default` says. */
  seccompDefault: boolean;
  /** The engine restarts a container that crashes, so the pod recovers with no agent. */
  restartedByEngine: boolean;
  /** The pod may be another tenant's, so it needs a login of its own for an image that a pod's login pulled. */
  needsOwnLogin: boolean;
  /**
   * The pod may be moved to a kubelet, so it gets that one's ways where a manifest's pod gets safer or kinder ones. For
   * example, its /etc/hosts is writable under a read-only root.
   */
  asKubelet: boolean;
}

const STATIC = {
  objects: "catalog",
  scheduled: false,
  mirrored: true,
  local: true,
  defaulted: false,
  servesWhileStopping: false,
  seccompDefault: true,
  restartedByEngine: false,
  needsOwnLogin: false,
  asKubelet: false,
} as const;

const TRAITS: Record<SourceKind, SourceTraits> = {
  file: { ...STATIC, configSource: "file" },
  http: { ...STATIC, configSource: "http" },
  // What `sync` brings was read from a file too.
  sync: { ...STATIC, configSource: "file" },
  system: { ...STATIC, configSource: "file", restartedByEngine: true },
  api: {
    configSource: "api",
    objects: "cluster",
    scheduled: true,
    mirrored: false,
    local: false,
    defaulted: true,
    servesWhileStopping: true,
    seccompDefault: false,
    restartedByEngine: false,
    needsOwnLogin: true,
    asKubelet: true,
  },
};

export function traitsOf({ source }: { source: Pick<Source, "kind"> }): SourceTraits {
  return TRAITS[source.kind];
}
