import type { Clock } from "../lib/clock";
import type { KubeClient } from "../model/cluster";
import { createClient } from "./client";
import { execCredentials } from "./exec-plugin";
import { readCurrentContext } from "./kubeconfig";

export interface Cluster {
  client: KubeClient;
  /** The certificate is in PEM, and is present if the kubeconfig names one. */
  certificateAuthority?: string;
}

/** Checks the kubeconfig, and contacts nothing: a node must start while its API server is away. */
export async function openCluster(kubeconfigPath: string, clock: Clock, flag?: string): Promise<Cluster> {
  const { connection, readUser } = readCurrentContext(kubeconfigPath, flag);
  const user = readUser();
  const credentials = user.type === "exec" ? execCredentials(user.plugin, clock) : { current: user.credential };
  return { client: createClient(connection, credentials, clock), certificateAuthority: connection.authority?.() };
}
