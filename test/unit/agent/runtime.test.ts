import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { dockerOf, engineSeemsLocal } from "../../../core/agent/runtime";
import { writeContext } from "../../support/docker-context";

const config = mkdtempSync(join(tmpdir(), "pw-context-"));
afterAll(() => rmSync(config, { recursive: true }));
writeContext(config, "near", "unix:///nowhere/docker.sock");
writeContext(config, "far", "tcp://engine.invalid:2375");

test.each([
  ["the current context", undefined, {}, {}, false],
  ["DOCKER_CONTEXT", undefined, {}, { DOCKER_CONTEXT: "near" }, true],
  ["the context that the node keeps", undefined, { identity: {}, dockerContext: "near" }, {}, true],
  ["the usual sockets of a node that has run", undefined, { identity: {} }, {}, true],
  ["a host, before any context", "tcp://[::1]:2375", {}, {}, true],
  ["a host that only begins like localhost", "tcp://localhost.invalid", {}, {}, false],
  ["ssh", "ssh://engine.invalid", {}, {}, false],
])("whether the engine is local is told from %s", (_name, host, settings, env, local) => {
  const store = { setting: (name) => settings[name] };
  const variables = { DOCKER_CONFIG: config, ...env };
  expect(engineSeemsLocal(dockerOf({ dockerHost: host }, store, variables), variables)).toBe(local);
});
