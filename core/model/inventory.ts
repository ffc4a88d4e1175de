import type { App } from "./app";
import type { Declaration, HelmHook, ObjectRef, Source } from "./manifest";
import type { ObjectName } from "./pod";

/**
 * An Inventory lists what the manifests have put on the node. It has names, and no object's contents or annotations.
 * It is made only when a command asks, so it adds nothing to a `Snapshot`.
 */
export interface Inventory {
  /** They are sorted by name. */
  apps: AppEntry[];
  /** They are sorted by namespace, kind and name. */
  objects: ObjectEntry[];
  configs: ConfigView[];
}

export interface AppEntry extends Pick<App, "name" | "revisions" | "releases"> {
  /** The app was last synced from this project's folder. Stdin comes from none. */
  project?: string;
  /** The app has removed these claims, and their data is still there. */
  keptClaims: ObjectName[];
}

export interface ObjectEntry extends ObjectRef, Pick<Declaration, "app" | "line" | "release" | "run" | "pinnedImages"> {
  source: Source;
  /** A rendered object's `line` is in this file, and not in the source's. */
  file?: string;
  /** The agent in this process follows the source. */
  followed: boolean;
  hook?: HelmHook;
  /** A workload or Pod has these pods now, of any version. */
  podUids: string[];
}

/** A ConfigView shows a ConfigMap or a Secret by its keys, never by its values. */
export interface ConfigView extends ObjectRef {
  kind: "ConfigMap" | "Secret";
  /** A `Retained` one is in no manifest any more, and lasts only for the old pods that use it. */
  state: "InUse" | "Unused" | "Retained";
  app?: string;
  source?: Source;
  /** As in `ObjectEntry`. */
  file?: string;
  line?: number;
  /** Only a Secret has a type. */
  type?: string;
  immutable?: boolean;
  keys: string[];
  usedBy: ConfigUser[];
}

export interface ConfigUser {
  /** This is a workload or a pod, such as `cronjob/backup` or `pod/web-0`. */
  name: string;
  /** The pod belongs to this workload. */
  partOf?: string;
  /** `unused` is a volume that no container mounts. */
  uses: ("volume" | "environment" | "pull" | "unused")[];
}
