import type { Cancel } from "../../core/lib/clock";
import { Notifier } from "../../core/lib/notifier";
import type { ContainerConfig, ContainerIdentity, Resources, SandboxConfig } from "../../core/model/container-config";
import type { ContainerID } from "../../core/model/container-id";
import type { ContainerDetails, LogRequest, RunState } from "../../core/model/runtime";

/** By default a container runs for ever and exits 0 on its stop signal. */
export interface Behaviour {
  exitAfterMs?: number;
  /** For `exitAfterMs`; without that, for the stop signal. */
  exitCode?: number;
  ignoresStop?: boolean;
  startError?: string;
}

/** A container or a sandbox of the fake runtime. */
export class FakeContainer {
  state: RunState = "created";
  startedAt?: number;
  exit?: ContainerDetails["exit"];
  pid?: number;
  ip?: string;
  /** As it was when the container started. */
  behaviour: Behaviour = {};
  /** What it uses, for a test to set. */
  memoryBytes = 2 ** 20;
  rootfsBytes = 0;
  cancelExit?: Cancel;
  #resized?: Resources;
  /** Those that reached it while it ran. */
  readonly signals: { signal: "stop" | "kill"; at: number }[] = [];
  /** Announces a new log line or state. */
  readonly changed = new Notifier();
  readonly #lines: { at: number; text: string }[] = [];

  constructor(
    readonly id: ContainerID,
    readonly config: SandboxConfig | ContainerConfig,
    readonly imageID: string,
    readonly createdAt: number,
  ) {}

  get identity(): ContainerIdentity {
    return this.config.identity;
  }

  get resources(): Resources | undefined {
    return this.#resized ?? ("resources" in this.config ? this.config.resources : undefined);
  }

  resize(resources: Resources): void {
    this.#resized = { ...resources, oomScoreAdjust: this.resources?.oomScoreAdjust };
  }

  get addresses(): string[] | undefined {
    if ("sandbox" in this.config || this.state !== "running") return undefined;
    return this.ip ? [this.ip] : [];
  }

  details(): ContainerDetails {
    const { id, identity, state, imageID, createdAt, startedAt, exit, pid, ip, addresses } = this;
    return structuredClone({ id, identity, state, imageID, createdAt, startedAt, exit, pid, ip, addresses });
  }

  write(output: string, at: number): void {
    for (const text of output.match(/[^\n]*\n|[^\n]+/g) ?? []) this.#lines.push({ at, text });
    this.changed.notify();
  }

  logs({ follow, timestamps, sinceMs = 0, tailLines = Infinity, signal }: LogRequest): AsyncIterable<Uint8Array> {
    const first = Math.max(0, this.#lines.length - tailLines);
    return async function* (this: FakeContainer) {
      let next = first;
      for await (const _ of this.changed.ticks(signal)) {
        for (let line = this.#lines[next]; line && !signal.aborted; line = this.#lines[++next]) {
          const prefix = timestamps ? `${new Date(line.at).toISOString().replace("Z", "000000Z")} ` : "";
          if (line.at >= sinceMs) yield Buffer.from(prefix + line.text);
        }
        if (!follow || this.state !== "running") return;
      }
    }.call(this);
  }
}
