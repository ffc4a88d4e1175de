import type { NodeTraits } from "../admission/node-selector";
import type { PodRecord } from "../model/record";
import type { Store } from "../model/store";
import type { Catalog } from "../sources/catalog";
import { ClaimBinder } from "../sources/claim-binder";
import { ownFolderOf } from "../volumes/claims";
import { StatePaths } from "../volumes/state-paths";

interface NodeClaims {
  stateDir: string;
  store: Store;
  node: NodeTraits;
  records(): PodRecord[];
}

/** Binds the claims of a state folder. */
export function claimBinderOf(catalog: Catalog, { stateDir, store, node, records }: NodeClaims): ClaimBinder {
  const paths = new StatePaths(stateDir);
  return new ClaimBinder(catalog, {
    stored: store.setting("volumeBindings") ?? {},
    save: (bindings) => store.putSetting("volumeBindings", bindings),
    node,
    records,
    ownPathOf: (claim) => paths.claim(claim),
    folderOf: (claim) => ownFolderOf(paths, claim),
  });
}
