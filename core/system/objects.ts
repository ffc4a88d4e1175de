import type { Container, PodSpec } from "../model/pod";
import type { ReplicatedWorkload } from "../model/workload";

export const SYSTEM_NAMESPACE = "kube-system";

/** `PodFileWriter` writes to this volume, which a system pod's container has at `SYSTEM_FILES.mountPath`. */
export const SYSTEM_FILES = { name: "podwright", mountPath: "/etc/podwright" } as const;

/** System pods run as this user and group. */
export const NOBODY = 65534;

export interface SystemWorkload {
  name: string;
  labels: Record<string, string>;
  /** An edit to these replaces the pod, like any other edit. */
  annotations?: Record<string, string>;
  container: Container;
  /** The container runs as this user, and by default as nobody. */
  user?: number;
  spec?: Partial<PodSpec>;
}

/** Returns a system part's Deployment: one pod with no privilege, whose successor is ready before it stops. */
export function systemDeployment({
  name,
  labels,
  annotations,
  container,
  user,
  spec,
}: SystemWorkload): ReplicatedWorkload {
  const securityContext = {
    runAsUser: user ?? NOBODY,
    runAsGroup: NOBODY,
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ["ALL"] },
  };
  const volumeMounts = [{ ...SYSTEM_FILES, readOnly: true }, ...(container.volumeMounts ?? [])];
  return {
    kind: "Deployment",
    metadata: { namespace: SYSTEM_NAMESPACE, name, labels },
    spec: {
      replicas: 1,
      selector: { matchLabels: labels },
      strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
      template: {
        metadata: { labels, annotations },
        spec: {
          priorityClassName: "system-cluster-critical",
          enableServiceLinks: false,
          ...spec,
          containers: [{ securityContext, ...container, volumeMounts }],
          volumes: [{ name: SYSTEM_FILES.name, emptyDir: { medium: "Memory" } }, ...(spec?.volumes ?? [])],
        },
      },
    },
  };
}
