import { Failure } from "../../core/lib/errors";
import { defineSubcommand } from "../args/command";
import { relayProcess, wantsTerminal } from "../exec/relay";
import { commonFlags, namespaceOf } from "../flags/common";
import { withNode } from "../open-node";
import { findContainer, findPod } from "../pod-names";

export default defineSubcommand({
  name: "exec",
  description: "Run a command in a container",
  usage: "POD [-c NAME] [-i] [-t] -- COMMAND [ARG...]",
  examples: [
    ["Run one command", "podwright exec web -- ls /www"],
    ["Open a shell in a container", "podwright exec web -c app -it -- sh"],
    ["Copy a file into a pod", "podwright exec web -i -- sh -c 'cat > /tmp/data' < data"],
  ],
  flags: {
    container: { type: "string", short: "c", hint: "NAME", description: "The container (default: the pod's main one)" },
    stdin: { type: "boolean", short: "i", description: "Pass standard input to the command" },
    tty: { type: "boolean", short: "t", description: "Give the command a terminal; needs -i" },
    ...commonFlags,
  },
  async run({ flags, positionals: [typed, ...extra], rest: command = [] }) {
    if (typed === undefined) throw new Failure("usage", "name a pod and a command: podwright exec POD -- COMMAND");
    if (extra.length > 0 || !command[0]) {
      const example = [...extra, ...command].join(" ") || "COMMAND";
      throw new Failure("usage", `put the command after --: podwright exec ${typed} -- ${example}`);
    }
    return withNode(flags, async (view) => {
      const { pod } = findPod(await view.snapshot(), namespaceOf(flags), typed);
      const { namespace, name } = pod.metadata;
      const container = findContainer(pod, flags.container).name;
      const tty = wantsTerminal(flags);
      return relayProcess(await view.exec({ namespace, name, container }, { command, stdin: flags.stdin, tty }), tty);
    });
  },
});
