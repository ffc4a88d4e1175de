import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ifPresent, quietly } from "../lib/errors";
import type { ContainerIdentity } from "../model/container-config";
import type { Network } from "./config";

/**
 * An `Attachment` holds all that DEL needs, even if the sandbox and the configuration are gone. It is stored before ADD
 * runs.
 */
export interface Attachment {
  sandbox: string;
  identity: ContainerIdentity;
  /** A sandbox that is restarted by hand keeps its ID, and has a new network namespace. */
  pid: number;
  startedAt?: number;
  binDirs: string[];
  network: Network;
  /** `added` is set once ADD has succeeded. */
  added?: { result: Record<string, unknown>; ip: string };
}

const SUFFIX = ".attachment";

/** `AttachmentFiles` stores the pods' networks: a file for each sandbox, and the node's last podCIDRs. */
export class AttachmentFiles {
  readonly #folder: string;

  constructor(stateDir: string) {
    this.#folder = join(stateDir, "cni");
  }

  exist(): boolean {
    return this.sandboxes().length > 0;
  }

  sandboxes(): string[] {
    const names = ifPresent(() => readdirSync(this.#folder)) ?? [];
    return names.filter((name) => name.endsWith(SUFFIX)).map((name) => name.slice(0, -SUFFIX.length));
  }

  get(sandbox: string): Attachment | undefined {
    return this.#read(sandbox + SUFFIX);
  }

  put(attachment: Attachment): void {
    this.#write(attachment.sandbox + SUFFIX, attachment);
  }

  delete(sandbox: string): void {
    rmSync(join(this.#folder, sandbox + SUFFIX), { force: true });
  }

  podCIDRs(): string[] {
    return this.#read("pod-cidrs") ?? [];
  }

  putPodCIDRs(podCIDRs: string[]): void {
    this.#write("pod-cidrs", podCIDRs);
  }

  #read<T>(name: string): T | undefined {
    const text = ifPresent(() => readFileSync(join(this.#folder, name), "utf8"));
    // A power cut can leave a new file empty.
    return text === undefined ? undefined : quietly(() => JSON.parse(text));
  }

  #write(name: string, content: unknown): void {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const draft = join(this.#folder, "draft");
    writeFileSync(draft, JSON.stringify(content), { mode: 0o600 });
    renameSync(draft, join(this.#folder, name));
  }
}
