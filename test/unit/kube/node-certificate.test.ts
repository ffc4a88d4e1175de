import { afterEach, beforeEach, expect, test } from "bun:test";
import { mkdirSync, readFileSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import { readStoredCertificate, storeCertificate } from "../../../core/kube/certificate-files";
import { openCertifiedCluster } from "../../../core/kube/node-certificate";
import { MINUTE } from "../../../core/lib/clock";
import type { KeyPair } from "../../../core/lib/pem";
import { TestAuthority } from "../../../scripts/lab/test-authority";
import { FakeClock } from "../../support/fake-clock";
import { base64, kubeconfigFolder } from "../../support/kubeconfig";

const HOUR = 60 * MINUTE;
const authority = new TestAuthority();
const NO_SERVER = { server: "https://127.0.0.1:1" };
let folder: ReturnType<typeof kubeconfigFolder>;
let clock: FakeClock;
let stop: AbortController;

beforeEach(() => {
  [folder, clock, stop] = [kubeconfigFolder(), new FakeClock(), new AbortController()];
});
afterEach(() => {
  stop.abort();
  folder[Symbol.dispose]();
});

const issued = (agoMs: number, name = "edge") =>
  authority.issue(`system:node:${name}`, ["system:nodes"], {
    notBefore: clock.now() - agoMs,
    notAfter: clock.now() - agoMs + 10 * HOUR,
  });

async function keeping({ cert, key }: KeyPair) {
  const kubeconfig = folder.config(NO_SERVER, {
    "client-certificate-data": base64(cert),
    "client-key-data": base64(key),
  });
  const cluster = await openCertifiedCluster({ kubeconfig, certDir: folder.path }, clock);
  const log: string[] = [];
  const note = (message: string) => void log.push(message);
  void cluster.keeper?.run("edge", { info: note, warn: note }, stop.signal);
  await clock.advance();
  return { log, kubeconfig };
}

test("asks for a new certificate between 70 and 90% of the old one's life", async () => {
  const { log } = await keeping(issued(0));
  await clock.advance(7 * HOUR - MINUTE);
  expect(log).toEqual([]);
  await clock.advance(2 * HOUR + 2 * MINUTE);
  expect(log[0]).toStartWith("Asking for a client certificate");
  expect(log.filter((line) => line.startsWith("Asking"))).toHaveLength(1);
});

test.each([
  ["newer", HOUR, "edge", "stored"],
  ["older", 3 * HOUR, "edge", "given"],
  ["newer, and another node's", HOUR, "other", "given"],
] as const)("a stored certificate that is %s (%d ms, %s) leaves the %s one", async (_, agoMs, name, winner) => {
  const pairs = { stored: issued(agoMs, name), given: issued(2 * HOUR) };
  storeCertificate(folder.path, "client", pairs.stored);
  const { kubeconfig } = await keeping(pairs.given);
  expect(readStoredCertificate(folder.path, "client")).toEqual(pairs[winner]);
  expect(readFileSync(kubeconfig, "utf8")).toContain(base64(pairs.given.cert));
});

test("a certificate that cannot be stored is reported as that, once, and stored later", async () => {
  const [pair, obstacle] = [issued(0), join(folder.path, "kubelet-client-current.pem~")];
  mkdirSync(obstacle);
  const { log } = await keeping(pair);
  await clock.advance(MINUTE);
  rmdirSync(obstacle);
  await clock.advance(MINUTE);
  expect(log).toEqual([expect.stringMatching(/^Cannot store the client certificate/)]);
  expect(readStoredCertificate(folder.path, "client")).toEqual(pair);
});

test("a token is left to whoever gave it, and with neither file there is a way out", async () => {
  const kubeconfig = folder.config(NO_SERVER, { token: "given" });
  expect((await openCertifiedCluster({ kubeconfig, certDir: folder.path }, clock)).keeper).toBeUndefined();
  const absent = { kubeconfig: join(folder.path, "a"), bootstrapKubeconfig: join(folder.path, "b") };
  await expect(openCertifiedCluster({ ...absent, certDir: folder.path }, clock)).rejects.toMatchObject({
    kind: "usage",
    message: expect.stringContaining("kubeadm join"),
  });
});
