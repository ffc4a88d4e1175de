import { resolve } from "node:path";
import type { NodeOptions } from "../../core/agent/start-node";
import { flagError } from "../../core/lib/errors";
import type { FlagValues } from "../args/command";
import type { Flags } from "../args/flag";
import { registrationFlags, registrationOptions } from "./registration";
import { servingFlags, servingOptions } from "./serving";

export const joinFlags = {
  kubeconfig: { type: "string", hint: "FILE", description: "Join the cluster of this kubeconfig as a node" },
  ...registrationFlags,
  ...servingFlags,
} as const satisfies Flags;

const NEED_A_CLUSTER = [
  "register-with-taints",
  "provider-id",
  "zone",
  "region",
  "cloud-provider",
  "node-reaper-kubeconfig",
] as const;

export function joinOptions(flags: FlagValues<typeof joinFlags>): Pick<NodeOptions, "cluster" | "serving"> {
  const { kubeconfig } = flags;
  const [registration, serving] = [registrationOptions(flags), servingOptions(flags)];
  if (kubeconfig === "") throw flagError("--kubeconfig", "is empty. It takes a file's path.");
  if (kubeconfig && serving)
    return { serving, cluster: { kubeconfig: resolve(kubeconfig), registration, port: serving.port } };
  const stray = NEED_A_CLUSTER.find((name) => flags[name]?.length);
  if (stray) throw flagError(`--${stray}`, "needs --kubeconfig");
  return { serving };
}
