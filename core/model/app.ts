import type { ImagesByName } from "./exact-image";
import type { Declaration, Source } from "./manifest";

/** An App is a set of objects that are deployed, pruned and rolled back together. Each declaration names its app. */
export interface App {
  name: string;
  /** The app was last synced from this project. */
  project?: Project;
  /** The app was last synced from these folders. A sync of their sub-folders is for only a part of it. */
  folders?: string[];
  /** The last revisions, oldest first. Their objects are stored apart, and are read only for a rollback. */
  revisions: Revision[];
  /** By namespace: how far the app's Helm release there has come. */
  releases?: Record<string, Release>;
  /** The full names of the claims that the app has removed while their data stayed. */
  keptClaims?: string[];
}

/** A Project is the folder that gives an app its name when nothing else does. */
export interface Project {
  name: string;
  folder: string;
  /** This tells two projects of one name apart: it is the git repository, or the project that the folder is part of. */
  identity?: string;
  /** The manifests came from stdin, and `folder` is only where the command was typed. */
  piped?: boolean;
  /** That folder has manifests of its own, so it is a project and not just a place to type in. */
  hasManifests?: boolean;
}

export interface Revision {
  number: number;
  at: number;
  /** This says what made the revision, such as `sync: deployment/web updated`. */
  cause: string;
  /** The revision changed only Jobs, which a rollback leaves alone. */
  onlyJobs?: boolean;
  /** A rollback to the revision with this number made this one. */
  restores?: number;
  /** By `objectKey`: the images that the object's pods ran. Pinned ones are noted at once, and others at the next revision. */
  images: Record<string, ImagesByName>;
}

export type HookEvent = "install" | "upgrade";

/** Release is the state of the last install or upgrade of a chart's output. */
export interface Release {
  /** This identifies the objects that were given, apart from the values of Secrets. A rollback or deletion empties it. */
  digest: string;
  event: HookEvent;
  /** The step with this index has been applied. It is absent once the last step has succeeded. */
  step?: number;
  /** The step is a `pre-` hook's, and the app's last revision had this number when it was taken. */
  heldAt?: number;
  /** The release's own objects have been applied once, so what comes next is an upgrade. */
  installed: boolean;
  /** The upgrade began with none of the release's own objects on the node, but only its data. */
  restores?: boolean;
  /** This counts the hooks that were started, and gives each its `run`. */
  runs: number;
}

export type RevisionContents = { source: Source; declarations: Declaration[] }[];

/** An AppUpdate is stored in one transaction with the manifests that it goes with. */
export interface AppUpdate {
  name: string;
  /** It is absent to forget the app. */
  app?: App;
  /** A revision with no contents is dropped. */
  revisions: [number: number, contents: RevisionContents | undefined][];
}
