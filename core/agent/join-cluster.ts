import { eventWriter } from "../cluster/events/writer";
import { NodeReporter } from "../cluster/node/reporter";
import { ObjectCache } from "../cluster/objects/cache";
import { BoundPodSource } from "../cluster/pods/bound-pods";
import { startMirrorPods } from "../cluster/pods/mirror-pods";
import { warnOfNewerFields } from "../cluster/pods/newer-fields";
import { startStatusWriter } from "../cluster/pods/status-writer";
import { openCluster } from "../kube/connect";
import type { CertificateSources, CertifiedCluster } from "../kube/node-certificate";
import type { Clock } from "../lib/clock";
import { Notifier } from "../lib/notifier";
import { firstUnsupported } from "../manifests/unsupported";
import type { ClusterLink, IssuedCertificate, KubeClient } from "../model/cluster";
import type { NodeRegistration } from "../model/registration";
import type { AgentOptions, AgentParts } from "./options";

export interface ClusterOptions {
  kubeconfig: string;
  /** The certificates that the node gets from the cluster are kept here, or else in the state folder. */
  certDir?: string;
  /** For a node that gets its client certificate from the cluster. */
  certificates?: Pick<CertificateSources, "bootstrapKubeconfig">;
  /** The node gets its serving certificate from the cluster. */
  rotatesServingCertificate?: boolean;
  registration: NodeRegistration;
  /** Where the API server reaches this node. */
  port: number;
}

export interface Membership {
  client: KubeClient;
  certificateAuthority?: string;
  servingCertificate?: IssuedCertificate;
  /** Empty until the Node has been given some. */
  podCIDRs(): string[];
  join(host: Pick<AgentOptions, "node" | "logger" | "loops" | "store">, agent: AgentParts): ClusterLink;
}

/** Checks the kubeconfig and contacts nothing, so that a node starts while its API server is away. */
export async function prepareMembership(options: ClusterOptions, stateDir: string, clock: Clock): Promise<Membership> {
  const { registration, port, certDir = `${stateDir}/pki` } = options;
  const { client, certificateAuthority, keeper } = await open(options, certDir, clock);
  let reporter: NodeReporter | undefined;
  const hosts = (): string[] => reporter?.hosts ?? [];
  const servingCertificate = options.rotatesServingCertificate
    ? new (await import("../kube/serving-certificate")).ServingCertificate({ certDir, client, hosts, clock })
    : undefined;

  const join: Membership["join"] = ({ node, logger, loops, store }, agent) => {
    const { records, recordEvent, events, nodeEvents, report, nodeChanges, signal } = agent;
    const nodeName = node.name;
    loops.keep("renews the client certificate", signal, async () => keeper?.run(nodeName, logger, signal));
    const deps = { client, clock, logger, loops, nodeName, signal };
    const writer = eventWriter(deps);
    const reportChanges = new Notifier();
    nodeChanges.listen(() => reportChanges.notify());
    const started = new NodeReporter({
      ...deps,
      options: registration,
      node,
      port,
      report,
      changes: reportChanges,
      recordEvent: writer.ofNode,
    });
    reporter = started;
    // New labels may admit a pod, and a pod range may make the network ready.
    started.changes.listen(() => nodeChanges.notify());
    if (servingCertificate) {
      loops.keep("renews the serving certificate", signal, async () => {
        // The request waits for the Node, because it names the Node's addresses and an approver compares them.
        for await (const _ of started.changes.ticks(signal)) if (started.uid !== undefined) break;
        await servingCertificate.keeper.run(nodeName, logger, signal);
      });
    }

    events.listen(({ pod, note }) => {
      writer.ofPod(pod, note);
      // The Node lists its images.
      if (note.reason === "Pulled" && note.code !== "image-present") reportChanges.notify();
    });
    nodeEvents.listen(writer.ofNode);
    const bound = new BoundPodSource();
    const known = records.all().map(({ pod }) => pod.metadata);
    loops.keep("follows the cluster's pods", signal, () => bound.follow(client, nodeName, known, signal));
    warnOfNewerFields(records, recordEvent);
    startStatusWriter({ ...deps, records, bound });
    startMirrorPods({ ...deps, records, bound, node: started, recordEvent });
    return {
      bound,
      objects: new ObjectCache({ ...deps, store }),
      unsupported: firstUnsupported,
      labels: () => (started.uid === undefined ? undefined : started.labels),
      extendedResources: () => started.extendedResources,
      connection: () => ({
        server: client.server,
        error: started.error,
        certificates: { client: keeper?.obstacle, serving: servingCertificate?.keeper.obstacle },
      }),
    };
  };

  return { client, certificateAuthority, servingCertificate, podCIDRs: () => reporter?.podCIDRs ?? [], join };
}

async function open(
  { kubeconfig, certificates }: ClusterOptions,
  certDir: string,
  clock: Clock,
): Promise<CertifiedCluster> {
  if (!certificates) return openCluster(kubeconfig, clock);
  const { openCertifiedCluster } = await import("../kube/node-certificate");
  return openCertifiedCluster({ ...certificates, kubeconfig, certDir }, clock);
}
