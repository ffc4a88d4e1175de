import { WORKLOAD_ANNOTATION } from "../../core/model/pod";
import type { PodRecord } from "../../core/model/record";
import type { FakeContainer } from "../support/fake-container";
import { containerTag, type Trace } from "./trace";

/** This is the one claim that is ReadWriteOncePod. */
export const SOLE_CLAIM = "sole";

/** A Grant says that a manifest gives a claim to a workload or Pod, such as `deployment/blue`. */
export interface Grant {
  owner: string;
  claim: string;
}

const foldersWrittenBy = ({ config }: FakeContainer): string[] =>
  (config.mounts ?? []).filter(({ readOnly }) => !readOnly).map(({ hostPath }) => hostPath);

/**
 * WriterInvariants checks that no folder has two writers by the agent's action. It goes by what running containers mount,
 * and by what the user has synced. Two owners may write to a claim together only if one stored set of manifests has
 * given it to both. A ReadWriteOncePod claim never has two pods.
 */
export class WriterInvariants {
  /** The user sets this before each sync. It counts once that sync is stored. */
  pending: Grant[] = [];
  readonly #shared = new Set<string>();
  readonly #owners = new Map<string, string>();

  constructor(private readonly trace: Trace) {}

  published({ pod: { metadata } }: PodRecord): void {
    const label = metadata.annotations?.[WORKLOAD_ANNOTATION] ?? `pod/${metadata.name.replace(/-node$/, "")}`;
    this.#owners.set(metadata.uid, label);
  }

  manifestsStored(): void {
    for (const { owner, claim } of this.pending)
      for (const other of this.pending) if (other.claim === claim) this.#shared.add(`${claim} ${owner} ${other.owner}`);
  }

  started(container: FakeContainer, running: FakeContainer[]): void {
    const { podUid } = container.identity;
    for (const folder of foldersWrittenBy(container)) {
      const claim = folder.split("/").at(-1);
      const isAllowed = (other: FakeContainer): boolean =>
        claim !== SOLE_CLAIM &&
        this.#shared.has(`${claim} ${this.#owners.get(podUid)} ${this.#owners.get(other.identity.podUid)}`);
      const rival = running.find(
        (other) => other.identity.podUid !== podUid && foldersWrittenBy(other).includes(folder) && !isAllowed(other),
      );
      if (rival)
        this.trace.fail(
          `${containerTag(container.identity)} starts on ${claim} while ${containerTag(rival.identity)} writes to it`,
        );
    }
  }
}
