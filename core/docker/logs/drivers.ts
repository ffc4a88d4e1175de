import { Failure } from "../../lib/errors";
import type { ContainerIdentity } from "../../model/container-config";
import type { LogRotation } from "../../model/engine";
import { traitsOf } from "../../model/source-traits";
import type { EngineFacts } from "../api/info";

/** A LogConfig is a log driver and its options. The engine adds its own options if the driver is its default one. */
export interface LogConfig {
  Type: string;
  Config: Record<string, string>;
}

export interface LogSettings extends Pick<EngineFacts, "logDriver" | "defaultLogDriver"> {
  logRotation: LogRotation;
  /** Collectors read the log files, so every container gets `logDriver`. */
  linked: boolean;
}

const FILE_DRIVERS = ["json-file", "local"];

/** Returns the engine's default driver if the container is to have it. A cluster's pod logs as it would on a kubelet. */
function engineDriverFor({ source }: ContainerIdentity, settings: LogSettings): string | undefined {
  return settings.linked || traitsOf({ source: { kind: source } }).scheduled ? undefined : settings.defaultLogDriver;
}

/**
 * A sandbox prints nothing. It gets the engine's driver all the same if that only writes files, because the options of
 * `daemon.json` can be read nowhere but from a container that has them.
 */
export function sandboxLogConfig(identity: ContainerIdentity, settings: LogSettings): LogConfig {
  const driver = engineDriverFor(identity, settings) ?? "none";
  return { Type: FILE_DRIVERS.includes(driver) ? driver : "none", Config: {} };
}

/** containerLogConfig follows the engine's own driver and options, if someone has chosen any. */
export function containerLogConfig(
  identity: ContainerIdentity,
  settings: LogSettings,
  engineOptions: LogConfig["Config"],
): LogConfig {
  const { maxBytes, maxFiles } = settings.logRotation;
  const rotation = { "max-size": String(maxBytes), "max-file": String(maxFiles), compress: "false" };
  const own = { Type: settings.logDriver, Config: rotation };
  const driver = engineDriverFor(identity, settings);
  if (!driver || (driver === "json-file" && Object.keys(engineOptions).length === 0)) return own;
  if (FILE_DRIVERS.includes(driver)) {
    // Without a size json-file would never rotate, so podwright fills in what the engine leaves open.
    const chosen = Object.fromEntries(Object.entries(engineOptions).filter(([name]) => Object.hasOwn(rotation, name)));
    return { Type: driver, Config: "max-size" in chosen ? chosen : { ...rotation, ...chosen } };
  }
  // podwright learns why a certificate cannot be had from the proxy's log, so it must be able to read that.
  const isUnreadable = driver === "none" || (driver !== "journald" && engineOptions["cache-disabled"] === "true");
  return isUnreadable && identity.source === "system" ? own : { Type: driver, Config: {} };
}

/** Tells whether the engine reads a container's log with the code of its `local` driver, as it does for dual logging. */
export function isReadAsLocal(driver: string | undefined): boolean {
  return driver !== undefined && !["json-file", "journald", "k8s-file"].includes(driver);
}

/** Explains the engine's refusal to read a container's log. */
export function unreadableLog(driver: string | undefined): Failure {
  const [cause, wayOut] =
    driver === "none"
      ? ["keeps no log", 'Choose another "log-driver"']
      : [
          "cannot be read back, and Docker keeps no copy",
          `Read the log where ${driver} sends it. Or remove "cache-disabled"`,
        ];
  const next = `${wayOut} in the engine's daemon.json, restart the engine, and then restart the pod.`;
  return new Failure("failed", `the container has the engine's log driver "${driver}", which ${cause}. ${next}`);
}
