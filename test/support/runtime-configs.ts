import type { ContainerConfig, ContainerIdentity, Namespaces, SandboxConfig } from "../../core/model/container-config";
import type { ContainerID } from "../../core/model/container-id";

const NAMESPACES: Namespaces = { network: "pod", ipc: "pod", pid: "container" };

export function identityOf(fields: Partial<ContainerIdentity> & { podName: string }): ContainerIdentity {
  return {
    podUid: `uid-${fields.podName}`,
    namespace: "default",
    source: "file",
    container: "app",
    attempt: 0,
    sandboxAttempt: 0,
    graceSeconds: 30,
    ...fields,
  };
}

export function sandboxConfig(identity: ContainerIdentity, fields: Partial<SandboxConfig> = {}): SandboxConfig {
  return {
    identity,
    namespaces: NAMESPACES,
    hostname: identity.podName,
    ports: [],
    sysctls: {},
    cgroup: { qos: "BestEffort", resources: {} },
    ...fields,
  };
}

export function containerConfig(
  identity: ContainerIdentity,
  sandbox: ContainerID,
  fields: Partial<ContainerConfig> & { image: string },
): ContainerConfig {
  return {
    identity,
    sandbox,
    namespaces: NAMESPACES,
    env: [],
    stdin: false,
    stdinOnce: false,
    tty: false,
    mounts: [],
    security: {
      groups: [],
      privileged: false,
      noNewPrivileges: false,
      readOnlyRoot: false,
      addCapabilities: [],
      dropCapabilities: [],
    },
    resources: {},
    ...fields,
  };
}
