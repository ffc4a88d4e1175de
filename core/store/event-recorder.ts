import type { Clock } from "../lib/clock";
import type { Logger } from "../lib/logger";
import { truncate } from "../lib/text";
import type { EventNote } from "../model/event";
import { fullName, type Pod } from "../model/pod";
import type { Store } from "../model/store";

const MAX_MESSAGE_LENGTH = 2048;

export type RecordEvent = (pod: Pod, note: EventNote) => void;

/** Returns a function that writes each event to the log and to the store. */
export function eventRecorder({ store, clock, logger }: { store: Store; clock: Clock; logger: Logger }): RecordEvent {
  return ({ metadata }, { code, ...note }) => {
    const { type, reason, container } = note;
    const message = truncate(note.message, MAX_MESSAGE_LENGTH);
    logger[type === "Warning" ? "warn" : "info"](message, { pod: fullName(metadata), container, reason });
    const subject = { podUid: metadata.uid, namespace: metadata.namespace, podName: metadata.name };
    try {
      store.addEvent({
        ...note,
        ...subject,
        message,
        count: 1,
        firstAt: clock.now(),
        lastAt: clock.now(),
        ...(code && { code }),
      });
    } catch {
      // The event is in the log, and PodRecords reports a failing store.
    }
  };
}
