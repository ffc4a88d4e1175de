import { basename } from "node:path";

export const CHART_NAME = "Chart.yaml";
export const KUSTOMIZATION_NAMES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

export function isKustomizationName(file: string): boolean {
  return KUSTOMIZATION_NAMES.includes(basename(file));
}

export function isChartFile(file: string): boolean {
  return basename(file) === CHART_NAME;
}
