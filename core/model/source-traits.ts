import type { Source, SourceKind } from "./manifest";
import type { PolicySource } from "./policy";

/** What follows for a pod from where it came from. */
export interface SourceTraits {
  /** The kubelet's name for it, as in `kubernetes.io/config.source` and the `--host-*-sources` flags. */
  configSource: PolicySource;
  /** Where its ConfigMaps, Secrets, claims and Services are. */
  objects: "catalog" | "cluster";
  /** A scheduler placed it: its node affinity binds, and a rejection is final, so that it can be tried elsewhere. */
  scheduled: boolean;
  /** A cluster knows it only through a mirror pod. */
  mirrored: boolean;
  /** `sync` may delete it, and an edit makes a successor that is prepared before it is stopped. */
  local: boolean;
  /** An API server has filled in its defaults, so an absent probe delay means none. */
  defaulted: boolean;
  /** It stays ready while it stops: a cluster's proxies fall back on terminating pods that are still serving. */
  servesWhileStopping: boolean;
}

const STATIC = {
  objects: "catalog",
  scheduled: false,
  mirrored: true,
  local: true,
  defaulted: false,
  servesWhileStopping: false,
} as const;

const TRAITS: Record<SourceKind, SourceTraits> = {
  file: { ...STATIC, configSource: "file" },
  http: { ...STATIC, configSource: "http" },
  // What `sync` brings was read from a file too.
  sync: { ...STATIC, configSource: "file" },
  api: {
    configSource: "api",
    objects: "cluster",
    scheduled: true,
    mirrored: false,
    local: false,
    defaulted: true,
    servesWhileStopping: true,
  },
};

export function traitsOf({ source }: { source: Pick<Source, "kind"> }): SourceTraits {
  return TRAITS[source.kind];
}
