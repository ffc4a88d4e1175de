import { beforeAll, expect, test } from "bun:test";
import { X509Certificate } from "node:crypto";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { freePort, HOST_IP, type JoinedNode, testCluster } from "../support/cluster";
import { eventually } from "../support/eventually";
import { base64 } from "../support/kubeconfig";
import { pod } from "../support/pods";
import { dialTls } from "../support/tls-call";

const cluster = await testCluster();
const { plane } = cluster;
const kubectl = (...args: string[]) => cluster.kubectlOutput(args);
const SECRET = "0123456789abcdef";
/** The first one's requests are approved at once, as under kubeadm. */
const [TRUSTED, UNTRUSTED] = ["abcdef", "ghijkl"];

beforeAll(async () => {
  const bind = (role: string, subject: string) =>
    kubectl("create", "clusterrolebinding", role, `--clusterrole=${role}`, subject);
  const approval = "system:certificates.k8s.io:certificatesigningrequests";
  await Promise.all([
    ...[TRUSTED, UNTRUSTED].map((id) =>
      kubectl(
        ...["-n", "kube-system", "create", "secret", "generic", `bootstrap-token-${id}`],
        "--type=bootstrap.kubernetes.io/token",
        ...[`token-id=${id}`, `token-secret=${SECRET}`, "usage-bootstrap-authentication=true"].map(
          (pair) => `--from-literal=${pair}`,
        ),
      ),
    ),
    bind("system:node-bootstrapper", "--group=system:bootstrappers"),
    bind(`${approval}:nodeclient`, `--user=system:bootstrap:${TRUSTED}`),
    bind(`${approval}:selfnodeclient`, "--group=system:nodes"),
  ]);
});

const tokenConfig = (id: string) => plane.kubeconfig({ token: `${id}.${SECRET}` });
const storedOf = (node: JoinedNode) => join(node.stateDir, "pki/kubelet-client-current.pem");
const requester = (name = "") => kubectl("get", "csr", name, "-o", "jsonpath={.spec.username}");

/** With a certificate that was issued an hour ago. */
function agedConfig({ name }: JoinedNode, leftMs: number) {
  const validity = { notBefore: Date.now() - 60 * MINUTE, notAfter: Date.now() + leftMs };
  const { cert, key } = plane.authority.issue(`system:node:${name}`, ["system:nodes"], validity);
  return plane.kubeconfig({ "client-certificate-data": base64(cert), "client-key-data": base64(key) });
}

test.concurrent("a node runs its own pods while it waits for approval, and then writes its kubeconfig and joins", async () => {
  await using node = await cluster.prepareNode();
  const [kubeconfig, port] = [join(node.dir, "new/kubeconfig"), freePort()];
  node.write("early.yaml", pod("early"));
  const flags = ["--kubeconfig", kubeconfig, "--bootstrap-kubeconfig", tokenConfig(UNTRUSTED)];
  const agent = await node.startAgent([...flags, `--healthz-port=${port}`]);
  const [request = ""] = await agent.waitFor(/node-csr-[\w-]+/);
  await node.waitForPod(`early-${node.name}`, ({ status }) => status.phase === "Running");
  const [health, pods] = await Promise.all(
    ["healthz", "pods"].map((path) => fetch(`http://127.0.0.1:${port}/${path}`)),
  );
  expect([await health?.text(), pods?.status, existsSync(kubeconfig)]).toEqual(["ok", 404, false]);

  await kubectl("certificate", "approve", request);
  await agent.waitFor(/is registered with/);
  expect(await kubectl("--kubeconfig", kubeconfig, "auth", "whoami")).toContain(`system:node:${node.name}`);
  expect([kubeconfig, storedOf(node)].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600]);
  expect(agent.log() + readFileSync(kubeconfig)).not.toContain(SECRET);
});

