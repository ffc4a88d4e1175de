import type { Declaration } from "../model/manifest";
import { BACKOFF_LIMIT_ANNOTATION, fullName } from "../model/pod";
import type { StoredManifest } from "../model/store";
import { isWorkload, isWorkloadKind, type Workload } from "../model/workload";

/** Format 1 stored only a workload's pods, and a synced one has no file to read again. This gives it its workload. */
export function withWorkloads(manifest: StoredManifest): StoredManifest {
  const owns = new Set(manifest.owns);
  const declarations = manifest.declarations.map((declaration) => {
    const workload = declaration.objects.some(isWorkload) ? undefined : workloadOf(declaration);
    if (!workload) return declaration;
    if (declaration.objects.some(({ kind, metadata }) => kind === "Pod" && owns.has(`Pod/${fullName(metadata)}`))) {
      owns.add(`${declaration.kind}/${fullName(declaration)}`);
    }
    return { ...declaration, objects: [{ ...workload, recovered: true }, ...declaration.objects] };
  });
  return { ...manifest, declarations, owns: [...owns].sort() };
}

/** It goes on as it did: its pods all run at once, and each of a Job's has its own limit. */
function workloadOf({ kind, namespace, name, objects }: Declaration): Workload | undefined {
  const metadata = { namespace, name };
  if (!isWorkloadKind(kind) || kind === "CronJob") return undefined;
  if (kind !== "Job")
    return { kind, metadata, spec: kind === "StatefulSet" ? { podManagementPolicy: "Parallel" } : {} };
  const backoffLimitPerIndex = Number(objects[0]?.metadata.annotations?.[BACKOFF_LIMIT_ANNOTATION] ?? 0);
  const limit = objects.length > 1 ? { backoffLimitPerIndex } : { backoffLimit: backoffLimitPerIndex };
  return { kind, metadata, spec: { parallelism: objects.length, ...limit } };
}
