import { flagError } from "../../core/lib/errors";
import type { MetricsPortOptions } from "../../core/server/metrics-port";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { addressFlag, portFlag } from "./values";

export const metricsFlags = {
  "metrics-port": textArg("PORT", "Serve metrics over HTTP here, to this machine and its pods (default: no port)"),
  "metrics-address": textArg("IP", "Put --metrics-port on this address instead, for anyone who can reach it"),
} as const satisfies Flags;

export function metricsPortOptions(flags: FlagValues<typeof metricsFlags>): MetricsPortOptions | undefined {
  const { "metrics-port": portText, "metrics-address": addressText } = flags;
  if (portText === undefined && addressText !== undefined) throw flagError("--metrics-address", "needs --metrics-port");
  const port = portFlag("metrics-port", portText ?? "0", 0);
  const address = addressText === undefined ? undefined : addressFlag("metrics-address", addressText);
  return port === 0 ? undefined : { port, address };
}
