import { SECOND } from "../../lib/clock";
import { isApiError, type KubeClient } from "../../model/cluster";

const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const DURATION_SECONDS = 40;
export const RENEW_INTERVAL_MS = (DURATION_SECONDS / 4) * SECOND;

/** Renews the Lease, which is the heartbeat by which the control plane knows that the node is alive. */
export async function renewLease(
  client: KubeClient,
  { name, uid }: { name: string; uid: string },
  now: number,
  signal: AbortSignal,
): Promise<void> {
  const body = {
    apiVersion: "coordination.k8s.io/v1",
    kind: "Lease",
    metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }] },
    spec: {
      holderIdentity: name,
      leaseDurationSeconds: DURATION_SECONDS,
      // The API server wants exactly six decimals.
      renewTime: new Date(now).toISOString().replace("Z", "000Z"),
    },
  };
  try {
    await client.request({ method: "PATCH", patchType: "merge", path: `${LEASES}/${name}`, body, signal });
  } catch (error) {
    if (!isApiError(error, 404)) throw error;
    await client.request({ method: "POST", path: LEASES, body, signal });
  }
}
