import type { Claim } from "../model/manifest";

const CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class";

/** These are the usual names of classes whose data lies on a file server, where others may read it or back it up. */
const NETWORK_CLASS =
  /nfs|cifs|smb|samba|cephfs|gluster|lustre|juicefs|seaweedfs|azure-?file|filestore|(^|[^a-z])(efs|fsx|nas|s3|rwx)([^a-z]|$)|(true|free)nas|synology|qnap/;

export function storageClassOf({ metadata, spec }: Claim): string | undefined {
  return spec?.storageClassName || metadata.annotations?.[CLASS_ANNOTATION] || undefined;
}

/** Returns why a claim must not get a local folder, if its class is one of network storage. */
export function networkClassProblem(claim: Claim): string | undefined {
  const name = storageClassOf(claim);
  if (!name || !NETWORK_CLASS.test(name)) return undefined;
  const wayOut =
    "Add a PersistentVolume of that class, with nfs or with a hostPath that the host has mounted. For a local folder, remove the class";
  return `its class "${name}" is network storage, which podwright does not provision. ${wayOut}`;
}
