import { availableParallelism } from "node:os";
import { backoffMs } from "../lib/backoff";
import { type Clock, MINUTE, SECOND, steadyNow } from "../lib/clock";
import { Failure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Semaphore } from "../lib/semaphore";
import type { Attachment, AttachmentFiles } from "./attachments";
import { addToNetwork, deleteFromNetwork, withAgreedVersion } from "./chain";
import type { OpenNamespace } from "./namespace";

/** Plugins queue for the kernel's and iptables' locks, and their deadlines would run out in that queue. */
const CONCURRENT_CHAINS = Math.max(8, 2 * availableParallelism());
const FIRST_RETRY_MS = 5 * SECOND;
const LONGEST_RETRY_MS = 5 * MINUTE;
/** DEL is tried only this often after a failed ADD, since a wrong configuration may never pass either. */
const TRIES_AFTER_FAILED_ADD = 5;

/** Attaches sandboxes and releases them, one step at a time for each. It alone writes the files. */
export class Attacher {
  readonly #attachments = new Map<string, Attachment>();
  readonly #busy = new Map<string, Promise<unknown>>();
  readonly #failedReleases = new Map<string, { count: number; retryAt: number }>();
  readonly #semaphore = new Semaphore(CONCURRENT_CHAINS);

  constructor(
    private readonly files: AttachmentFiles,
    private readonly deps: { clock: Clock; logger: Logger; openNamespace: OpenNamespace },
  ) {
    for (const sandbox of files.sandboxes()) {
      const attachment = files.get(sandbox);
      if (attachment) this.#attachments.set(sandbox, attachment);
      else files.delete(sandbox);
    }
  }

  get(sandbox: string): Attachment | undefined {
    return this.#attachments.get(sandbox);
  }

  /** Returns the attachments that may be released now: all but those whose release failed a moment ago. */
  releasable(): Attachment[] {
    const now = steadyNow(this.deps.clock);
    return [...this.#attachments.values()].filter(
      ({ sandbox }) => (this.#failedReleases.get(sandbox)?.retryAt ?? now) <= now,
    );
  }

  /** Tells whether the sandbox's release has failed before, and so is not worth waiting for. */
  isOverdue(sandbox: string): boolean {
    return this.#failedReleases.has(sandbox);
  }

  attach(wanted: Attachment): Promise<void> {
    const { sandbox, pid, startedAt } = wanted;
    return this.#inTurn(sandbox, async () => {
      const earlier = this.get(sandbox);
      if (earlier?.added && earlier.pid === pid && earlier.startedAt === startedAt) return;
      using namespace = this.deps.openNamespace(sandbox, pid);
      if (!namespace) {
        throw new Failure(
          "failed",
          "cannot open the sandbox's network: it has ended, or podwright does not see the engine's processes",
        );
      }
      // An ADD that was cut short may have left an interface or an address in the way.
      await this.#release(sandbox);
      this.#failedReleases.delete(sandbox);
      const agreed = { ...wanted, network: await withAgreedVersion(wanted, this.deps.clock) };
      this.#put(agreed);
      try {
        this.#put({ ...agreed, added: await addToNetwork(agreed, namespace.path, this.deps.clock) });
      } catch (error) {
        await this.#release(sandbox);
        throw error;
      }
    });
  }

  /** Runs DEL for a sandbox. It never rejects: an attachment that cannot be released stays stored for another try. */
  release(sandbox: string): Promise<void> {
    const known = this.#attachments.has(sandbox) || this.#busy.has(sandbox);
    return known ? this.#inTurn(sandbox, () => this.#release(sandbox)) : Promise.resolve();
  }

  async #release(sandbox: string): Promise<void> {
    const attachment = this.get(sandbox);
    if (!attachment) return;
    const { clock, logger, openNamespace } = this.deps;
    try {
      using namespace = openNamespace(sandbox, attachment.pid);
      const failures = this.#failedReleases.get(sandbox)?.count ?? 0;
      await deleteFromNetwork(attachment, namespace?.path ?? "", clock).catch((error) => {
        if (attachment.added || failures + 1 < TRIES_AFTER_FAILED_ADD) throw error;
      });
      this.files.delete(sandbox);
      this.#attachments.delete(sandbox);
      this.#failedReleases.delete(sandbox);
    } catch (error) {
      const count = (this.#failedReleases.get(sandbox)?.count ?? 0) + 1;
      const retryAt = steadyNow(clock) + backoffMs(count, FIRST_RETRY_MS, LONGEST_RETRY_MS);
      this.#failedReleases.set(sandbox, { count, retryAt });
      // The pod's own status tells of a failed ADD.
      if (!attachment.added) return;
      const { namespace, podName } = attachment.identity;
      logger.warn(`Cannot release ${attachment.added.ip} yet, and will try again: ${messageOf(error)}`, {
        reason: "FailedNetworkRelease",
        pod: `${namespace}/${podName}`,
      });
    }
  }

  #put(attachment: Attachment): void {
    this.files.put(attachment);
    this.#attachments.set(attachment.sandbox, attachment);
  }

  async #inTurn(sandbox: string, step: () => Promise<void>): Promise<void> {
    const run = (): Promise<void> => this.#semaphore.take(step);
    const mine = this.#busy.get(sandbox)?.then(run, run) ?? run();
    this.#busy.set(sandbox, mine);
    try {
      await mine;
    } finally {
      if (this.#busy.get(sandbox) === mine) this.#busy.delete(sandbox);
    }
  }
}