test.concurrent("a denied request is told of", async () => {
  await using node = await cluster.prepareNode();
  const agent = await node.startAgent(["--kubeconfig=absent", "--bootstrap-kubeconfig", tokenConfig(UNTRUSTED)]);
  const [request = ""] = await agent.waitFor(/node-csr-[\w-]+/);
  await eventually(() => kubectl("certificate", "deny", request));
  await agent.waitFor(/was denied/);
  await eventually(async () => (await node.cli(["status", "--node"])).stdout.includes("was denied"));
});

test.concurrent("an aged certificate is renewed in the node's own name, and the new one outlasts a restart", async () => {
  await using node = await cluster.prepareNode();
  const flags = ["--kubeconfig", agedConfig(node, 5 * MINUTE), "--rotate-certificates"];
  const first = await node.startAgent(flags);
  await first.waitFor(/Got a client certificate/);
  expect(await requester(/node-csr-[\w-]+/.exec(first.log())?.[0])).toBe(`system:node:${node.name}`);
  await first.stop();
  expect(new X509Certificate(readFileSync(storedOf(node))).validToDate.getTime()).toBeGreaterThan(
    Date.now() + 60 * MINUTE,
  );

  // Only the stored one can still be used.
  const second = await node.startAgent(["--kubeconfig", agedConfig(node, -MINUTE), "--rotate-certificates"]);
  await second.waitFor(/is registered with/);
  expect(second.log()).not.toContain("Asking for");
});

test.concurrent("a node whose certificate has expired says so, and recovers when it is given a token", async () => {
  await using node = await cluster.prepareNode();
  const bootstrap = join(node.dir, "bootstrap");
  const agent = await node.startAgent(["--kubeconfig", agedConfig(node, -MINUTE), "--bootstrap-kubeconfig", bootstrap]);
  await agent.waitFor(/has expired\. Put a kubeconfig with a bootstrap token at/);
  writeFileSync(bootstrap, readFileSync(tokenConfig(TRUSTED)));
  await agent.waitFor(/is registered with/);
});

test.concurrent("a serving certificate is served as soon as it is approved, and after a restart", async () => {
  await using node = await cluster.prepareNode();
  const head = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration";
  const config = join(node.dir, "kubelet-config");
  writeFileSync(config, `${head}\nserverTLSBootstrap: true\npodLogsDir: ${node.dir}/logs`);
  const status = async () => (await node.cli(["status", "--node"])).stdout;
  const verify = async (caller: { host?: string; servername?: string }) =>
    void (await dialTls(node.port, { ca: plane.authority.cert, ...caller })).destroy();

  const first = await node.startAgent(["--config", config]);
  const [request = ""] = await first.waitFor(/node-csr-[\w-]+/);
  expect(await status()).toContain(`kubectl certificate approve ${request}`);
  expect((await node.cli(["status", "--check"])).stdout).toContain(request);
  await expect(verify({ host: HOST_IP })).rejects.toThrow("unable to verify");
  await eventually(() => kubectl("certificate", "approve", request));
  await first.waitFor(/Got a serving certificate/);
  await Promise.all([verify({ host: HOST_IP }), verify({ servername: node.name })]);
  expect(await status()).not.toContain(request);
  await first.stop();
  expect(statSync(join(node.stateDir, "pki/kubelet-server-current.pem")).mode & 0o777).toBe(0o600);

  const second = await node.startAgent(["--rotate-server-certificates"]);
  await verify({ host: HOST_IP });
  await second.waitFor(/is registered with/);
  expect(await status()).not.toContain("Serving certificate");
});

test.concurrent("/healthz is on port 10248, and only a port that was asked for must be free", async () => {
  await using node = await cluster.prepareNode();
  // Another loopback address than that of the other tests' nodes.
  const address = "--healthz-bind-address=127.0.0.48";
  await node.startAgent([address]);
  expect(await (await fetch("http://127.0.0.48:10248/healthz")).text()).toBe("ok");
  await using other = await cluster.prepareNode();
  await expect(other.startAgent([address, "--healthz-port=10248"])).rejects.toThrow(/code 1.*in use/s);
  expect((await other.startAgent([address])).log()).toContain("/healthz is not served");
});
