import { parseQuantity } from "../../model/quantity";
import type { ClaimState } from "./facts";
import { formatSeries, info, oneOf, type Series } from "./series";

const CLAIM_SERIES: Series<ClaimState>[] = [
  [
    "kube_persistentvolumeclaim_info",
    "The claim's class and volume.",
    ({ claim: { spec }, volume = "" }) =>
      info({
        storageclass: spec?.storageClassName ?? "",
        volumename: volume,
        volumemode: spec?.volumeMode ?? "Filesystem",
      }),
  ],
  [
    "kube_persistentvolumeclaim_status_phase",
    "Whether the claim has a place for its data.",
    ({ waits }) => oneOf("phase", ["Pending", "Bound", "Lost"], waits ? "Pending" : "Bound"),
  ],
  [
    "kube_persistentvolumeclaim_access_mode",
    "The claim's access modes.",
    ({ claim }) => [...new Set(claim.spec?.accessModes)].flatMap((mode) => info({ access_mode: mode })),
  ],
  [
    "kube_persistentvolumeclaim_resource_requests_storage_bytes",
    "The size that the claim requests.",
    ({ claim }) => parseQuantity(claim.spec?.resources?.requests?.storage ?? ""),
  ],
];

export function claimMetrics(claims: ClaimState[]): string {
  return formatSeries(
    claims,
    ({ claim: { metadata } }) => ({ namespace: metadata.namespace, persistentvolumeclaim: metadata.name }),
    CLAIM_SERIES,
  );
}
