import { type ContainerIdentity, SANDBOX_NAME } from "../model/container-config";
import { type Container, containersWithEphemeral, graceSecondsOf } from "../model/pod";
import { containerRecord, type ObservedContainer, type PodRecord } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { hasTurn } from "./init-order";
import { createdSizeOf, unapplied } from "./resize";
import { wantsRestart } from "./restart";

function nextAttempt(record: PodRecord, name: string): number {
  const last = name === SANDBOX_NAME ? record.sandbox : containerRecord(record, name).current;
  return last ? last.attempt + 1 : 0;
}

/** Returns the identity of the next sandbox, or of a container's next instance. */
export function nextIdentity(record: PodRecord, container: string): ContainerIdentity {
  const { uid, name, namespace } = record.pod.metadata;
  const attempt = nextAttempt(record, container);
  const spec = containersWithEphemeral(record.pod).find(({ name }) => name === container);
  return {
    podUid: uid,
    podName: name,
    namespace,
    source: record.source.kind,
    container,
    attempt,
    sandboxAttempt: container === SANDBOX_NAME ? attempt : (record.sandbox?.attempt ?? 0),
    graceSeconds: graceSecondsOf(record.pod),
    image: spec?.image,
    ...(spec && traitsOf(record).scheduled && { resources: JSON.stringify(spec.resources ?? {}) }),
  };
}

/** Tells whether the container needs a new instance in the running sandbox. Back-off is not considered. */
export function needsInstance(record: PodRecord, container: Container): boolean {
  if (record.stage !== "active" || record.sandbox?.state !== "running" || !hasTurn(record, container)) return false;
  return !containerRecord(record, container.name).current || wantsRestart(record, container);
}

/** Returns the container's next instance, if it has been created and not yet started. */
export function launchable(
  record: PodRecord,
  container: Container,
  observed: ObservedContainer[],
): ObservedContainer | undefined {
  if (!needsInstance(record, container)) return undefined;
  const attempt = nextAttempt(record, container.name);
  // A container that was created before a rollback has the image that was rolled back from.
  const pinned = record.pinnedImages?.[container.image ?? ""];
  const allowedImages = pinned && [undefined, pinned.id, containerRecord(record, container.name).image?.id];
  return observed.find(
    ({ identity, state, details }) =>
      state === "created" &&
      identity.container === container.name &&
      identity.attempt === attempt &&
      (identity.image ?? container.image) === container.image &&
      (allowedImages?.includes(details?.imageID) ?? true) &&
      unapplied(container, createdSizeOf(identity)).length === 0 &&
      identity.sandboxAttempt === record.sandbox?.attempt,
  );
}
