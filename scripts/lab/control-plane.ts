import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { MINUTE } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import type { KeyPair } from "../../core/lib/pem";
import { run, waitUntil } from "../tool";
import { TestAuthority } from "./test-authority";

/** The API server advertises this address, and the tests' nodes have it too: neither may be a loopback one. */
export const HOST_IP = "10.200.0.1";
const SERVICE_RANGE = "10.96.0.0/16";
const SERVICE_IP = "10.96.0.1";

export interface ClusterUser extends KeyPair {
  certFile: string;
  keyFile: string;
  kubeconfig: string;
}

type Program = "etcd" | "kube-apiserver" | "kube-scheduler" | "kube-controller-manager";

const portsGiven = new Set<number>();

/** From below the range that outgoing connections take theirs from, so it stays free until it is used. */
export function freePort(): number {
  for (;;) {
    const port = 12_000 + Math.floor(Math.random() * 18_000);
    if (portsGiven.has(port)) continue;
    portsGiven.add(port);
    try {
      Bun.listen({ hostname: "127.0.0.1", port, socket: { data() {} } }).stop(true);
      return port;
    } catch {
      // It is in use.
    }
  }
}

/** Kubernetes with no nodes, from the programs on the PATH. It belongs in a network namespace with no uplink. */
export class ControlPlane implements Disposable {
  readonly folder = mkdtempSync(join(tmpdir(), "cluster-"));
  readonly authority = new TestAuthority();
  readonly caFile = this.#write("ca.crt", this.authority.cert);
  readonly port = freePort();
  readonly server = `https://127.0.0.1:${this.port}`;
  readonly #daemons = new Map<Program, Bun.Subprocess>();
  readonly #etcdUrl = `http://127.0.0.1:${freePort()}`;
  readonly #tokenSigner = this.identity("service-accounts");
  /** The API server also calls nodes as this user. */
  readonly admin = this.identity("admin", ["system:masters"]);

