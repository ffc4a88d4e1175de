import { Failure } from "../../core/lib/errors";
import { containerStatusNamed } from "../../core/model/pod";
import { defineSubcommand } from "../args/command";
import type { Invocation } from "../args/declaration";
import type { Flags } from "../args/flag";
import { parseCopy } from "../cp/arguments";
import { commonFlags, containerFlag, namespaceOf } from "../flags/common";
import { interruption } from "../interruption";
import { liveSnapshot, openNode } from "../open-node";
import { complain } from "../output";
import { findContainer, findPod } from "../pod-names";
import type { PodAccess } from "../remote/roles";

const copyFlags = {
  ...containerFlag,
  ...commonFlags,
} as const satisfies Flags;

export default defineSubcommand({
  meta: { name: "cp", description: "Copy files and folders to or from a container, which needs no tar or shell" },
  usage: "POD:PATH PATH | PATH POD:PATH [-c NAME]",
  examples: [
    ["Fetch a file", "podwright cp db-0:/tmp/dump.sql ."],
    ["Put a folder's contents into a container", "podwright cp ./site/. web:/www -c app"],
    ["Fetch a folder as a tar archive", "podwright cp db-0:/data - | gzip > data.tgz"],
  ],
  positionals: ["copy-sides"],
  args: copyFlags,
  run: (invocation) => copyFiles(invocation, () => openNode(invocation.flags)),
  withHost: (invocation, server) => copyFiles(invocation, server.openNode),
});

async function copyFiles(
  { flags, positionals, rest = [] }: Invocation<typeof copyFlags>,
  open: () => Promise<PodAccess>,
): Promise<number> {
  const request = parseCopy([...positionals, ...rest]);
  const { copy } = await import("../cp/copy");
  const view = await open();
  const snapshot = await liveSnapshot(view);
  const { pod } = findPod(snapshot, request.namespace ?? namespaceOf(flags), request.pod);
  const { namespace, name } = pod.metadata;
  const container = findContainer(pod, flags.container).name;
  let complete = true;
  const onSkipped = (message: string, harmless: boolean): void => {
    complete &&= harmless;
    complain(harmless ? "note" : "error", `skipped ${message}`);
  };
  const signal = interruption();
  await copy(request, { files: view.files({ namespace, name, container }), signal, onSkipped }).catch((error) => {
    throw signal.aborted ? new Failure("failed", "the copy was interrupted, and is not complete") : error;
  });
  if (request.direction === "to-pod" && !containerStatusNamed(pod, container)?.state?.running)
    complain("warning", `container ${container} is not running. Its next run has only what went into a volume.`);
  return complete ? 0 : 1;
}
