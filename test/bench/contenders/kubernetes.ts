// How pods reach podwright and the kubelet, and how their status comes back: the same code for both.
import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Node } from "kubernetes-types/core/v1";
import { Semaphore } from "../../../core/lib/semaphore";
import type { Pod } from "../../../core/model/pod";
import type { TestCluster } from "../../support/cluster";
import { manifestText } from "../../support/pods";
import { type Endpoint, getJson, until } from "../calls";
import { writeFile } from "../lab";
import { APP_PORT, NAME_LABEL } from "../workload";
import { CALLS_AT_ONCE, type Contender, type ManifestCache, type StatusInterface } from "./contender";

const PODS = "/api/v1/namespaces/default/pods";

/** A file for each pod, moved into the folder whole. The status is the agent's `/pods`. */
export function throughFolder(folder: string, agent: Endpoint): ManifestCache & StatusInterface {
  return {
    ...statusFrom(async () => (await getJson<{ items: Pod[] | null }>(agent, "/pods"))?.items ?? []),
    stage(pods) {
      const files = pods.map((pod) => ({
        draft: writeFile(join(`${folder}-drafts`, pod.metadata.name), manifestText(pod)),
        path: join(folder, `${pod.metadata.name}.yaml`),
      }));
      return {
        async submit() {
          for (const { draft, path } of files) renameSync(draft, path);
        },
        async withdraw() {
          for (const { path } of files) rmSync(path, { force: true });
        },
      };
    },
  };
}

/** Pods are created already bound, which keeps the scheduler out of the figures. Resolves once the node is Ready. */
export async function throughCluster(cluster: TestCluster, nodeName: string): Promise<Contender> {
  const { admin } = cluster;
  await until(`node ${nodeName} to be Ready`, async () => {
    const node = await admin.request<Node>({ method: "GET", path: `/api/v1/nodes/${nodeName}` }).catch(() => undefined);
    return node?.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  });
  const query = { fieldSelector: `spec.nodeName=${nodeName}` };
  const turns = new Semaphore(CALLS_AT_ONCE);
  return {
    ...statusFrom(async () => (await admin.request<{ items: Pod[] }>({ method: "GET", path: PODS, query })).items),
    portForward: (pod, localPort) => [...kubectlOf(cluster), "port-forward", pod, `${localPort}:${APP_PORT}`],
    stage: (pods) => ({
      async submit() {
        const bound = pods.map((pod) => ({ ...pod, spec: { ...pod.spec, nodeName } }));
        await Promise.all(bound.map((body) => turns.take(() => admin.request({ method: "POST", path: PODS, body }))));
      },
      async withdraw() {
        const paths = pods.map(({ metadata }) => `${PODS}/${metadata.name}`);
        await Promise.all(paths.map((path) => turns.take(() => admin.request({ method: "DELETE", path }))));
      },
    }),
  };
}

export function kubectlOf({ plane }: TestCluster): string[] {
  return ["kubectl", `--kubeconfig=${plane.admin.kubeconfig}`, `--cache-dir=${plane.folder}/cache`];
}

function statusFrom(list: () => Promise<Pod[]>): StatusInterface {
  const isReady = (pod: Pod): boolean =>
    pod.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
  return {
    async status(name) {
      const pod = (await list()).find(({ metadata }) => metadata.labels?.[NAME_LABEL] === name);
      const container = pod?.status?.containerStatuses?.[0];
      return pod && { ready: isReady(pod), running: !!container?.state?.running, run: container?.containerID };
    },
    async census() {
      const pods = await list();
      return { empty: pods.length === 0, ready: pods.filter(isReady).length };
    },
  };
}
