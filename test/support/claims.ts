import { idle } from "./pods";

export function claim(name: string, spec: object = {}) {
  return { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name }, spec };
}

export function hostVolume(name: string, path: string, spec: object = {}, labels?: object) {
  return {
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata: { name, labels },
    spec: { hostPath: { path }, ...spec },
  };
}

/** A pod's spec, with the claim at /data. */
export function mounting(claimName: string, container = idle()) {
  return {
    containers: [{ ...container, volumeMounts: [{ name: "data", mountPath: "/data" }] }],
    volumes: [{ name: "data", persistentVolumeClaim: { claimName } }],
  };
}
