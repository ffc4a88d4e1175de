import { dirname } from "node:path";
import { Failure } from "../../core/lib/errors";
import { type CondaProgram, findCondaProgram, installCondaProgram } from "./conda-program";

export const RENDER_TESTS = ["rendering", "homelab", "guide"].map((name) => `test/e2e/${name}.test.ts`);

const TOOLS: CondaProgram[] = [
  { name: "kustomize", version: "5.8.1" },
  { name: "helm", package: "kubernetes-helm", version: process.env.PODWRIGHT_TEST_HELM ?? "4.2.0" },
  { name: "sops", package: "go-sops", version: "3.13.1" },
  { name: "age-keygen", package: "age", version: "1.3.1" },
];

export async function installRenderTools(): Promise<void> {
  for (const tool of TOOLS) await installCondaProgram(tool, "the tests of rendering");
}

/** Returns a PATH that has kustomize, helm, sops and age-keygen. */
export function renderToolsPath(): string {
  const folders = TOOLS.map((tool) => {
    const program = findCondaProgram(tool);
    if (program) return dirname(program);
    const wayOut = "Put it on the PATH, or install micromamba, with which `npm test` gets it from conda-forge.";
    throw new Failure("failed", `${tool.name} is not installed. ${wayOut}`);
  });
  return [...folders, process.env.PATH].join(":");
}
