import { formatDuration } from "../lib/duration";
import type { DnsSettings } from "../model/dns";
import { formatThreshold } from "../model/eviction";
import type { Policy } from "../model/policy";
import { formatBytes } from "../model/quantity";
import type { ServingOptions } from "../server/tls/listener";

export interface ConfigzInput {
  policy: Policy;
  dns: DnsSettings;
  logRotation: { maxBytes: number; maxFiles: number };
  podLogsDir?: string;
  serving?: ServingOptions;
  joined: boolean;
  cluster?: { rotatesServingCertificate?: boolean };
  engineEndpoint: string;
}

/** For `/configz`: the settings in force that a KubeletConfiguration has a field for. Undefined ones drop out of the JSON. */
export function kubeletConfigOf(input: ConfigzInput): object {
  const { policy, dns, logRotation, podLogsDir, serving, joined, engineEndpoint } = input;
  const { eviction, imageCollection, reserved, cgroups } = policy;
  return {
    enableServer: serving !== undefined,
    address: serving?.address,
    port: serving?.port,
    tlsCertFile: serving?.certFile,
    tlsPrivateKeyFile: serving?.keyFile,
    serverTLSBootstrap: input.cluster?.rotatesServingCertificate,
    authentication: {
      x509: { clientCAFile: serving?.clientCAFile },
      webhook: { enabled: joined },
      anonymous: { enabled: false },
    },
    authorization: { mode: joined ? "Webhook" : "AlwaysAllow" },
    containerRuntimeEndpoint: engineEndpoint,
    clusterDomain: dns.clusterDomain,
    clusterDNS: dns.clusterDNS ?? [],
    maxPods: policy.maxPods,
    seccompDefault: policy.seccompDefault ?? false,
    allowedUnsafeSysctls: policy.allowedUnsafeSysctls?.length ? policy.allowedUnsafeSysctls : undefined,
    syncFrequency: formatDuration(policy.syncFrequencyMs),
    crashLoopBackOff: { maxContainerRestartPeriod: formatDuration(policy.maxRestartBackoffMs) },
    podLogsDir,
    containerLogMaxSize: formatBytes(logRotation.maxBytes),
    containerLogMaxFiles: logRotation.maxFiles,
    evictionHard: Object.fromEntries(
      Object.entries(eviction?.hard ?? {}).map(([signal, threshold]) => [signal, formatThreshold(threshold)]),
    ),
    evictionPressureTransitionPeriod: eviction && formatDuration(eviction.transitionMs),
    imageGCHighThresholdPercent: imageCollection?.highPercent ?? 100,
    imageGCLowThresholdPercent: imageCollection?.lowPercent,
    imageMinimumGCAge: imageCollection && formatDuration(imageCollection.minimumAgeMs),
    systemReserved: quantitiesOf(reserved.system),
    kubeReserved: quantitiesOf(reserved.kube),
    kubeletCgroups: cgroups?.kubelet,
    systemCgroups: cgroups?.misc,
  };
}

function quantitiesOf({ cpuMillis, memoryBytes, storageBytes }: Policy["reserved"]["system"]): object {
  return {
    cpu: cpuMillis === undefined ? undefined : `${cpuMillis}m`,
    memory: memoryBytes === undefined ? undefined : formatBytes(memoryBytes),
    "ephemeral-storage": storageBytes === undefined ? undefined : formatBytes(storageBytes),
  };
}
