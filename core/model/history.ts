import { MINUTE } from "../lib/clock";
import type { Revision } from "./app";
import type { ContainerID } from "./container-id";
import type { PodEvent } from "./event";
import type { ObjectName } from "./pod";

/** A pod that has gone is remembered for this long. */
export const HISTORY_MS = 7 * 24 * 60 * MINUTE;

/** History is what a node remembers of its manifests' pods and its apps' revisions. It holds no log. */
export interface History {
  /** The pod that went first comes first. */
  pods: PastPod[];
  notes: RevisionNote[];
}

/** A PastPod is what is kept of a pod that was replaced or deleted. */
export interface PastPod extends ObjectName {
  /** A UID comes from the pod's content and returns with a rollback, so it takes `createdAt` to tell two pods apart. */
  uid: string;
  createdAt: number;
  goneAt: number;
  /** This says why the pod was deleted. */
  cause: string;
  /** The pod belonged to this workload, such as `deployment/web`. */
  workload?: string;
  /** The pod belonged to this run of a CronJob. */
  job?: string;
  app?: string;
  /** `logs` reads this container unless it is told another. */
  defaultContainer: string;
  /** These are the last two runs of each container, in the order of the containers and then of time. */
  runs: PastRun[];
  events: PodEvent[];
}

export interface PastRun {
  id: ContainerID;
  container: string;
  endedAt: number;
  /** This says how the run crashed, such as `exited with code 7`. It is absent if the run ended well or was stopped. */
  crash?: string;
  hasLog: boolean;
}

/** A KeptLog is the end of one run's log. */
export interface KeptLog extends ObjectName {
  container: string;
  /** Each line begins with its time and a space. Each character stands for one byte. */
  lines: string[];
  /** The log may have had earlier lines. */
  cut: boolean;
}

/** A RevisionNote tells one thing that happened to a revision of an app. */
export interface RevisionNote {
  app: string;
  revision: number;
  /** An app that is deleted and made again counts from 1 again, so the revision's time is part of its identity. */
  revisionAt: number;
  /** A note replaces the revision's earlier note with the same key, and counts it. */
  key: string;
  type: "Normal" | "Warning";
  message: string;
  at: number;
  count: number;
  /** The log of this run tells more. */
  run?: ObjectName & { id: ContainerID };
}

export function isNoteOf(note: RevisionNote, { number, at }: Revision): boolean {
  return note.revision === number && note.revisionAt === at;
}

/** HistoryReader needs no lock. What is damaged, or too old, counts as absent. */
export interface HistoryReader {
  read(): History;
  log(run: ContainerID): KeptLog | undefined;
}

/** HistoryStore keeps the history within its limits. No call throws, because a node can do without its history. */
export interface HistoryStore extends HistoryReader {
  hasLog(run: ContainerID): boolean;
  putLog(run: ContainerID, log: KeptLog): void;
  putPod(pod: PastPod): void;
  notesOf(app: string): RevisionNote[];
  putNotes(app: string, notes: RevisionNote[]): void;
  /** Removes what is too old, and the notes of all apps but these. */
  prune(apps: Iterable<string>): void;
}
