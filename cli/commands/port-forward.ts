import type { Socket } from "node:net";
import { Failure, messageOf } from "../../core/lib/errors";
import { reset, splice } from "../../core/lib/splice";
import type { ObjectName } from "../../core/model/pod";
import { podNotRunning } from "../../core/view/streams";
import { defineSubcommand } from "../args/command";
import type { Invocation } from "../args/declaration";
import type { Flags } from "../args/flag";
import { textArg } from "../args/flag";
import { commonFlags, namespaceOf } from "../flags/common";
import { interruption, whenAborted } from "../interruption";
import { liveSnapshot, openNode } from "../open-node";
import { complain, print } from "../output";
import { parseAddresses, parsePortPair, remotePortOf } from "../port-forward/arguments";
import { findDestination } from "../port-forward/destination";
import { Listeners } from "../port-forward/listeners";
import { SharedView } from "../port-forward/shared-view";
import type { PodAccess } from "../remote/roles";

const forwardFlags = {
  address: textArg("ADDRESS", "Where to listen: IP addresses or localhost, separated by commas (default: localhost)", {
    multiple: true,
  }),
  ...commonFlags,
} as const satisfies Flags;

export default defineSubcommand({
  meta: { name: "port-forward", description: "Forward local ports to a pod" },
  usage: "(POD | svc/NAME) [LOCAL:]REMOTE... [--address ADDRESS]",
  examples: [
    ["Reach the pod's port 80 at localhost:8080", "podwright port-forward web 8080:80"],
    ["A named port, and port 9090 on any free local port", "podwright port-forward web 8080:http :9090"],
    ["Reach a Service's port 80, on whichever pod is ready", "podwright port-forward svc/web 8080:80"],
    ["Let other machines in", "podwright port-forward web 8080:80 --address 0.0.0.0"],
  ],
  positionals: ["pod"],
  args: forwardFlags,
  run: (invocation) => forwardPorts(invocation, () => openNode(invocation.flags)),
  withHost: (invocation, server) => forwardPorts(invocation, server.openNode),
});

async function forwardPorts(
  { flags, positionals, rest = [] }: Invocation<typeof forwardFlags>,
  open: () => Promise<PodAccess>,
): Promise<number> {
  const [typed, ...ports] = [...positionals, ...rest];
  if (typed === undefined || ports.length === 0) {
    throw new Failure("usage", `name a pod and a port: podwright port-forward ${typed ?? "POD"} [LOCAL:]REMOTE`);
  }
  const pairs = ports.map(parsePortPair);
  const addresses = parseAddresses(flags.address);
  const snapshot = await liveSnapshot(await open());
  const destination = findDestination(snapshot, namespaceOf(flags), typed);
  const { pod, sandbox } = destination.view;
  const forwards = pairs.map((pair) => ({ ...pair, number: destination.portOf(pair.remote) }));
  if (!sandbox) throw podNotRunning(pod);

  const name = { namespace: pod.metadata.namespace, name: destination.name };
  const node = new SharedView(open);
  const listeners = new Listeners();
  const interrupted = whenAborted(interruption());
  try {
    const lines: string[] = [];
    for (const { local, remote, number } of forwards) {
      const bound = await listeners.open(addresses, local ?? destination.usualLocalPort(remote), (socket, port) => {
        print(`Handling connection for ${port}`);
        forward(socket, node, name, remote).catch((error) => {
          if (!socket.destroyed) complain("error", `forwarding ${port} -> ${remote}: ${messageOf(error)}`);
          reset(socket);
        });
      });
      lines.push(...bound.map((endpoint) => `Forwarding from ${endpoint} -> ${number}`));
    }
    // The lines are printed once all ports listen, so that a script which reads the first line can use every port.
    print(lines.join("\n"));
    await interrupted;
    return 0;
  } finally {
    listeners.close();
  }
}

async function forward(
  socket: Socket,
  node: SharedView<PodAccess>,
  destination: ObjectName,
  remote: number | string,
): Promise<void> {
  const abandoned = new AbortController();
  const abandon = (): void => abandoned.abort();
  socket.once("close", abandon);
  const connection = await node.run(async (view) =>
    view.connect(...(await presentPort(view, destination, remote)), abandoned.signal),
  );
  await splice(socket.off("close", abandon), connection);
}

/**
 * Resolves the pod and port anew for each connection: a Service may have other pods, and a named port another number.
 */
async function presentPort(
  node: PodAccess,
  { namespace, name }: ObjectName,
  remote: number | string,
): Promise<[ObjectName, number]> {
  if (typeof remote === "number" && !name.includes("/")) return [{ namespace, name }, remote];
  const found = name.includes("/") ? undefined : await node.pod({ namespace, name });
  if (found) return [{ namespace, name }, remotePortOf(found.pod, remote)];
  const { view, portOf } = findDestination(await node.snapshot(), namespace, name, () => {});
  return [{ namespace, name: view.pod.metadata.name }, portOf(remote)];
}
