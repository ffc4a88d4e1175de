import { SECOND } from "../../lib/clock";
import { isFailure } from "../../lib/errors";
import type { RuntimeWatch } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { jsonLines } from "../api/reply";
import { type ContainerLabels, OWNER_LABEL, POD_UID_LABEL } from "./labels";

/** "remove" is podman's word for "destroy". */
const CHANGES = ["start", "die", "destroy", "remove", "disconnect"];

export async function watchContainers(
  engine: EngineClient,
  owner: string,
  podUidOf: (containerId: string) => string | undefined,
  watch: RuntimeWatch,
): Promise<void> {
  const { signal } = watch;
  const query = {
    // The engine replies a moment before it subscribes. `since` makes it replay the events of that moment.
    since: (engine.clock.now() / SECOND).toFixed(3),
    // Events are not filtered by label, because network events have none.
    filters: { type: ["container", "network"], event: CHANGES },
  };
  const events = await engine
    .stream({ what: "subscribing to the engine's events", method: "GET", path: "/events", query, signal })
    .catch((error) => (signal.aborted ? undefined : Promise.reject(error)));
  if (!events) return;
  watch.onOpen();
  try {
    for await (const { Actor } of jsonLines<{ Actor?: { Attributes?: ContainerLabels } }>(events)) {
      const attributes = Actor?.Attributes ?? {};
      const podUid =
        attributes[OWNER_LABEL] === owner ? attributes[POD_UID_LABEL] : podUidOf(attributes.container ?? "");
      if (podUid !== undefined) watch.onChange(podUid);
    }
  } catch (error) {
    // An engine that goes away ends the stream, cleanly or not.
    if (!isFailure(error, "no-engine")) throw error;
  }
}
