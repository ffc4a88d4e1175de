import { stateFolderPath } from "../../core/host/state-folder";
import { SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import type { Owner } from "../../core/model/container-config";
import { containerStatusNamed, isFinished, type Pod } from "../../core/model/pod";
import { traitsOf } from "../../core/model/source-traits";
import type { NodeView } from "../../core/model/view";
import { podNotRunning } from "../../core/view/streams";
import { configuredInvocation, defineSubcommand, integerFlag } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { debugContainer, userFor, whyNoTarget } from "../debug/container";
import { launch } from "../debug/launch";
import { relayProcess, wantsTerminal } from "../exec/relay";
import { type CommonFlags, commonFlags, namespaceOf, terminalFlags } from "../flags/common";
import { type NodeSettings, nodeFlags, nodeSettings } from "../flags/node";
import { interruptionOrHangUp } from "../interruption";
import { liveSnapshot, openNode } from "../open-node";
import { complain } from "../output";
import { findContainer, findPod } from "../pod-names";
import { namespaceOption } from "../status/wording";
import { type SyncSession, withSession } from "../sync/session";

const KILLED_CODE = 137;
const REMOVAL_TIMEOUT_MS = 10 * SECOND;

const debugFlags = {
  image: textArg("IMAGE", "The image with your tools; pulled if the engine lacks it"),
  container: textArg("NAME", "The container whose processes it sees (default: the pod's main one)", { alias: "c" }),
  ...terminalFlags,
  user: textArg("UID", "The user to run as (default: that container's if the pod has a runAsUser, else root)"),
  "share-processes": {
    type: "boolean",
    default: true,
    description: "See that container's processes, and end when it does",
  },
  ...commonFlags,
} as const satisfies Flags;

type DebugFlags = FlagValues<typeof debugFlags>;

export default defineSubcommand({
  meta: { name: "debug", description: "Run a container with your tools in a pod, which is not restarted" },
  usage: "POD --image IMAGE [-c NAME] [-it] [-- COMMAND [ARG...]]",
  examples: [
    ["Open a shell beside a container that has none", "podwright debug web --image busybox -it"],
    ["Look at its files", "podwright debug web --image busybox -- ls /proc/1/root/etc"],
    ["Capture the pod's traffic", "podwright debug web --image nicolaka/netshoot --user 0 -- tcpdump -w - > web.pcap"],
  ],
  positionals: ["pod", "program"],
  args: debugFlags,
  async run({ flags, positionals: [typed], rest: command = [] }) {
    const { image } = flags;
    if (typed === undefined || !image)
      throw new Failure("usage", "name a pod and an image: podwright debug POD --image IMAGE [-it] [-- COMMAND]");
    const asked = flags.user === undefined ? undefined : integerFlag("user", flags.user);
    const settings = await configuredSettings(flags);
    const view = await openNode(flags);
    const pod = await debuggable(view, namespaceOf(flags), typed);
    const tty = wantsTerminal(flags);
    const target = targetOf(flags, pod);
    const { name: main } = findContainer(pod, flags.container);
    const { namespace, name } = pod.metadata;
    const seesProcesses = target || pod.spec.shareProcessNamespace || pod.spec.hostPID;
    const user: Partial<Owner> =
      seesProcesses && containerStatusNamed(pod, main)?.state?.running
        ? await userFor(pod, asked, () => view.files({ namespace, name, container: main }).owner())
        : { uid: asked };
    const container = debugContainer({ image, command, stdin: flags.stdin, tty, user, target });
    if (command.length === 0 && !flags.stdin)
      complain("note", "the image's command gets no input. For a shell, add -it.");
    const inSession = <T>(signal: AbortSignal, work: (session: SyncSession) => Promise<T>): Promise<T> =>
      withSession(stateFolderPath(flags["state-dir"]), settings, { signal, cutShort: () => "for debugging" }, work);

    let ended = false;
    try {
      const signal = interruptionOrHangUp();
      const attached = await launch((work) => inSession(signal, work), view, pod, container);
      attached.exitCode.then(
        () => {
          ended = true;
        },
        () => {},
      );
      const exitCode = await relayProcess(attached, tty);
      if (exitCode === KILLED_CODE && target)
        complain(
          "note",
          `it was killed, as happens when ${target} ends. To outlast that, add --share-processes=false.`,
        );
      else if (exitCode !== 0 && user.uid && asked === undefined)
        complain("note", `it ran as user ${user.uid}, like container ${main}. If it was denied access, add --user 0.`);
      return exitCode;
    } catch (error) {
      throw error instanceof DOMException
        ? new Failure("failed", "interrupted before the debug container started")
        : error;
    } finally {
      // A debug container that has not ended is removed: nobody could attach again, or it would start after its user
      // left.
      if (!ended) {
        const request = { podUid: pod.metadata.uid, container, step: "remove" } as const;
        await inSession(AbortSignal.timeout(REMOVAL_TIMEOUT_MS), ({ node }) => node.debug(request)).catch(() =>
          complain("warning", `container ${container.name} may stay until the pod goes.`),
        );
      }
    }
  },
});

/** Reads the node's settings from the variables and --config, for when no agent runs and `debug` does its work. */
async function configuredSettings(flags: CommonFlags): Promise<NodeSettings> {
  const given = Object.entries(flags).filter(([name, value]) => name in commonFlags && value !== undefined);
  const command = { args: { ...nodeFlags, ...commonFlags }, configured: Object.keys(nodeFlags) };
  const { invocation } = await configuredInvocation(
    command,
    given.map(([name, value]) => `--${name}=${value}`),
  );
  return nodeSettings(invocation.flags);
}

async function debuggable(view: NodeView, namespace: string, typed: string): Promise<Pod> {
  const snapshot = await liveSnapshot(view);
  const found = findPod(snapshot, namespace, typed);
  const { name } = found.pod.metadata;
  if (!traitsOf(found).local)
    throw new Failure(
      "failed",
      `pod ${name} comes from the API server. Use: kubectl debug ${name}${namespaceOption(namespace)}`,
    );
  if (!found.sandbox || isFinished(found.pod.status)) throw podNotRunning(found.pod);
  return found.pod;
}

function targetOf(flags: DebugFlags, pod: Pod): string | undefined {
  const { name } = findContainer(pod, flags.container);
  if (!flags["share-processes"] || pod.spec.shareProcessNamespace || pod.spec.hostPID) return undefined;
  const reason = whyNoTarget(pod, name, Date.now());
  if (!reason) return name;
  const wayOut = `For its files: podwright cp ${pod.metadata.name}:PATH .${namespaceOption(pod.metadata.namespace)} -c ${name}`;
  complain("note", `container ${name} ${reason}, so you share the pod's network and not its processes. ${wayOut}`);
  return undefined;
}
