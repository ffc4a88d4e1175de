import type * as core from "kubernetes-types/core/v1";
import type { Container, Volume } from "../../model/pod";
import { parseQuantity } from "../../model/quantity";
import { isExportPath, isServerName } from "../../model/share";
import { didYouMean, quoted } from "../diagnostics";
import type { Field } from "../field";
import { checkFieldRef, checkResourceFieldRef } from "./environment";
import {
  checkOneOf,
  checkRange,
  checkText,
  checkUnique,
  DATA_KEY,
  DNS_LABEL,
  DNS_SUBDOMAIN,
  hasBackstep,
  INNER_PATH,
  ITEM_PATH,
  requireText,
  type TextRule,
} from "./rules";

const ALL_PERMISSIONS = 0o777;

const NFS_SERVER: TextRule = { test: isServerName, wanted: "a host name or an IP address, with no port or path" };
const NFS_PATH: TextRule = { test: isExportPath, wanted: "an absolute path on the server, such as /srv/media" };

export function checkVolumes(volumes: Field<Volume[]>, containerNames: string[]): void {
  checkUnique(volumes.items().map((volume) => volume.get("name")));
  for (const volume of volumes.items()) {
    requireText(volume.get("name"), DNS_LABEL);
    // A volume with no source is an emptyDir.
    const sources = Object.keys(volume.value ?? {}).filter((key) => key !== "name");
    if (sources.length > 1) checkOneOf(volume, sources);
    checkEmptyDir(volume.get("emptyDir"));
    checkHostPath(volume.get("hostPath").get("path"));
    checkShare(volume.get("nfs"));
    if (volume.get("image").present) requireText(volume.get("image").get("reference"));
    checkReference(volume.get("persistentVolumeClaim"), "claimName");
    checkReference(volume.get("configMap"), "name");
    checkReference(volume.get("secret"), "secretName");
    checkKeyItems(volume.get("configMap").get("items"));
    checkKeyItems(volume.get("secret").get("items"));
    checkDownwardItems(volume.get("downwardAPI").get("items"), containerNames);
    checkProjections(volume.get("projected").get("sources"), containerNames);
    for (const key of ["configMap", "secret", "downwardAPI", "projected"] as const) {
      checkMode(volume.get(key).get("defaultMode"));
    }
  }
}

function checkReference<Key extends string>(source: Field<{ [K in Key]?: string }>, key: Key): void {
  if (source.present) requireText(source.child(key).holding<string>(source.value?.[key]), DNS_SUBDOMAIN);
}

function checkEmptyDir(emptyDir: Field<core.EmptyDirVolumeSource>): void {
  const { medium, sizeLimit } = emptyDir.value ?? {};
  if (medium?.startsWith("HugePages")) emptyDir.get("medium").refuse("huge pages are not supported. Use Memory");
  else if (medium && medium !== "Memory") {
    emptyDir.get("medium").error(`cannot be ${quoted(medium)}. Use "Memory", or leave it out for disk`);
  }
  const bytes = parseQuantity(sizeLimit ?? 0) ?? 0;
  if (bytes < 0) emptyDir.get("sizeLimit").error("cannot be negative. Use a size such as 64Mi");
  else if (bytes > 0 && !medium)
    emptyDir.get("sizeLimit").note("is not enforced on disk, only with medium: Memory. A pod over it gets a warning");
}

export function checkHostPath(path: Field<string>): void {
  if (path.value === undefined) return;
  if (path.value === "" || hasBackstep(path.value)) path.error('must be an absolute path with no ".." in it');
  else if (!path.value.startsWith("/")) path.refuse("a relative host path is not supported. Give the absolute path");
}

export function checkShare(nfs: Field<core.NFSVolumeSource>): void {
  if (!nfs.present) return;
  requireText(nfs.get("server"), NFS_SERVER);
  requireText(nfs.get("path"), NFS_PATH);
}

