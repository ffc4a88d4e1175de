import { afterAll, expect, test } from "bun:test";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { findEndpoint } from "../../core/docker/api/endpoint";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { dockerHost } from "../support/engine";
import { logOf, newOwner, outcomeOf, realRuntime, removeAll, startPod } from "./bench";

const owner = newOwner();
afterAll(() => removeAll(realRuntime(owner)));

function forwardToEngine(client: Socket) {
  const endpoint = findEndpoint(dockerHost, {});
  const address = endpoint.kind === "unix" ? { path: endpoint.path } : { host: endpoint.hostname, port: endpoint.port };
  const engine = connect({ ...address, allowHalfOpen: true });
  client.on("error", () => engine.destroy()).pipe(engine);
  engine.on("error", () => client.destroy()).pipe(client);
}

/** A runtime that reaches the test engine through a loopback port. */
async function runtimeOver(protocol: "TCP" | "TLS", cleanUp: DisposableStack) {
  const authority = new TestAuthority();
  const serving = authority.issue("engine", [], { usages: ["server"], hosts: ["127.0.0.1"] });
  const server =
    protocol === "TLS"
      ? createTlsServer({ ...serving, ca: authority.cert, requestCert: true, allowHalfOpen: true }, forwardToEngine)
      : createServer({ allowHalfOpen: true }, forwardToEngine);
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  cleanUp.defer(() => void server.close());
  if (protocol === "TLS") {
    const folder = mkdtempSync(join(tmpdir(), "engine-tls-"));
    for (const [name, pem] of Object.entries({ ca: authority.cert, ...authority.issue("podwright") }))
      writeFileSync(join(folder, `${name}.pem`), pem);
    Object.assign(process.env, { DOCKER_TLS_VERIFY: "1", DOCKER_CERT_PATH: folder });
    cleanUp.defer(() => {
      delete process.env.DOCKER_TLS_VERIFY;
      delete process.env.DOCKER_CERT_PATH;
      rmSync(folder, { recursive: true });
    });
  }
  return realRuntime(owner, { host: `tcp://127.0.0.1:${(server.address() as AddressInfo).port}` });
}

test("DOCKER_TLS takes the certificate of an unknown authority, and DOCKER_TLS_VERIFY does not", async () => {
  using cleanUp = new DisposableStack();
  const runtime = await runtimeOver("TLS", cleanUp);
  writeFileSync(join(process.env.DOCKER_CERT_PATH ?? "", "ca.pem"), new TestAuthority("stranger").cert);
  await expect(runtime.version()).rejects.toThrow("Check the files in DOCKER_CERT_PATH");
  delete process.env.DOCKER_TLS_VERIFY;
  process.env.DOCKER_TLS = "1";
  cleanUp.defer(() => void delete process.env.DOCKER_TLS);
  expect((await runtime.version()).name).toBe("docker");
});

test.each(["TCP", "TLS"] as const)("a pod runs over %s, with exec, attach and logs", async (protocol) => {
  using cleanUp = new DisposableStack();
  const runtime = await runtimeOver(protocol, cleanUp);
  const pod = await startPod(runtime, protocol.toLowerCase());
  const id = await pod.start("reader", "cat; exit 4", { stdin: true, stdinOnce: true });

  const exec = await runtime.exec(id, { command: ["sh", "-c", "cat; exit 3"], stdin: true, tty: false });
  exec.stdin?.end("in\n");
  expect(await outcomeOf(exec)).toEqual({ stdout: "in\n", stderr: "", code: 3 });

  const attached = await runtime.attach(id, { stdin: true, tty: false });
  attached.stdin?.end("typed\n");
  expect(await outcomeOf(attached)).toEqual({ stdout: "typed\n", stderr: "", code: 4 });
  expect(await logOf(runtime, id)).toBe("typed\n");
});
