import { type Clock, sleep } from "../lib/clock";
import { Failure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { fullName, type ObjectName } from "../model/pod";
import type { ClaimData } from "../model/pod-setup";
import { RETRY_MS } from "../model/policy";
import { claimsOf } from "../podspec/references";
import { objectKey } from "../sources/entry";
import type { NodeObjects } from "./node-objects";

interface Deps extends NodeObjects {
  claimData: ClaimData;
  clock: Clock;
  logger: Logger;
}

/** deleteScaledClaims deletes the data that StatefulSets give up under `whenScaled: Delete`, and retries what fails. */
export function deleteScaledClaims(deps: Deps, signal: AbortSignal): void {
  const { workloads, clock, logger } = deps;
  const underWay = new Set<string>();
  workloads.claimDeletions.listen(async ({ key, claim }) => {
    if (underWay.has(fullName(claim))) return;
    underWay.add(fullName(claim));
    for (let done = false; !done && !signal.aborted; ) {
      try {
        await deleteData(deps, key, claim);
        done = true;
      } catch (error) {
        logger.warn(`cannot delete the data of claim ${fullName(claim)}: ${messageOf(error)}`, { reason: "ClaimKept" });
        await sleep(clock, RETRY_MS, signal).catch(() => {});
      }
    }
    underWay.delete(fullName(claim));
  });
}

async function deleteData(deps: Deps, key: string, claim: ObjectName): Promise<void> {
  const { workloads, records, claimData, logger } = deps;
  const [mount] = await claimData.mountsOf(claim, (uid) => records.get(uid) !== undefined);
  // Nothing is awaited from here until the folder has left its place, so no pod can start on it in between.
  if (!workloads.awaitsDeletion(key, claim)) return;
  const kept = (why: string): void => logger.warn(why, { reason: "ClaimKept" });
  const cause = whyKeep(deps, key, claim) ?? (mount && `the container ${mount.container} uses it`);
  if (cause) kept(`the data of claim ${fullName(claim)} is kept, because ${cause}`);
  else {
    try {
      if (await claimData.remove(claim))
        logger.info(`removed the data of claim ${fullName(claim)}, as its replica was scaled away`, {
          reason: "ClaimDeleted",
        });
    } catch (error) {
      // A Failure says that the folder is the user's own link or mount, which no retry changes.
      if (!(error instanceof Failure)) throw error;
      kept(error.message);
    }
  }
  workloads.claimDeleted(key, claim);
}

/** Says why the data is not the StatefulSet's alone to delete, if it is not. */
function whyKeep({ catalog, claims, records, workloads }: Deps, key: string, claim: ObjectName): string | undefined {
  if (claims.volumePathOf(claim) !== undefined) return "podwright never deletes a PersistentVolume's files";
  if (catalog.entries.has(objectKey("PersistentVolumeClaim", claim))) return "a manifest of its own declares it";
  const owner = workloads.declared(key);
  const own = new Set(
    owner && [...owner.pods, ...workloads.recordsOf(owner).map(({ pod }) => pod)].map((pod) => pod.metadata.uid),
  );
  const user = [...records.all(), ...catalog.pods()].find(
    ({ pod }) =>
      pod.metadata.namespace === claim.namespace && claimsOf(pod).includes(claim.name) && !own.has(pod.metadata.uid),
  );
  return user && `the pod ${user.pod.metadata.name} uses it`;
}