function checkMode(mode: Field<number>): void {
  if ((mode.value ?? 0) > ALL_PERMISSIONS && /^[0-7]{3}$/.test(String(mode.value))) {
    const decimal = Number(`0o${mode.value}`);
    mode.error(`${mode.value} is read as decimal. Write 0${mode.value} in YAML, or ${decimal} in JSON`);
  } else {
    checkRange(mode, 0, ALL_PERMISSIONS);
  }
}

function checkKeyItems(items: Field<core.KeyToPath[]>): Field<string>[] {
  return items.items().map((item) => {
    requireText(item.get("key"), DATA_KEY);
    requireText(item.get("path"), ITEM_PATH);
    checkMode(item.get("mode"));
    return item.get("path");
  });
}

function checkDownwardItems(items: Field<core.DownwardAPIVolumeFile[]>, containerNames: string[]): Field<string>[] {
  return items.items().map((item) => {
    requireText(item.get("path"), ITEM_PATH);
    checkMode(item.get("mode"));
    checkOneOf(item, ["fieldRef", "resourceFieldRef"]);
    checkFieldRef(item.get("fieldRef"), "volume");
    const resource = item.get("resourceFieldRef");
    if (resource.present) requireText(resource.get("containerName"));
    checkResourceFieldRef(resource, containerNames);
    return item.get("path");
  });
}

function checkProjections(sources: Field<core.VolumeProjection[]>, containerNames: string[]): void {
  const paths = sources.items().flatMap((source) => {
    const keys = Object.keys(source.value ?? {});
    if (keys.length > 1) checkOneOf(source, keys);
    checkReference(source.get("configMap"), "name");
    checkReference(source.get("secret"), "name");
    return [
      ...checkKeyItems(source.get("configMap").get("items")),
      ...checkKeyItems(source.get("secret").get("items")),
      ...checkDownwardItems(source.get("downwardAPI").get("items"), containerNames),
    ];
  });
  checkUnique(paths);
}

export function checkMounts(container: Field<Container>, volumeNames: ReadonlySet<string>): void {
  const mounts = container.get("volumeMounts").items();
  checkUnique(mounts.map((mount) => mount.get("mountPath")));
  for (const mount of mounts) {
    const { name = "", subPath, subPathExpr, mountPropagation } = mount.value ?? {};
    if (!volumeNames.has(name)) {
      const advice = didYouMean(name, volumeNames, "Add it under the pod's volumes");
      mount.get("name").error(`no volume is named ${quoted(name)}. ${advice}`);
    }
    requireText(mount.get("mountPath"));
    checkText(mount.get("subPath"), INNER_PATH);
    checkText(mount.get("subPathExpr"), INNER_PATH);
    if (subPath && subPathExpr) mount.get("subPathExpr").error("cannot stand beside subPath. Keep one");
    if (mountPropagation === "Bidirectional" && !container.value?.securityContext?.privileged) {
      mount
        .get("mountPropagation")
        .error("Bidirectional needs securityContext.privileged. Set it, or use HostToContainer");
    }
    checkRecursiveReadOnly(mount.get("recursiveReadOnly"));
  }
}

/** containerd 2.1 ignores the subPath of an image volume, and would mount the whole image. */
export function checkImageMounts(volumes: Volume[], containers: Field<Container>[]): void {
  for (const mount of containers.flatMap((container) => container.get("volumeMounts").items())) {
    if (!volumes.some(({ name, image }) => image && name === mount.value?.name)) continue;
    for (const field of [mount.get("subPath"), mount.get("subPathExpr")])
      if (field.value) field.refuse("is not supported for an image volume. Mount the whole image");
  }
}

function checkRecursiveReadOnly(mode: Field<string>): void {
  if (mode.value === undefined || mode.value === "Disabled") return;
  if (mode.value === "IfPossible") mode.note("has no effect: mounts below this one may stay writable");
  else if (mode.value === "Enabled") mode.refuse("recursive read-only mounts are not supported. Use IfPossible");
  else mode.error(`cannot be ${quoted(mode.value)}. Use one of Disabled, IfPossible, Enabled`);
}
