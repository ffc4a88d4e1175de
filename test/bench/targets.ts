import type { Measure } from "./measures";
import type { ContenderName } from "./options";
import { median, type Results } from "./results";

/** A bound on the ratio of two medians, or with nothing `against` on the median itself. */
export interface Target {
  measure: Measure;
  column: string;
  relation: "≤" | "<" | "≥";
  bound: number;
  against?: { column: string; measure: Measure };
}

export interface Verdict extends Target {
  ratio?: number;
  outcome: "met" | "missed" | "failed";
}

function atMost(measure: Measure, column: string, bound: number, against: string): Target {
  return { measure, column, relation: "≤", bound, against: { column: against, measure } };
}

const STANDALONE: ContenderName[] = ["podwright-cni", "podwright-bridge"];

export const PEER_TARGETS: Target[] = [
  atMost("running", "podwright-cni", 0.95, "kubelet"),
  atMost("ready", "podwright-cni", 0.4, "kubelet"),
  atMost("allRunning", "podwright-cni", 0.8, "kubelet"),
  ...STANDALONE.flatMap((column): Target[] => [
    atMost("replacementReported", column, 1.1, "docker"),
    atMost("allDeleted", column, 1.1, "docker"),
    atMost("loadedCpu", column, 0.15, "kubelet"),
    atMost("stackMemory", column, 1.05, "kubelet"),
    atMost("idleRss", column, 0.5, "kubelet"),
    atMost("loadedRss", column, 0.5, "kubelet"),
    { measure: "scrapeCpu", column, relation: "≤", bound: 20 },
    { measure: "discoveredCpu", column, relation: "≤", bound: 20 },
  ]),
  atMost("running", "podwright-cri", 0.85, "kubelet"),
  atMost("ready", "podwright-cri", 0.45, "kubelet"),
  atMost("loadedCpu", "podwright-cri", 0.15, "kubelet"),
  atMost("stackMemory", "podwright-cri", 0.85, "kubelet"),
  atMost("allRunning", "podwright-cri", 1.05, "cri"),
  atMost("idleCpu", "podwright-cni", 1, "released"),
  atMost("idleRss", "podwright-cni", 1, "released"),
];

export const SERVICE_TARGETS: Target[] = STANDALONE.flatMap((column): Target[] => [
  { measure: "rulesFew", column, relation: "<", bound: 50 },
  { measure: "rulesMany", column, relation: "<", bound: 250 },
  { measure: "throughAddress", column, relation: "≥", bound: 0.9, against: { column, measure: "straightToPod" } },
]);

export const DNS_TARGETS: Target[] = STANDALONE.flatMap((column): Target[] => [
  { measure: "lookup", column, relation: "≤", bound: 1, against: { column, measure: "lookupCoreDns" } },
  { measure: "ownNames", column, relation: "≥", bound: 1, against: { column, measure: "ownNamesCoreDns" } },
  { measure: "outsideNames", column, relation: "≥", bound: 1, against: { column, measure: "outsideNamesCoreDns" } },
]);

export const POLICY_TARGETS: Target[] = STANDALONE.map((column) => ({
  measure: "underPolicy",
  column,
  relation: "≥",
  bound: 0.95,
  against: { column, measure: "withoutPolicy" },
}));

export function rolloutTargets(peer: string): Target[] {
  return STANDALONE.flatMap((column): Target[] => [
    atMost("update", column, 0.9, peer),
    { measure: "failedRequests", column, relation: "≤", bound: 0 },
    atMost("nodeMemory", column, 0.33, peer),
  ]);
}

export function routeTargets(peer: string): Target[] {
  return STANDALONE.flatMap((column): Target[] => [
    atMost("routeLive", column, 1, peer),
    {
      measure: "throughFrontDoor",
      column,
      relation: "≥",
      bound: 0.95,
      against: { column, measure: "throughOwnTraefik" },
    },
  ]);
}

/** Ten times the pods may cost half as much again for each, and a fifth more for one exit. That allows for no scan. */
export function scaleTargets(few: string, many: string): Target[] {
  const perPod = ["startCpuPerPod", "snapshotPerPod", "cpuPerPod", "heapPerPod"] as const;
  return [atMost("sync", many, 1.2, few), ...perPod.map((row) => atMost(row, many, 1.5, few))];
}

/** Flat is within a tenth. The first quarter is for warming up. */
export function soakTargets(early: string, late: string): Target[] {
  return (["rss", "anonymous", "descriptors"] as const).map((row) => atMost(row, late, 1.1, early));
}

/** Undefined when the run did not include both sides. */
export function judge(target: Target, { cells }: Results): Verdict | undefined {
  const [ours, theirs] = [
    cells[target.measure]?.[target.column],
    target.against ? cells[target.against.measure]?.[target.against.column] : { samples: [1], failures: [] },
  ];
  if (!ours || !theirs) return undefined;
  if (ours.failures.length + theirs.failures.length > 0) return { ...target, outcome: "failed" };
  const ratio = median(ours.samples) / median(theirs.samples);
  const met = { "≤": ratio <= target.bound, "<": ratio < target.bound, "≥": ratio >= target.bound }[target.relation];
  return { ...target, ratio, outcome: met ? "met" : "missed" };
}
