import { Failure, flagError } from "../../core/lib/errors";
import type { ServingOptions } from "../../core/server/tls/listener";
import { type Flags, type FlagValues, pathArg, textArg } from "../args/flag";
import { addressFlag, pathFlag, portFlag } from "./values";

const KUBELET_PORT = "10250";

export const servingFlags = {
  port: textArg(
    "PORT",
    `Serve the kubelet's routes over TLS here (default: ${KUBELET_PORT} with --kubeconfig, else no port)`,
  ),
  address: textArg("IP", "The address that --port is on (default: 0.0.0.0)"),
  "tls-cert-file": pathArg("file", "The certificate to serve with (default: a self-signed one)"),
  "tls-private-key-file": pathArg("file", "The key of --tls-cert-file"),
  "client-ca-file": pathArg("file", "The authorities that sign callers' certificates (default: the kubeconfig's)"),
} as const satisfies Flags;

export type ServingFlags = FlagValues<typeof servingFlags> & { kubeconfig?: string };

/** Returns the TLS port's options, or undefined for a node that neither joins a cluster nor was given a port. */
export function servingOptions(flags: ServingFlags): ServingOptions | undefined {
  const joined = flags.kubeconfig !== undefined;
  if (!joined && flags.port === undefined) {
    const stray = (Object.keys(servingFlags) as (keyof ServingFlags)[]).find((name) => flags[name] !== undefined);
    if (stray) throw flagError(`--${stray}`, "needs --port or --kubeconfig");
    return undefined;
  }
  const port = portFlag("port", flags.port ?? KUBELET_PORT);
  const address = addressFlag("address", flags.address ?? "0.0.0.0");
  const certFile = pathFlag("tls-cert-file", flags["tls-cert-file"]);
  const keyFile = pathFlag("tls-private-key-file", flags["tls-private-key-file"]);
  const clientCAFile = pathFlag("client-ca-file", flags["client-ca-file"]);
  if (!certFile !== !keyFile)
    throw flagError("--tls-cert-file", "and --tls-private-key-file go together", "--tls-private-key-file");
  if (!joined && !clientCAFile) {
    throw new Failure("usage", "with no --kubeconfig, --port needs --client-ca-file: it says who may call", {
      flags: ["--port"],
    });
  }
  return { address, port, certFile, keyFile, clientCAFile };
}
