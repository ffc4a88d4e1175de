import { isIP } from "node:net";
import { resolve } from "node:path";
import { Failure, flagError } from "../../core/lib/errors";
import type { ServingOptions } from "../../core/server/tls/listener";
import type { FlagValues } from "../args/command";
import type { Flags } from "../args/flag";

const KUBELET_PORT = "10250";

export const servingFlags = {
  port: {
    type: "string",
    hint: "PORT",
    description: `Serve the kubelet's routes over TLS here (default: ${KUBELET_PORT} with --kubeconfig, else no port)`,
  },
  address: { type: "string", hint: "IP", description: "The address that --port is on (default: 0.0.0.0)" },
  "tls-cert-file": {
    type: "string",
    hint: "FILE",
    description: "The certificate to serve with (default: a self-signed one)",
  },
  "tls-private-key-file": { type: "string", hint: "FILE", description: "The key of --tls-cert-file" },
  "client-ca-file": {
    type: "string",
    hint: "FILE",
    description: "The authorities that sign callers' certificates (default: the kubeconfig's)",
  },
} as const satisfies Flags;

export type ServingFlags = FlagValues<typeof servingFlags> & { kubeconfig?: string };

/** Nothing, for a node that neither joins a cluster nor was given a port. */
export function servingOptions(flags: ServingFlags): ServingOptions | undefined {
  const joined = flags.kubeconfig !== undefined;
  if (!joined && flags.port === undefined) {
    const stray = (Object.keys(servingFlags) as (keyof ServingFlags)[]).find((name) => flags[name] !== undefined);
    if (stray) throw flagError(`--${stray}`, "needs --port or --kubeconfig");
    return undefined;
  }
  const { port = KUBELET_PORT, address = "0.0.0.0" } = flags;
  if (!/^\d+$/.test(port) || Number(port) < 1 || Number(port) > 65_535) {
    throw flagError("--port", `takes a number from 1 to 65535, not "${port}"`);
  }
  if (!isIP(address)) throw flagError("--address", `takes an IP address, not "${address}"`);
  const [certFile, keyFile, clientCAFile] = (["tls-cert-file", "tls-private-key-file", "client-ca-file"] as const).map(
    (name) => {
      const path = flags[name];
      if (path === "") throw flagError(`--${name}`, "is empty. It takes a file's path.");
      return path && resolve(path);
    },
  );
  if (!certFile !== !keyFile)
    throw flagError("--tls-cert-file", "and --tls-private-key-file go together", "--tls-private-key-file");
  if (!joined && !clientCAFile) {
    throw new Failure("usage", "with no --kubeconfig, --port needs --client-ca-file: it says who may call", {
      flags: ["--port"],
    });
  }
  return { address, port: Number(port), certFile, keyFile, clientCAFile };
}
