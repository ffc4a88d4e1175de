import { Failure } from "../../core/lib/errors";
import { NOT_STARTED_CODES } from "../../core/model/runtime";
import type { ContainerRef, NodeView } from "../../core/model/view";
import { defineSubcommand } from "../args/command";
import { relayProcess, wantsTerminal, warnOfUnreadInput } from "../exec/relay";
import { commonFlags, containerFlag, namespaceOf, terminalFlags } from "../flags/common";
import { openNode } from "../open-node";
import { complain } from "../output";
import { findContainer, findPod } from "../pod-names";
import { namespaceOption } from "../status/wording";

export default defineSubcommand({
  meta: { name: "exec", description: "Run a command in a container" },
  usage: "POD [-c NAME] [-i] [-t] -- COMMAND [ARG...]",
  examples: [
    ["Run one command", "podwright exec web -- ls /www"],
    ["Open a shell in a container", "podwright exec web -c app -it -- sh"],
    ["Copy a file into a pod", "podwright exec web -i -- sh -c 'cat > /tmp/data' < data"],
  ],
  positionals: ["pod", "program"],
  args: {
    ...containerFlag,
    ...terminalFlags,
    ...commonFlags,
  },
  withHost({ flags }, server) {
    warnOfUnreadInput(flags);
    return server.run();
  },
  async run({ flags, positionals: [typed], rest: command = [] }, _typedFlags, client) {
    if (typed === undefined || !command[0])
      throw new Failure("usage", `name a pod and a command: podwright exec ${typed ?? "POD"} -- COMMAND`);
    const view = await openNode(flags);
    const { pod } = findPod(await view.snapshot(), namespaceOf(flags), typed);
    const { namespace, name } = pod.metadata;
    const container = findContainer(pod, flags.container).name;
    const tty = wantsTerminal(flags);
    if (!client) warnOfUnreadInput(flags);
    const target = { namespace, name, container };
    const exitCode = await relayProcess(await view.exec(target, { command, stdin: flags.stdin, tty }), tty);
    if (NOT_STARTED_CODES.includes(exitCode) && (await lacksShell(view, target))) {
      const where = `${name}${namespaceOption(namespace)}${flags.container ? ` -c ${container}` : ""}`;
      complain("note", `this image has no shell. Bring one: podwright debug ${where} --image busybox -it`);
    }
    return exitCode;
  },
});

async function lacksShell(view: NodeView, target: ContainerRef): Promise<boolean> {
  const shell = await view
    .files(target)
    .stat("/bin/sh")
    .catch(() => undefined);
  return shell?.kind === "absent";
}
