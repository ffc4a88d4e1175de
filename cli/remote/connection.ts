import { Failure, messageOf } from "../../core/lib/errors";
import type { Address } from "./address";
import { type Channel, Link } from "./link";
import { type Calls, exitCodeFor, type PassedSignal, type ReplyOf, type RequestOf } from "./protocol";
import type { SshSession } from "./ssh";

/** EndedBySignal means that the command on the server had no handler for a signal that the client passed on. */
export class EndedBySignal extends Error {
  constructor(readonly exitCode: number) {
    super("the command was ended by a signal");
  }
}

/** A Connection is the client's end of a link. */
export class Connection {
  readonly #link: Link;
  readonly #ssh: SshSession;
  readonly #signalCodes = new Set<number>();
  /** `lost` resolves with the reason when the link has ended. */
  readonly lost: Promise<Error>;
  /** This says what a loss of the connection means for the command now. */
  consequence = "";

  constructor(ssh: SshSession, { host }: Address) {
    this.#ssh = ssh;
    this.#link = new Link(ssh.write);
    const reasonOf = async (fault: string | undefined): Promise<Error> => {
      const { code, said } = await ssh.close();
      if (this.#signalCodes.has(code)) return new EndedBySignal(code);
      const cause = fault ?? said;
      const message = `lost the connection to ${host}${cause ? `: ${cause}\n` : ". "}${this.consequence}`;
      return new Failure("no-engine", message.trimEnd());
    };
    this.lost = this.#link
      .read(ssh.input)
      .then(() => undefined, messageOf)
      .then(reasonOf);
    void this.lost.then((reason) => this.#link.lose(reason));
  }

  /** `open` begins a call that has streams. */
  open<Name extends keyof Calls>(name: Name, request: RequestOf<Name>): Channel {
    return this.#link.open([name, request]);
  }

  async call<Name extends keyof Calls>(name: Name, request: RequestOf<Name>): Promise<ReplyOf<Name>> {
    const channel = this.open(name, request);
    return (await channel.reply.finally(() => channel.destroy())) as ReplyOf<Name>;
  }

  /** `tell` makes a call whose reply does not matter. */
  tell<Name extends keyof Calls>(name: Name, request: RequestOf<Name>): void {
    this.call(name, request).catch(() => {});
  }

  passSignal(name: PassedSignal): void {
    this.#signalCodes.add(exitCodeFor(name));
    this.tell("signal", name);
  }

  async close(): Promise<void> {
    await this.#ssh.close();
  }
}
