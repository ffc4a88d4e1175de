import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type ReadOptions, readManifest } from "../../../core/manifests/read";
import { podsOf as expand, templateClaimsOf } from "../../../core/manifests/workload-pods";
import { formatDiagnostic, type Manifest, type NodeObject } from "../../../core/model/manifest";
import type { Pod } from "../../../core/model/pod";
import { isWorkload } from "../../../core/model/workload";

export const EVERYTHING = readFileSync(join(import.meta.dir, "../../fixtures/manifests/everything.yaml"), "utf8");

export function read(source: string | Uint8Array, options: Partial<ReadOptions> = {}): Manifest {
  const bytes = typeof source === "string" ? Buffer.from(source) : source;
  return readManifest(bytes, { origin: "m.yaml", namespace: "default", validate: "strict", ...options });
}

export function errorsOf(source: string | Uint8Array): string[] {
  return read(source).errors.map(formatDiagnostic);
}

function readSound(source: string | Uint8Array, options?: Partial<ReadOptions>): Manifest {
  const manifest = read(source, options);
  if (manifest.errors.length > 0) throw new Error(manifest.errors.map(formatDiagnostic).join("\n"));
  return manifest;
}

export function notesOf(source: string, options?: Partial<ReadOptions>): string[] {
  return readSound(source, options).notes.map(formatDiagnostic);
}

/** Each workload is followed by the claims and pods that it stands for. */
export function objectsOf(source: string | Uint8Array, options?: Partial<ReadOptions>): NodeObject[] {
  return readSound(source, options).declarations.flatMap(({ object }) => {
    if (!object || !isWorkload(object)) return object ?? [];
    return [object, ...templateClaimsOf(object), ...expand(object)];
  });
}

export function podsOf(source: string, options?: Partial<ReadOptions>): Pod[] {
  return objectsOf(source, options).filter((object) => object.kind === "Pod");
}

/** `container` is line 8 and `spec` is line 9. */
export function pod({ container = "", spec = "" } = {}): string {
  return `apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
    - name: main
      image: web:1
      ${container}
  ${spec}
`;
}

/** `body` begins on line 4. */
export function object(kind: string, body: string, apiVersion = "v1"): string {
  return `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: {name: web}\n${body}\n`;
}

/** `spec` is line 5. */
export function workload(kind: string, spec = "", podSpec = kind === "Job" ? "restartPolicy: Never" : ""): string {
  const body = `spec:
  ${spec}
  ${kind === "Job" ? "" : "selector: {matchLabels: {app: web}}"}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: "web:1"}]
      ${podSpec}`;
  return object(kind, body, kind === "Job" ? "batch/v1" : "apps/v1");
}
