import { join } from "node:path";
import type { Node } from "kubernetes-types/core/v1";
import { openCluster } from "../../core/kube/connect";
import { systemClock } from "../../core/lib/clock";
import { isApiError, type KubeClient } from "../../core/model/cluster";
import type { Pod } from "../../core/model/pod";
import { ControlPlane, freePort, HOST_IP } from "../../scripts/lab/control-plane";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { afterRun } from "./after-run";
import { eventually } from "./eventually";
import { type ProcessOptions, TestProcess } from "./process";

export { freePort, HOST_IP };

let shared: Promise<TestCluster> | undefined;

/**
 * The control plane that all files of a test run share, started on first use: `const cluster = await testCluster()` at
 * the top of a file. Give objects names of their own, and start the API server again if you stop it.
 */
export function testCluster() {
  shared ??= startCluster();
  return shared;
}

async function startCluster() {
  if (!Bun.which("kube-apiserver")) throw new Error("This test needs Kubernetes. Run it with `npm test -- FILE`.");
  const plane = new ControlPlane();
  afterRun(() => plane[Symbol.dispose]());
  await plane.start();
  return new TestCluster(plane, (await openCluster(plane.admin.kubeconfig, systemClock)).client);
}

export type JoinedNode = Awaited<ReturnType<TestCluster["prepareNode"]>>;

export class TestCluster {
  /** The cluster does not trust it, though it has the same name as the cluster's own. */
  readonly otherAuthority = new TestAuthority();

  constructor(
    readonly plane: ControlPlane,
    readonly admin: KubeClient,
  ) {}

  get kubectlEnv() {
    const { admin, folder } = this.plane;
    return { KUBECONFIG: admin.kubeconfig, KUBECACHEDIR: join(folder, "cache"), KUBERC: "off", NO_PROXY: "*" };
  }

  /** Starts kubectl and leaves it running, with its stdin open. As admin, unless the arguments have --kubeconfig. */
  spawnKubectl(args: string[], { stdin = { open: true }, env, cwd }: ProcessOptions = {}) {
    const started = new TestProcess(["kubectl", ...args], { stdin, cwd, env: { ...this.kubectlEnv, ...env } });
    afterRun(() => started.child.kill("SIGKILL"));
    return started;
  }

  /** Runs kubectl to its end, whatever its exit code. */
  kubectl(args: string[], options: ProcessOptions = {}) {
    return this.spawnKubectl(args, { ...options, stdin: options.stdin ?? "" }).result;
  }

  /** Runs a kubectl that must succeed, and gives its output. */
  async kubectlOutput(args: string[], options: ProcessOptions = {}) {
    const { code, stdout, stderr } = await this.kubectl(args, options);
    if (code !== 0) throw new Error(`kubectl ${args.join(" ")} ended with code ${code}: ${stderr}`);
    return stdout;
  }

  /** A user with no rights but its groups'. */
  identity(user: string, groups: string[] = [], authority?: TestAuthority) {
    return this.plane.identity(user, groups, authority);
  }

  nodeKubeconfig(name: string) {
    return this.identity(`system:node:${name}`, ["system:nodes"]).kubeconfig;
  }

  async nodeClient(name: string) {
    return (await openCluster(this.nodeKubeconfig(name), systemClock)).client;
  }

  stopApiServer() {
    return this.plane.stopApiServer();
  }

  startApiServer() {
    return this.plane.startApiServer();
  }

  /** A `testNode` whose every `startAgent` joins this cluster. Its `dispose` also deletes its Node and pods there. */
  async prepareNode() {
    // Imported late, so that tests with no node need no engine.
    const node = (await import("./node")).testNode();
    const [kubeconfig, port] = [this.nodeKubeconfig(node.name), freePort()];
    const joinArgs = ["--kubeconfig", kubeconfig, "--node-ip", HOST_IP, "--port", String(port)];
    if (node.env.PODWRIGHT_CONTAINER_RUNTIME_ENDPOINT) joinArgs.push("--root-dir", join(node.dir, "kubelet"));
    const [startAgent, dispose] = [node.startAgent.bind(node), node.dispose.bind(node)];
    node.startAgent = (extraArgs = [], options) => startAgent([...joinArgs, ...extraArgs], options);
    node.dispose = async () => {
      await dispose();
      await this.forget(node.name);
    };
    return Object.assign(node, { kubeconfig, port });
  }

  /** A node whose agent runs and has registered as Ready, and so can be scheduled to. */
  async joinNode(extraArgs: string[] = [], options: ProcessOptions = {}) {
    const node = await this.prepareNode();
    try {
      const agent = await node.startAgent(extraArgs, options);
      await eventually(() => this.#isReady(node.name), { what: "the node to be Ready", context: () => agent.log() });
      return Object.assign(node, { agent });
    } catch (error) {
      await node.dispose();
      throw error;
    }
  }

  async #isReady(name: string) {
    const { status } = await this.admin.request<Node>({ method: "GET", path: `/api/v1/nodes/${name}` });
    return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  }

  /** Otherwise a later test's pods could be scheduled to a node that is gone. */
  async forget(name: string) {
    await this.startApiServer();
    const remove = (path: string) =>
      this.admin.request({ method: "DELETE", path, query: { gracePeriodSeconds: "0" } }).catch((error) => {
        if (!isApiError(error, 404)) throw error;
      });
    await remove(`/api/v1/nodes/${name}`);
    const query = { fieldSelector: `spec.nodeName=${name}` };
    const { items } = await this.admin.request<{ items: Pod[] }>({ method: "GET", path: "/api/v1/pods", query });
    await Promise.all(
      items.map(({ metadata }) => remove(`/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`)),
    );
  }
}
