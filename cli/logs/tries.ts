import { Failure } from "../../core/lib/errors";
import { parseContainerID } from "../../core/model/container-id";
import type { LogOptions } from "../../core/model/log-options";
import { containerStatusNamed } from "../../core/model/pod";
import type { LogTarget } from "./targets";

/**
 * optionsForTry points the options at a Job's earlier try, if `--try` names one. So does `--previous` for a container
 * that has not restarted, since the run before it was in the try before.
 */
export function optionsForTry(target: LogTarget, options: LogOptions, asked: number | undefined): LogOptions {
  const { name, container, view } = target;
  const { tryNumber = 1, earlierTries = [] } = view;
  const hasRestarted = containerStatusNamed(view.pod, container)?.lastState?.terminated?.containerID !== undefined;
  const number = asked ?? (options.previous && !hasRestarted && tryNumber > 1 ? tryNumber - 1 : tryNumber);
  if (number === tryNumber) return options;

  const status = earlierTries.find((one) => one.number === number)?.status;
  if (!status) {
    const kept = [...earlierTries.map((one) => one.number), tryNumber].join(", ");
    throw new Failure("not-found", `pod "${name}" has no log of try ${number}. Choose one of: ${kept}`);
  }
  const subject = `container "${container}" in try ${number} of pod "${name}"`;
  const instance = parseContainerID(containerStatusNamed({ ...view.pod, status }, container)?.containerID ?? "");
  if (!instance) throw new Failure("failed", `${subject} has no log: it never started`);
  return { ...options, previous: false, instance };
}
