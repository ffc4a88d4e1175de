import { trafficOf } from "../host/traffic";
import type { ContainerDetails, Runtime } from "../model/runtime";
import type { Attachment } from "./attachments";

export function addressOf({ pid, startedAt }: ContainerDetails, attachment?: Attachment): string | undefined {
  return attachment?.pid === pid && attachment?.startedAt === startedAt ? attachment?.added?.ip : undefined;
}

/**
 * Wraps a runtime so that a sandbox shows the address that CNI plugins gave it. Until it has one it shows as `created`,
 * so that its pod's worker starts it again. The wrapper only reads, and needs no plugins.
 */
export function showingAttachments(
  runtime: Runtime,
  attachments: { get(sandbox: string): Attachment | undefined },
): Runtime {
  return {
    ...runtime,
    async list(podUid) {
      return (await runtime.list(podUid)).map((summary) =>
        summary.pluginNetwork && summary.state === "running" && !attachments.get(summary.id.id)?.added
          ? { ...summary, state: "created" }
          : summary,
      );
    },
    async inspect(id) {
      const details = await runtime.inspect(id);
      if (!details?.pluginNetwork || details.state !== "running") return details;
      const ip = addressOf(details, attachments.get(id.id));
      return { ...details, ip, state: ip ? "running" : "created" };
    },
    async usage(id) {
      const usage = await runtime.usage(id);
      const attachment = usage && attachments.get(id.id);
      return attachment ? { ...usage, network: trafficOf(id.id, attachment.pid) } : usage;
    },
  };
}
