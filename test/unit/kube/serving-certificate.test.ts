import { afterEach, expect, test } from "bun:test";
import { createPrivateKey } from "node:crypto";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ServingCertificate } from "../../../core/kube/serving-certificate";
import { MINUTE } from "../../../core/lib/clock";
import { TestAuthority } from "../../../scripts/lab/test-authority";
import { kubeconfigFolder } from "../../support/kubeconfig";
import { away, clusterWorld } from "../cluster/support";

const HOUR = 60 * MINUTE;
const cleanUps: (() => void)[] = [];
afterEach(() => {
  for (const cleanUp of cleanUps.splice(0)) cleanUp();
});

/** Starts on the files that a kubelet has left, whose certificate is new and lasts ten hours. */
async function afterKubelet() {
  const [world, folder, hosts] = [clusterWorld(), kubeconfigFolder(), ["edge", "10.0.0.7"]];
  const { client, clock, logger, signal, stop } = world;
  cleanUps.push(() => stop.abort(), folder[Symbol.dispose]);
  const details = { hosts, notBefore: clock.now(), notAfter: clock.now() + 10 * HOUR };
  const pair = new TestAuthority().issue("system:node:edge", ["system:nodes"], { ...details, usages: ["server"] });
  const file = join(folder.path, "kubelet-server-2030-01-01-00-00-00.pem");
  writeFileSync(file, pair.cert + createPrivateKey(pair.key).export({ type: "sec1", format: "pem" }));
  symlinkSync(file, join(folder.path, "kubelet-server-current.pem"));
  // The watch stays open, as on a request that nobody approves.
  client.follow = (follower) => {
    client.follower = follower;
    return new Promise(() => {});
  };
  const certificate = new ServingCertificate({ certDir: folder.path, client, clock, hosts: () => hosts });
  void certificate.keeper.run("edge", logger, signal);
  await clock.advance();
  return { ...world, certificate, pair, hosts };
}

test("a kubelet's certificate is served, and another is asked for between 70 and 90% of its life", async () => {
  const { client, clock, certificate, pair } = await afterKubelet();
  await clock.advance(7 * HOUR - MINUTE);
  expect([client.take(), certificate.keeper.obstacle]).toEqual([[], undefined]);
  await clock.advance(2 * HOUR + 2 * MINUTE);
  expect(client.take()).toMatchObject([
    { body: { spec: { signerName: "kubernetes.io/kubelet-serving", usages: ["digital signature", "server auth"] } } },
  ]);
  expect(certificate.current()).toEqual(pair);
});

test("a new address needs a new certificate, and the request is named once an outage is over", async () => {
  const { client, clock, certificate, hosts } = await afterKubelet();
  client.answer = away;
  hosts.push("2001:db8::7");
  await clock.advance(MINUTE);
  expect(certificate.keeper.obstacle).toContain("connection refused");
  client.answer = () => ({});
  await clock.advance(MINUTE);
  client.follower.onList([{}]);
  expect(certificate.keeper.obstacle).toMatch(/kubectl certificate approve node-csr-/);
});
