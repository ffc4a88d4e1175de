import { fullName, type ObjectName } from "../model/pod";

/** The kinds that are read, each with the short name that kubectl knows it by, if it has one. */
export const KINDS = {
  Pod: { apiVersion: "v1", shortName: "po" },
  ConfigMap: { apiVersion: "v1", shortName: "cm" },
  Secret: { apiVersion: "v1", shortName: undefined },
  PersistentVolumeClaim: { apiVersion: "v1", shortName: "pvc" },
  PersistentVolume: { apiVersion: "v1", shortName: "pv" },
  Service: { apiVersion: "v1", shortName: "svc" },
  Deployment: { apiVersion: "apps/v1", shortName: "deploy" },
  ReplicaSet: { apiVersion: "apps/v1", shortName: "rs" },
  StatefulSet: { apiVersion: "apps/v1", shortName: "sts" },
  DaemonSet: { apiVersion: "apps/v1", shortName: "ds" },
  Job: { apiVersion: "batch/v1", shortName: undefined },
  CronJob: { apiVersion: "batch/v1", shortName: "cj" },
} as const;

export type Kind = keyof typeof KINDS;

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

/** A PersistentVolume is in none, whatever its manifest says. */
export function namespaceFor(kind: Kind, given: string): string {
  return kind === "PersistentVolume" ? "" : given;
}

/** For a message: `Pod default/web`, or `PersistentVolume disk`. */
export function objectLabel(kind: string, name: ObjectName): string {
  return `${kind} ${name.namespace ? fullName(name) : name.name}`;
}

export function isKind(name: string): name is Kind {
  return Object.hasOwn(KINDS, name);
}

/** The kind that a word on the command line means: singular, plural or short, in any case. */
export function kindNamed(word: string): Kind | undefined {
  return Object.keys(KINDS)
    .filter(isKind)
    .find((kind) => [kind.toLowerCase(), `${kind.toLowerCase()}s`, KINDS[kind].shortName].includes(word.toLowerCase()));
}
