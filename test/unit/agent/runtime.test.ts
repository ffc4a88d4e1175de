import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { dockerOf, engineOf, engineSeemsLocal } from "../../../core/agent/runtime";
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

const cri = { endpoint: "unix:///named.sock" };

test.each([
  ["a new node that is given an endpoint", { cri }, {}, 0, cri],
  ["a node on containerd, whatever DOCKER_HOST says", { dockerHost: "unix:///d.sock" }, { cri }, 1, cri],
  ["a node that has pods on Docker", { cri }, { identity: {} }, 1, undefined],
  ["a node that has left Docker empty", { cri }, { identity: {} }, 0, cri],
  ["a node that Docker's own CNI flag is for", { cri, cni: {} }, {}, 0, undefined],
  ["a node with a Docker context", {}, { identity: {}, dockerContext: "near" }, 0, undefined],
])("the engine of %s", (_name, flags, settings, pods, expected) => {
  const store = { setting: (name) => settings[name], records: () => Array(pods) };
  expect(engineOf(flags, store, { DOCKER_CONFIG: config }).cri).toEqual(expected);
});
