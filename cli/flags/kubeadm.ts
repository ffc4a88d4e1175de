import { resolve } from "node:path";
import type { ClusterOptions } from "../../core/agent/join-cluster";
import { flagError } from "../../core/lib/errors";
import type { HealthPortOptions } from "../../core/server/health-port";
import { type Flags, type FlagValues, pathArg, textArg } from "../args/flag";
import { addressFlag, pathFlag, portFlag } from "./values";

const HEALTHZ_PORT = "10248";

/** kubeadm expects a kubelet to take these flags, so they have the kubelet's names. */
export const kubeadmFlags = {
  "bootstrap-kubeconfig": pathArg(
    "file",
    "With no valid --kubeconfig, ask for a client certificate with this one. Implies --rotate-certificates",
  ),
  "rotate-certificates": { type: "boolean", description: "Ask the cluster for a new client certificate in time" },
  "rotate-server-certificates": {
    type: "boolean",
    description: "Ask the cluster for the certificate of --port, and renew it in time",
  },
  "cert-dir": pathArg("folder", "Where those certificates are kept (default: pki in the state folder)"),
  "healthz-port": textArg(
    "PORT",
    `Serve /healthz over HTTP here, or nowhere with 0 (default: ${HEALTHZ_PORT} with --kubeconfig)`,
  ),
  "healthz-bind-address": textArg("IP", "The address that --healthz-port is on", { default: "127.0.0.1" }),
  "hostname-override": textArg("NAME", "kubeadm's word for --node-name"),
  "root-dir": pathArg(
    "folder",
    "On containerd, take over the pods of the kubelet with this folder (default: /var/lib/kubelet in a cluster)",
  ),
  "pod-infra-container-image": textArg("IMAGE", "Ignored; kubeadm passes it"),
} as const satisfies Flags;

type Values = FlagValues<typeof kubeadmFlags> & { kubeconfig?: string; "node-name"?: string };

/** Returns which certificates the node gets from the cluster, and where it keeps them. */
export function certificateOptions(
  flags: Values,
): Pick<ClusterOptions, "certDir" | "certificates" | "rotatesServingCertificate"> {
  const bootstrapKubeconfig = pathFlag("bootstrap-kubeconfig", flags["bootstrap-kubeconfig"]);
  const certDir = pathFlag("cert-dir", flags["cert-dir"]);
  if (bootstrapKubeconfig && bootstrapKubeconfig === resolve(flags.kubeconfig ?? ""))
    throw flagError("--bootstrap-kubeconfig", "must be another file than --kubeconfig, which podwright writes");
  const certificates = bootstrapKubeconfig || flags["rotate-certificates"] ? { bootstrapKubeconfig } : undefined;
  return { certDir, certificates, rotatesServingCertificate: flags["rotate-server-certificates"] };
}

export function healthPortOptions(flags: Values, implied: string[]): HealthPortOptions | undefined {
  const given = flags["healthz-port"];
  const port = portFlag("healthz-port", given ?? (flags.kubeconfig ? HEALTHZ_PORT : "0"), 0);
  const address = addressFlag("healthz-bind-address", flags["healthz-bind-address"]);
  return port === 0 ? undefined : { address, port, isDefault: given === undefined || implied.includes("healthz-port") };
}

export function nodeNameOf({ "node-name": name, "hostname-override": override }: Values): string | undefined {
  const overriding = override?.trim().toLowerCase();
  if (name && overriding && name !== overriding)
    throw flagError("--hostname-override", "and --node-name differ. Keep one.", "--node-name");
  return overriding || name;
}
