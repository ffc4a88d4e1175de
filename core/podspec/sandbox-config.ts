import type { ContainerIdentity, Namespaces, PortMapping, SandboxConfig } from "../model/container-config";
import { DEFAULT_DOMAIN } from "../model/dns";
import { allContainers, type Pod, roleOf } from "../model/pod";
import { sandboxError } from "./setup-errors";
import { sysctlsOf } from "./sysctls";

const MAX_LABEL_LENGTH = 63;
const MAX_KERNEL_HOSTNAME_LENGTH = 64;

export function sandboxConfigOf(pod: Pod, identity: ContainerIdentity, domain?: string): SandboxConfig {
  return {
    identity,
    namespaces: namespacesOf(pod),
    hostname: kernelHostnameOf(pod, domain),
    ports: portsOf(pod),
    sysctls: sysctlsOf(pod),
    ...(allContainers(pod).some(({ securityContext }) => securityContext?.privileged) && { privileged: true }),
  };
}

export function namespacesOf({ spec }: Pod): Namespaces {
  return {
    network: spec.hostNetwork ? "host" : "pod",
    ipc: spec.hostIPC ? "host" : "pod",
    pid: spec.hostPID ? "host" : spec.shareProcessNamespace ? "pod" : "container",
  };
}

/** `full` is there when the pod has a subdomain and no hostnameOverride. */
export function hostnamesOf({ metadata, spec }: Pod, domain = DEFAULT_DOMAIN): { short: string; full?: string } {
  const short = (spec.hostnameOverride || spec.hostname || metadata.name)
    .slice(0, MAX_LABEL_LENGTH)
    .replace(/[-.]+$/, "");
  return {
    short,
    full:
      spec.subdomain && !spec.hostnameOverride
        ? `${short}.${spec.subdomain}.${metadata.namespace}.svc.${domain}`
        : undefined,
  };
}

export function kernelHostnameOf(pod: Pod, domain: string | undefined): string {
  const { short, full } = hostnamesOf(pod, domain);
  if (!full || !pod.spec.setHostnameAsFQDN || pod.spec.hostNetwork) return short;
  if (full.length <= MAX_KERNEL_HOSTNAME_LENGTH) return full;
  throw sandboxError(
    `FQDN ${full} is too long (${MAX_KERNEL_HOSTNAME_LENGTH} characters is the max, ${full.length} characters ` +
      "requested). Shorten hostname or subdomain, or drop setHostnameAsFQDN.",
  );
}

export function portsOf(pod: Pod): PortMapping[] {
  if (pod.spec.hostNetwork) return [];
  return allContainers(pod)
    .filter((container) => roleOf(pod, container) !== "init")
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ hostIP, hostPort, containerPort, protocol: written }): PortMapping[] => {
      const protocol = written === "UDP" ? "udp" : written === "SCTP" ? "sctp" : "tcp";
      return hostPort ? [{ hostIP: hostIP || undefined, hostPort, containerPort, protocol }] : [];
    });
}
