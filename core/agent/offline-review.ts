import { DEFAULT_PROXY_SETTINGS, NO_SERVICES, namesOnlyNote, type ProxySettings } from "../model/service";
import type { NodeIdentity, Store } from "../model/store";
import type { SyncRequest } from "../model/sync";
import { reviewOf, type ServicesReview, servicesNamedIn } from "../services/review";
import { whyNamesOnly } from "../services/support";

interface OfflineReviewOptions extends Pick<NodeIdentity, "owner"> {
  store: Pick<Store, "setting" | "records">;
  flags: Partial<ProxySettings>;
  localEngine: boolean;
}

/** Judges the Services of a dry run with no agent. It asks neither the engine nor the firewall. */
export async function offlineReview(request: SyncRequest, options: OfflineReviewOptions): Promise<ServicesReview> {
  const { owner, store, flags, localEngine } = options;
  const named = servicesNamedIn(request);
  if (named.length === 0) return () => [];
  const settings = { ...(store.setting("proxy") ?? DEFAULT_PROXY_SETTINGS), ...flags };
  const reason = whyNamesOnly({ mode: settings.mode, joined: !!store.setting("nameSuffix"), localEngine });
  if (reason) return () => [namesOnlyNote(reason)];
  const [{ previewAllocation }, { readMachineNetwork }] = await Promise.all([
    import("../services/allocation"),
    import("../services/linux/dataplane"),
  ]);
  const machine = { ...(await readMachineNetwork(owner)), otherNodesPorts: [], hasRules: false };
  const before = store.setting("services") ?? NO_SERVICES;
  return reviewOf(named, before, (services, pods) =>
    previewAllocation({ owner, settings, services, pods, machine, before }, store.records()),
  );
}
