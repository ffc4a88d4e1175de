import { expect, test } from "bun:test";
import { containerLogConfig, sandboxLogConfig, unreadableLog } from "../../../core/docker/logs/drivers";
import type { ContainerIdentity } from "../../../core/model/container-config";

const rotation = { "max-size": "100", "max-file": "5", compress: "false" };
const OWN = { Type: "local", Config: rotation };
const from = (source: string) => ({ source }) as ContainerIdentity;
const engine = (defaultLogDriver?: string, linked = false) =>
  ({ logDriver: "local", defaultLogDriver, linked, logRotation: { maxBytes: 100, maxFiles: 5 } }) as const;

test.each([
  ["an engine as it is installed", "json-file", {}, OWN],
  ["podman", undefined, {}, OWN],
  ["json-file with a size", "json-file", { "max-size": "1m" }, { Type: "json-file", Config: { "max-size": "1m" } }],
  ["json-file with no size", "json-file", { tag: "t" }, { Type: "json-file", Config: rotation }],
  ["local with a count", "local", { "max-file": "2" }, { Type: "local", Config: { ...rotation, "max-file": "2" } }],
  ["journald", "journald", {}, { Type: "journald", Config: {} }],
  ["a plugin", "loki", {}, { Type: "loki", Config: {} }],
  ["none", "none", {}, { Type: "none", Config: {} }],
])("a manifest's pod on %s", (_, driver, options, expected) => {
  expect(containerLogConfig(from("sync"), engine(driver), options)).toEqual(expected);
});

test("a cluster's pod and a linked log keep podwright's driver", () => {
  expect(containerLogConfig(from("api"), engine("syslog"), {})).toEqual(OWN);
  expect(containerLogConfig(from("file"), engine("syslog", true), {})).toEqual(OWN);
});

test("a system pod gets the engine's driver only if its log can be read", () => {
  expect(containerLogConfig(from("system"), engine("syslog"), {}).Type).toBe("syslog");
  expect(containerLogConfig(from("system"), engine("syslog"), { "cache-disabled": "true" })).toEqual(OWN);
  expect(containerLogConfig(from("system"), engine("none"), {})).toEqual(OWN);
});

test("a sandbox never connects to a log server", () => {
  const drivers = ["json-file", "local", "fluentd"].map(
    (driver) => sandboxLogConfig(from("sync"), engine(driver)).Type,
  );
  expect(drivers).toEqual(["json-file", "local", "none"]);
});

test("a log that cannot be read names the driver and the way out", () => {
  expect(unreadableLog("none").message).toMatch(/"none", which keeps no log.*daemon\.json/);
});
