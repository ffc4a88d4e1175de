import { backoffMs } from "../../lib/backoff";
import { MINUTE, SECOND, sleep, timestamp } from "../../lib/clock";
import { truncate } from "../../lib/text";
import { isApiError } from "../../model/cluster";
import type { EventNote } from "../../model/event";
import type { RecordEvent } from "../../store/event-recorder";
import { isRejectedByApi } from "../api-objects";
import type { ClusterDeps } from "../deps";
import { dropOldest, EventCorrelator, podSubject, type Series, type Subject } from "./correlator";

const MAX_QUEUED = 1000;
const MAX_MESSAGE_LENGTH = 1024;
const MAX_RETRY_MS = 10 * SECOND;
/** An API server keeps events no longer than this by default. */
const MAX_AGE_MS = 60 * MINUTE;

export type EventWriterOptions = Omit<ClusterDeps, "logger" | "loops">;

export interface EventWriter {
  ofPod: RecordEvent;
  ofNode(note: EventNote): void;
}

/**
 * Sends events to the API server in the background. Those of a manifest pod carry its own UID, which is what
 * `kubectl describe` looks for when it is given the mirror.
 */
export function eventWriter({ client, clock, nodeName, signal }: EventWriterOptions): EventWriter {
  const correlator = new EventCorrelator();
  const queued = new Set<Series>();
  let draining = false;

  function enqueue(series: Series): void {
    if (queued.add(series).size > MAX_QUEUED) dropOldest(queued);
  }

  async function drain(): Promise<void> {
    let failures = 0;
    // Iterating a set also visits what is added meanwhile.
    for (const series of queued) {
      if (signal.aborted) break;
      queued.delete(series);
      if (clock.now() - series.lastAt > MAX_AGE_MS) continue;
      try {
        await send(series);
        failures = 0;
      } catch (error) {
        if (isRejectedByApi(error)) continue;
        enqueue(series);
        await sleep(clock, backoffMs(++failures, SECOND, MAX_RETRY_MS), signal);
      }
    }
    draining = false;
  }

  async function send(series: Series): Promise<void> {
    try {
      await (series.created ? update(series) : create(series));
    } catch (error) {
      // The event has expired, or an earlier try made it although no answer came.
      if (!isApiError(error, series.created ? 404 : 409)) throw error;
      await (series.created ? create(series) : update(series));
    }
    series.created = true;
  }

  function create({ name, subject, type, reason, message, count, firstAt, lastAt }: Series): Promise<unknown> {
    const body = {
      apiVersion: "v1",
      kind: "Event",
      metadata: { name, namespace: namespaceOf(subject) },
      involvedObject: { apiVersion: "v1", ...subject },
      ...{ type, reason, message, count, firstTimestamp: timestamp(firstAt), lastTimestamp: timestamp(lastAt) },
      source: { component: "kubelet", host: nodeName },
      reportingComponent: "kubelet",
      reportingInstance: nodeName,
    };
    return client.request({ method: "POST", path: `/api/v1/namespaces/${namespaceOf(subject)}/events`, body, signal });
  }

  function update({ name, subject, message, count, lastAt }: Series): Promise<unknown> {
    const path = `/api/v1/namespaces/${namespaceOf(subject)}/events/${name}`;
    const body = { message, count, lastTimestamp: timestamp(lastAt) };
    return client.request({ method: "PATCH", path, body, signal });
  }

  function write(subject: Subject, note: EventNote): void {
    const message = truncate(note.message, MAX_MESSAGE_LENGTH);
    const series = correlator.observe(subject, { ...note, message }, clock.now());
    if (!series) return;
    enqueue(series);
    if (draining) return;
    draining = true;
    queueMicrotask(drain);
  }

  return {
    ofPod: (pod, note) => write(podSubject(pod, note.container), note),
    // As on the kubelet, the node's name is given as the UID, because `kubectl describe node` looks for that.
    ofNode: (note) => write({ kind: "Node", name: nodeName, uid: nodeName }, note),
  };
}

function namespaceOf({ namespace = "default" }: Subject): string {
  return namespace;
}
