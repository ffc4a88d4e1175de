import type { ConfigMap, ObjectLookup, Secret } from "../../core/model/manifest";
import type { Container, Pod, PodSpec } from "../../core/model/pod";
import type { RunningPodContext } from "../../core/model/pod-setup";

export function podWith(spec: Partial<PodSpec> = {}, metadata: Partial<Pod["metadata"]> = {}): Pod {
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "web", namespace: "default", uid: "uid-web", ...metadata },
    spec: { containers: [appWith()], ...spec },
  };
}

export function appWith(fields: Partial<Container> = {}): Container {
  return { name: "app", image: "app:1", ...fields };
}

/** The objects of the default namespace, by name. Secrets are given as plain text. */
export interface Objects {
  configMaps?: Record<string, Record<string, string>>;
  secrets?: Record<string, Record<string, string | Uint8Array>>;
  claims?: string[];
}

export function lookupOf({ configMaps = {}, secrets = {}, claims = [] }: Objects = {}): ObjectLookup {
  return {
    configMap(metadata): ConfigMap | undefined {
      const data = metadata.namespace === "default" ? configMaps[metadata.name] : undefined;
      return data && { kind: "ConfigMap", metadata, data };
    },
    secret(metadata): Secret | undefined {
      const plain = metadata.namespace === "default" ? secrets[metadata.name] : undefined;
      const encoded = Object.entries(plain ?? {}).map(([key, value]) => [key, Buffer.from(value).toString("base64")]);
      return plain && { kind: "Secret", metadata, data: Object.fromEntries(encoded) };
    },
    claim: (metadata) => (claims.includes(metadata.name) ? { kind: "PersistentVolumeClaim", metadata } : undefined),
  };
}

/** Its sandbox has no process, so nothing gets mounted. */
export function contextOf(pod: Pod, objects: Objects = {}): RunningPodContext {
  return {
    pod,
    objects: lookupOf(objects),
    node: {
      name: "node",
      ip: "10.0.0.1",
      cpuMillis: 4000,
      memoryBytes: 2 ** 30,
      storageBytes: 2 ** 34,
      sharesFiles: true,
    },
    sandbox: { id: { runtime: "fake", id: "sandbox" } },
    podIP: "10.1.0.2",
    serviceHosts: [],
  };
}
