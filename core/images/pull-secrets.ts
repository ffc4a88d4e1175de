import type { ObjectLookup, Secret } from "../model/manifest";
import type { Pod } from "../model/pod";
import { asObject, type JsonObject, type KeyringEntry, parseJsonObject, readAuths } from "./keyring";

const CONFIG_JSON = "kubernetes.io/dockerconfigjson";
const LEGACY_CONFIG = "kubernetes.io/dockercfg";

/**
 * Returns the logins in a pod's `imagePullSecrets`. A Secret that is missing or unusable is only listed in `problems`.
 */
export function readPullSecrets(pod: Pod, objects: ObjectLookup): { entries: KeyringEntry[]; problems: string[] } {
  const entries: KeyringEntry[] = [];
  const problems: string[] = [];
  const missing: string[] = [];
  for (const { name } of pod.spec.imagePullSecrets ?? []) {
    if (!name) continue;
    const secret = objects.secret({ namespace: pod.metadata.namespace, name });
    const auths = secret && authsOf(secret);
    if (!auths) missing.push(name);
    else if (typeof auths === "string") problems.push(`Image pull secret "${name}" is not used: ${auths}`);
    else entries.push(...readAuths(auths, `secret "${name}"`));
  }
  if (missing.length > 0) {
    problems.push(
      `Unable to retrieve some image pull secrets (${missing.join(", ")}); attempting to pull the image may not succeed.`,
    );
  }
  return { entries, problems };
}

/** Returns the logins by registry, or a message that says what is wrong with the Secret. */
function authsOf({ type = "Opaque", data }: Secret): JsonObject | string {
  const read = (key: string): JsonObject | undefined =>
    parseJsonObject(Buffer.from(data?.[key] ?? "", "base64").toString());
  if (type === CONFIG_JSON) {
    return (
      asObject(read(".dockerconfigjson")?.auths) ?? 'its key .dockerconfigjson must be JSON with an "auths" object'
    );
  }
  if (type === LEGACY_CONFIG) return read(".dockercfg") ?? "its key .dockercfg must be a JSON object";
  return `its type is ${type}, and must be ${CONFIG_JSON}`;
}
