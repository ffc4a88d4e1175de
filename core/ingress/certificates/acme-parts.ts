import type { EnvVar, Volume, VolumeMount } from "kubernetes-types/core/v1";
import { digest } from "../../lib/digest";
import type { NodeObject } from "../../model/manifest";
import { FRONT_DOOR } from "../../model/route";
import { SYSTEM_NAMESPACE } from "../../system/objects";
import { ACME_DATA, type AcmeSetup, POD_UID_VARIABLE } from "./acme-setup";
import { ACME_FILES } from "./dns-providers";

/** AcmeParts is what ACME adds to the proxy's pod, and the objects that the pod then needs. */
export interface AcmeParts {
  objects: NodeObject[];
  annotations?: Record<string, string>;
  env: EnvVar[];
  volumes: Volume[];
  volumeMounts: VolumeMount[];
}

export function acmeParts({ args, env, files }: AcmeSetup): AcmeParts {
  if (args.length === 0) return { objects: [], env: [], volumes: [], volumeMounts: [] };
  const name = FRONT_DOOR;
  const metadata = { namespace: SYSTEM_NAMESPACE, name };
  const values = Object.entries({ ...env, ...files });
  const data = Object.fromEntries(values.map(([key, value]) => [key, Buffer.from(value).toString("base64")]));
  const items = Object.keys(files).map((key) => ({ key, path: key }));
  const hasFiles = items.length > 0;
  return {
    objects: [
      { apiVersion: "v1", kind: "Secret", metadata, data },
      { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec: { accessModes: ["ReadWriteMany"] } },
    ],
    // Traefik reads its credentials once, so new ones need a new pod. The digest is too short to give them away.
    annotations: { "podwright/credentials": digest(JSON.stringify(data)).slice(0, 6) },
    env: [
      { name: POD_UID_VARIABLE, valueFrom: { fieldRef: { fieldPath: "metadata.uid" } } },
      ...Object.keys(env).map((key) => ({ name: key, valueFrom: { secretKeyRef: { name, key } } })),
    ],
    volumes: [
      { name: "data", persistentVolumeClaim: { claimName: name } },
      ...(hasFiles ? [{ name: "acme", secret: { secretName: name, items } }] : []),
    ],
    volumeMounts: [
      { name: "data", mountPath: ACME_DATA },
      ...(hasFiles ? [{ name: "acme", mountPath: ACME_FILES }] : []),
    ],
  };
}
