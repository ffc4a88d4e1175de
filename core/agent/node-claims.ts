import type { NodeTraits } from "../admission/node-selector";
import type { PodRecord } from "../model/record";
import type { Store } from "../model/store";
import type { Catalog } from "../sources/catalog";
import { ClaimBinder } from "../sources/claim-binder";
import { claimsWithFolders, isEmptyFolder } from "../volumes/claims";
import { StatePaths } from "../volumes/state-paths";

interface NodeClaims {
  stateDir: string;
  store: Store;
  node: NodeTraits;
  records(): PodRecord[];
}

/** claimBinderOf binds the claims of a state folder. */
export function claimBinderOf(catalog: Catalog, { stateDir, store, node, records }: NodeClaims): ClaimBinder {
  const paths = new StatePaths(stateDir);
  const stored = {
    volumeBindings: store.setting("volumeBindings") ?? {},
    foldersOfVolumes: store.setting("foldersOfVolumes") ?? {},
  };
  return new ClaimBinder(catalog, store, stored, {
    node,
    records,
    withOwnFolders: () => claimsWithFolders(paths),
    ownPathOf: (claim) => paths.claim(claim),
    isEmpty: isEmptyFolder,
  });
}