  /** Resolves when pods are accepted. */
  async start(): Promise<void> {
    await addHostAddress();
    const peerUrl = `http://127.0.0.1:${freePort()}`;
    this.#launch("etcd", {
      "data-dir": join(this.folder, "etcd"),
      "listen-client-urls": this.#etcdUrl,
      "advertise-client-urls": this.#etcdUrl,
      "listen-peer-urls": peerUrl,
      "initial-advertise-peer-urls": peerUrl,
      "initial-cluster": `default=${peerUrl}`,
    });
    await this.startApiServer();
    const common = { kubeconfig: this.admin.kubeconfig, "leader-elect": false, "secure-port": 0 };
    this.#launch("kube-scheduler", common);
    this.#launch("kube-controller-manager", {
      ...common,
      "service-account-private-key-file": this.#tokenSigner.keyFile,
      "cluster-signing-cert-file": this.caFile,
      "cluster-signing-key-file": this.#write("ca.key", this.authority.key),
      "root-ca-file": this.caFile,
      "flex-volume-plugin-dir": join(this.folder, "flex"),
    });
    await this.#waitFor("/api/v1/namespaces/default/serviceaccounts/default");
    await this.#waitFor("/api/v1/namespaces/default/configmaps/kube-root-ca.crt");
  }

  /** Starts it again after `stopApiServer`, on the same port and data. */
  async startApiServer(): Promise<void> {
    if (this.#daemons.has("kube-apiserver")) return;
    const hosts = ["127.0.0.1", HOST_IP, SERVICE_IP, "localhost", "kubernetes.default.svc"];
    const serving = this.authority.issue("kube-apiserver", [], { usages: ["server"], hosts });
    this.#launch("kube-apiserver", {
      "etcd-servers": this.#etcdUrl,
      // The cache needs progress reports, which the etcd 3.4 of conda-forge does not send.
      "watch-cache": false,
      "secure-port": this.port,
      "advertise-address": HOST_IP,
      "tls-cert-file": this.#write("server.crt", serving.cert),
      "tls-private-key-file": this.#write("server.key", serving.key),
      "client-ca-file": this.caFile,
      "enable-bootstrap-token-auth": true,
      "allow-privileged": true,
      "authorization-mode": "Node,RBAC",
      "enable-admission-plugins": "NodeRestriction",
      "service-account-issuer": "https://kubernetes.default.svc",
      "service-account-key-file": this.#tokenSigner.certFile,
      "service-account-signing-key-file": this.#tokenSigner.keyFile,
      "service-cluster-ip-range": SERVICE_RANGE,
      "kubelet-client-certificate": this.admin.certFile,
      "kubelet-client-key": this.admin.keyFile,
      "kubelet-preferred-address-types": "InternalIP",
    });
    await this.#waitFor("/readyz");
  }

  /** As a crash would. */
  async stopApiServer(): Promise<void> {
    const daemon = this.#daemons.get("kube-apiserver");
    this.#daemons.delete("kube-apiserver");
    daemon?.kill("SIGKILL");
    await daemon?.exited;
  }

  /** A user with a client certificate, which another authority may sign. */
  identity(user: string, groups: string[] = [], authority = this.authority): ClusterUser {
    const keyPair = authority.issue(user, groups);
    const name = crypto.randomUUID();
    const [certFile, keyFile] = [this.#write(`${name}.crt`, keyPair.cert), this.#write(`${name}.key`, keyPair.key)];
    const kubeconfig = this.kubeconfig({ "client-certificate": certFile, "client-key": keyFile });
    return { ...keyPair, certFile, keyFile, kubeconfig };
  }

  /** Writes a kubeconfig into `folder` with these fields, and returns its path. */
  kubeconfig(user: object, cluster: object = {}): string {
    const config = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "test",
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
      clusters: [{ name: "test", cluster: { server: this.server, "certificate-authority": this.caFile, ...cluster } }],
      users: [{ name: "test", user }],
    };
    return this.#write(`${crypto.randomUUID()}.kubeconfig`, JSON.stringify(config));
  }

  /** Synchronous, so that it can run as the process exits. */
  [Symbol.dispose](): void {
    for (const daemon of this.#daemons.values()) daemon.kill("SIGKILL");
    this.#daemons.clear();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  #write(name: string, content: string): string {
    const path = join(this.folder, name);
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  }

  #launch(program: Program, flags: Record<string, string | number | boolean>): void {
    const log = openSync(join(this.folder, `${program}.log`), "a");
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    // The kernel ends it with this process, even if that is killed. etcd 3.4 runs on Arm only when told to.
    const daemon = Bun.spawn(["setpriv", "--pdeathsig=KILL", program, ...args], {
      stdio: ["ignore", log, log],
      env: { PATH: process.env.PATH, ...(process.arch === "arm64" && { ETCD_UNSUPPORTED_ARCH: "arm64" }) },
    });
    closeSync(log);
    daemon.unref();
    this.#daemons.set(program, daemon);
  }

  async #waitFor(path: string): Promise<void> {
    const options = { ca: this.authority.cert, cert: this.admin.cert, key: this.admin.key, agent: false };
    const ended = (): Program | undefined => [...this.#daemons].find(([, { exitCode }]) => exitCode !== null)?.[0];
    const answers = (): Promise<boolean> =>
      new Promise((resolve) => {
        get(this.server + path, options, (response) => resolve(response.resume().statusCode === 200)).on("error", () =>
          resolve(false),
        );
      });
    if ((await waitUntil(() => ended() !== undefined || answers(), 2 * MINUTE)) && !ended()) return;
    const program = ended() ?? "kube-apiserver";
    const log = readFileSync(join(this.folder, `${program}.log`), "utf8")
      .trim()
      .split("\n")
      .slice(-10)
      .join("\n");
    throw new Failure("failed", `the control plane did not serve ${path}. The log of ${program} ends:\n${log}`);
  }
}

/** Makes the bridge that other hosts are wired to. */
export async function addHostAddress(): Promise<void> {
  if ((await run("ip", "route", "show", "default")).trim() !== "") {
    throw new Failure("failed", "a control plane starts only in a network with no uplink. Run `npm test` as root.");
  }
  if ((await run("ip", "-o", "address", "show", "to", HOST_IP)).trim() !== "") return;
  await run("ip", "link", "add", "node0", "type", "bridge");
  await run("ip", "address", "add", `${HOST_IP}/24`, "dev", "node0");
  await run("ip", "link", "set", "node0", "up");
}
