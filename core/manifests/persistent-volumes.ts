import type * as core from "kubernetes-types/core/v1";
import { volumeSourcesOf } from "../admission/persistent-volume";
import type { PersistentVolume } from "../model/manifest";
import type { Metadata } from "../model/pod";
import { checkOneOf, requireText, type TextRule } from "./checks/rules";
import { checkHostPath, checkShare } from "./checks/volumes";
import { checkAccessModes } from "./data";
import type { Field } from "./field";

const MOUNT_OPTION: TextRule = { test: (text) => !/[\s\p{Cc}]/u.test(text), wanted: "an option such as nfsvers=4.1" };

/** One that cannot be used is kept all the same, so that its claim waits and does not start on an empty folder. */
export function readPersistentVolume(root: Field<core.PersistentVolume>, metadata: Metadata): PersistentVolume {
  const spec = root.get("spec");
  const sources = volumeSourcesOf(spec.value ?? {});
  if (sources.length === 0) spec.error("does not say where the volume is. Add hostPath, local or nfs, with a path");
  else checkOneOf(spec, sources);
  checkAccessModes(spec.get("accessModes"));
  checkHostPath(spec.get("hostPath").get("path"));
  checkHostPath(spec.get("local").get("path"));
  checkShare(spec.get("nfs"));
  const options = spec.get("mountOptions");
  for (const option of options.items()) requireText(option, MOUNT_OPTION);
  if (options.items().length > 0 && !spec.get("nfs").present)
    options.note("are supported only for nfs, so no pod starts on this volume. Mount it on the host, and use hostPath");
  return { ...root.value, apiVersion: "v1", kind: "PersistentVolume", metadata };
}
