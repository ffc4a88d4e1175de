import { SECOND } from "../lib/clock";
import { hasStopped, type Instance, type PodRecord, type StepFailure } from "../model/record";

/**
 * Shifts a record's times after the clock was set by `byMs`, so that each wait keeps its length. A pod that has stopped
 * waits for nothing, and keeps the times that it has reported.
 */
export function shiftTimes(record: PodRecord, byMs: number): PodRecord {
  if (byMs === 0 || hasStopped(record)) return record;
  const shift = <T extends object>(owner: T | undefined, ...times: (keyof T)[]): T | undefined => {
    const set = times.filter((key) => owner?.[key] !== undefined);
    return owner && { ...owner, ...Object.fromEntries(set.map((key) => [key, Number(owner[key]) + byMs])) };
  };
  const failure = (stepFailure?: StepFailure) => shift(stepFailure, "at", "retryAt");
  const instance = (run?: Instance) =>
    shift(
      run && {
        ...run,
        exit: shift(run.exit, "finishedAt"),
        stop: shift(run.stop, "deadline", "preStopUntil", "signalledAt"),
      },
      "startedAt",
    );
  return {
    ...record,
    ...shift(record, "createdAt", "startTime", "stopDeadline"),
    deletion: shift(record.deletion, "deadline"),
    outcome: shift(record.outcome, "at"),
    sandbox: shift(record.sandbox, "createdAt"),
    sandboxFailure: failure(record.sandboxFailure),
    containers: Object.fromEntries(
      Object.entries(record.containers).map(([name, one]) => [
        name,
        {
          ...one,
          current: instance(one.current),
          previous: instance(one.previous),
          stepFailure: failure(one.stepFailure),
        },
      ]),
    ),
  };
}

/** Corrects a stored record whose past events lie in the future. The clock was then set back by at least that much. */
export function withoutFuture(record: PodRecord, now: number): PodRecord {
  const { createdAt, startTime, deletion, outcome, sandbox, sandboxFailure, containers } = record;
  const past = [
    ...[createdAt, startTime, outcome?.at, sandbox?.createdAt, sandboxFailure?.at],
    deletion && deletion.deadline - deletion.graceSeconds * SECOND,
    ...Object.values(containers).flatMap(({ current, stepFailure }) => [
      ...[current?.startedAt, current?.exit?.finishedAt, current?.stop?.signalledAt],
      stepFailure?.at,
    ]),
  ];
  return shiftTimes(record, now - Math.max(now, ...past.filter((at) => at !== undefined)));
}
