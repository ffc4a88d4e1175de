import type * as core from "kubernetes-types/core/v1";
import { volumeSourcesOf } from "../admission/persistent-volume";
import type { PersistentVolume } from "../model/manifest";
import type { Metadata } from "../model/pod";
import { checkOneOf } from "./checks/rules";
import { checkHostPath } from "./checks/volumes";
import { checkAccessModes } from "./data";
import type { Field } from "./field";

/** One that cannot be used is kept all the same, so that its claim waits and does not start on an empty folder. */
export function readPersistentVolume(root: Field<core.PersistentVolume>, metadata: Metadata): PersistentVolume {
  const spec = root.get("spec");
  const sources = volumeSourcesOf(spec.value ?? {});
  if (sources.length === 0) spec.error("does not say where the volume is. Add hostPath or local, with a path");
  else checkOneOf(spec, sources);
  checkAccessModes(spec.get("accessModes"));
  checkHostPath(spec.get("hostPath").get("path"));
  checkHostPath(spec.get("local").get("path"));
  return { ...root.value, apiVersion: "v1", kind: "PersistentVolume", metadata };
}
