import type { AppUpdate } from "../model/app";
import type { ImagesByName } from "../model/exact-image";
import type { Declaration } from "../model/manifest";
import type { Policy } from "../model/policy";
import type { SyncResult } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import type { Entry } from "../sources/entry";
import type { HookOutcome } from "./release";
import type { History } from "./revisions";
import type { EngineImages } from "./rollback";

/** AppFacts is what a plan must know of the pods and the disk. `control/app-facts.ts` provides it. */
export interface AppFacts extends Omit<History, "now"> {
  outcomeOf(jobOrPod: Declaration): HookOutcome | undefined;
  /** Returns the UIDs of the pods of a workload or Pod that have another image under one of these names. */
  podsOffImages(entry: Entry, images: ImagesByName): string[];
  /** Tells whether a workload has rolled out, a Job has completed, or a Pod is ready. Other objects always are. */
  isReady(declaration: Declaration): boolean;
}

export interface PlanContext extends AppFacts, History {
  policy: Policy;
  engineImages?: EngineImages;
}

/** ObjectChange is what a sync does to one object. */
export interface ObjectChange {
  action: "create" | "update" | "unchanged" | "delete" | "absent";
  reason?: string;
  /** This is the request's declaration. For an object that the request does not name, it is the stored one. */
  declaration: Declaration;
  before?: Entry;
  after?: Entry;
  /** A rollback replaces the pods with these UIDs, because they run other images than it has chosen. */
  offImages?: string[];
  /** The object is a Helm hook that runs for this event. */
  hook?: string;
}

export interface SyncPlan extends Omit<SyncResult, "changes" | "revisions"> {
  /** The sync would leave the catalog like this. */
  after: Catalog;
  changes: ObjectChange[];
  apps: AppUpdate[];
  /** If this plan is one step of a Helm release, `whole` has all the steps that remain. */
  whole?: SyncPlan;
}
