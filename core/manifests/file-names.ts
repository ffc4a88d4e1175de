import { basename } from "node:path";

export const KUSTOMIZATION_NAMES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

export function isKustomizationName(file: string): boolean {
  return KUSTOMIZATION_NAMES.includes(basename(file));
}

export function isChartFile(file: string): boolean {
  return basename(file) === "Chart.yaml";
}
