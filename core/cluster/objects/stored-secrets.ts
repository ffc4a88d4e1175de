import type { ObjectLookup } from "../../model/manifest";
import type { Pod } from "../../model/pod";
import type { Store } from "../../model/store";
import { dataDependency, tokenDependency } from "./dependencies";
import type { Answers } from "./watchers";

/** Looks up a pod's Secrets and tokens as an agent last stored them, for a process that has no API server. */
export function storedSecrets(store: Pick<Store, "cachedObject">, pod: Pod): Pick<ObjectLookup, "secret" | "token"> {
  return {
    secret: ({ namespace, name }) =>
      (store.cachedObject(dataDependency("Secret", namespace, name).key) as Answers["Secret"]) ?? undefined,
    token: (projection) =>
      (store.cachedObject(tokenDependency(pod, projection).key) as Answers["token"] | undefined)?.text ?? "",
  };
}
