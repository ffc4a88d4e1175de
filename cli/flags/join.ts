import { resolve } from "node:path";
import type { NodeOptions } from "../../core/agent/start-node";
import { flagError } from "../../core/lib/errors";
import { type Flags, type FlagValues, pathArg } from "../args/flag";
import type { CommonFlags } from "./common";
import { certificateOptions, healthPortOptions, kubeadmFlags, nodeNameOf } from "./kubeadm";
import { registrationFlags, registrationOptions } from "./registration";
import { servingFlags, servingOptions } from "./serving";
import { pathFlag } from "./values";

const CLUSTER_LOGS_DIR = "/var/log/pods";
const NO_LOGS_DIR = "/dev/null";

export const joinFlags = {
  kubeconfig: pathArg("file", "Join the cluster of this kubeconfig as a node"),
  "pod-logs-dir": pathArg(
    "folder",
    `Link containers' logs here, or nowhere with ${NO_LOGS_DIR} (default: ${CLUSTER_LOGS_DIR} in a cluster)`,
  ),
  "seccomp-default": {
    type: "boolean",
    description: "Give the cluster's pods with no seccompProfile the engine's default filter, as manifests' pods have",
  },
  ...registrationFlags,
  ...servingFlags,
  ...kubeadmFlags,
} as const satisfies Flags;

const NEED_A_CLUSTER = [
  "register-with-taints",
  "provider-id",
  "zone",
  "region",
  "cloud-provider",
  "node-reaper-kubeconfig",
  "bootstrap-kubeconfig",
  "rotate-server-certificates",
] as const;

export function joinOptions(
  flags: FlagValues<typeof joinFlags> & Partial<CommonFlags>,
  implied: string[] = [],
): Pick<NodeOptions, "nodeName" | "cluster" | "serving" | "healthPort"> {
  const [registration, serving] = [registrationOptions(flags), servingOptions(flags)];
  const kubeconfig = pathFlag("kubeconfig", flags.kubeconfig);
  const common = { nodeName: nodeNameOf(flags), serving, healthPort: healthPortOptions(flags, implied) };
  if (kubeconfig && serving) {
    const certificates = certificateOptions(flags);
    return { ...common, cluster: { kubeconfig, ...certificates, registration, port: serving.port } };
  }
  const stray = NEED_A_CLUSTER.find((name) => [flags[name]].flat().some(Boolean));
  if (stray) throw flagError(`--${stray}`, "needs --kubeconfig");
  return common;
}

export function podLogsDir(text: string | undefined, joined: boolean): string | undefined {
  if (text === "") throw flagError("--pod-logs-dir", `is empty. It takes a folder's path, or ${NO_LOGS_DIR} for none.`);
  if (text === undefined) return joined ? CLUSTER_LOGS_DIR : undefined;
  return text === NO_LOGS_DIR ? undefined : resolve(text);
}
