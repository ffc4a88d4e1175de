import type { Clock } from "../../core/lib/clock";
import type { ContainerIdentity } from "../../core/model/container-config";

/** What happened in one run, up to the first thing that went wrong. */
export class Trace {
  readonly lines: string[] = [];
  failure: string | undefined;
  readonly #start: number;

  constructor(private readonly clock: Clock) {
    this.#start = clock.now();
  }

  note(who: "user" | "fault" | "engine" | "agent" | "record" | "check", text: string): void {
    if (this.failure !== undefined) return;
    this.lines.push(`${((this.clock.now() - this.#start) / 1000).toFixed(3).padStart(9)}s ${who.padEnd(6)} ${text}`);
  }

  fail(message: string): void {
    this.note("check", `FAILED: ${message}`);
    this.failure ??= message;
  }
}

export function podTag(name: string, uid: string): string {
  return `${name}(${uid.slice(0, 4)})`;
}

export function containerTag({ podName, podUid, container, attempt }: ContainerIdentity): string {
  return `${podTag(podName, podUid)}/${container}#${attempt}`;
}
