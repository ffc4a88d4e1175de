import { podRequests } from "../admission/requests";
import { isKubeletRunning, kubeletOnlyParts, kubeletRunMark, USUAL_KUBELET_ROOT } from "../host/kubelet-folder";
import { Failure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { plural, printable } from "../lib/text";
import { firstUnsupported } from "../manifests/unsupported";
import { isMirror, type KubeClient, SEEN_ANNOTATION } from "../model/cluster";
import { SANDBOX_NAME } from "../model/container-config";
import type { CriSettings } from "../model/engine";
import { fullName, type Pod } from "../model/pod";
import { reportedIn } from "../model/record";
import type { ContainerReader, ContainerSummary } from "../model/runtime";
import type { Settings, Store } from "../model/store";

export interface TakeOverDeps {
  cri: CriSettings;
  store: Store;
  runtime: ContainerReader;
  client: KubeClient | undefined;
  nodeName: string;
  logger: Logger;
}

/**
 * takeOver runs before anything changes on containerd. If a kubelet has had the node since podwright last did, or kubeadm has
 * reset it, podwright checks that it can look after all running pods, and forgets its own outdated records. The workers then
 * find the containers, as they do after the loss of the database.
 */
export async function takeOver(deps: TakeOverDeps): Promise<void> {
  const { cri, store, runtime, logger } = deps;
  const root = cri.kubeletRoot ?? USUAL_KUBELET_ROOT;
  if (await isKubeletRunning(root)) {
    const wayOut = "Stop it first, which leaves its pods running: systemctl stop kubelet";
    throw new Failure("failed", `a kubelet is running in ${root}, and would remove podwright's pods. ${wayOut}`);
  }
  const mark = cri.kubeletRoot && kubeletRunMark(root);
  if (!mark || mark === store.setting("kubeletRunMark")) return;

  const sandboxes = (await runtime.list()).filter(
    ({ identity, state }) => identity.container === SANDBOX_NAME && state === "running",
  );
  const pods = await boundPods(deps, sandboxes);
  refuseWhatIsLacking(root, sandboxes, pods);

  // The kubelet may have restarted, finished or deleted any pod that it knows of. It has removed those of `sync`.
  for (const { pod, source } of store.records())
    if (["api", "file", "http"].includes(source.kind)) store.deleteRecord(pod.metadata.uid);
  store.putSetting("adoptedPods", await staticPods(runtime, sandboxes, pods));
  store.putSetting("kubeletRunMark", mark);
  if (sandboxes.length > 0)
    logger.info(`Takes over ${plural(sandboxes.length, "running pod")} from the kubelet in ${root}`, {
      reason: "TakeOver",
    });
}

/** With none of the cluster's pods running, as after a reboot, the API server may be a static pod that has yet to start. */
async function boundPods({ client, nodeName }: TakeOverDeps, sandboxes: ContainerSummary[]): Promise<Pod[]> {
  const isNeeded = sandboxes.some(({ identity }) => identity.source === "api");
  if (!client && isNeeded) throw refusal("it runs a cluster's pods. Give podwright the kubelet's --kubeconfig");
  if (!client || sandboxes.length === 0) return [];
  try {
    const query = { fieldSelector: `spec.nodeName=${nodeName}` };
    const { items } = await client.request<{ items: Pod[] }>({ method: "GET", path: "/api/v1/pods", query });
    return items;
  } catch (error) {
    if (isNeeded) throw refusal(`its pods cannot be checked while the API server fails: ${messageOf(error)}`);
    return [];
  }
}

function refuseWhatIsLacking(root: string, sandboxes: ContainerSummary[], pods: Pod[]): void {
  const lines = sandboxes.flatMap(({ identity: { podUid, namespace, podName } }) => {
    // A static pod's mirror has another UID.
    const pod = pods.find(({ metadata }) => metadata.namespace === namespace && metadata.name === podName);
    const hugePages = [...(pod ? podRequests(pod) : [])].flatMap(([name, amount]) =>
      name.startsWith("hugepages-") && amount > 0 ? name : [],
    );
    const parts = [...kubeletOnlyParts(root, podUid), ...hugePages].map((part) => `uses ${part}`);
    const field = parts.length === 0 && pod ? firstUnsupported(pod) : undefined;
    return [...parts, ...(field ? [`has ${field}`] : [])].map((lack) => printable(`  ${namespace}/${podName} ${lack}`));
  });
  if (lines.length > 0)
    throw refusal(["podwright lacks what these pods need. Move them to another node first.", ...lines].join("\n"));
}

function refusal(why: string): Failure {
  return new Failure("failed", `cannot take over from the kubelet, and nothing was changed: ${why}`);
}

async function staticPods(
  runtime: ContainerReader,
  sandboxes: ContainerSummary[],
  pods: Pod[],
): Promise<Settings["adoptedPods"]> {
  const adopted: Settings["adoptedPods"] = {};
  for (const { id, identity } of sandboxes.filter(({ identity }) => identity.source !== "api")) {
    const name = fullName({ namespace: identity.namespace, name: identity.podName });
    const mirror = pods.find((pod) => isMirror(pod) && fullName(pod.metadata) === name);
    // With the time at which the kubelet first saw the pod, its mirror stays too.
    const createdAt = Date.parse(mirror?.metadata.annotations?.[SEEN_ANNOTATION] ?? "") || undefined;
    const since = (await runtime.inspect(id))?.createdAt ?? 0;
    adopted[name] = { uid: identity.podUid, since, reported: mirror && { ...reportedIn(mirror.status), createdAt } };
  }
  return adopted;
}
