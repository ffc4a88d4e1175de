import { defineCommand } from "citty";
import { Failure } from "../../core/lib/errors";
import { VERSION } from "../../core/lib/version";
import type { Command } from "../args/command";
import { COMMANDS } from "../args/command-table";
import type { CommonFlags } from "../flags/common";
import { openNode } from "../open-node";
import { outputs } from "../output";
import { reportError } from "../report-error";
import { ClientStreams } from "./client-streams";
import { type Channel, Link } from "./link";
import { type Handlers, podCalls } from "./pod-calls";
import { type Calls, exitCodeFor, GREETING, OUTPUT, type PassedSignal, SHARED_VARIABLES } from "./protocol";
import { chooseNode } from "./server-node";

/** A client's ssh runs `podwright __remote`, which serves one command over its stdin and stdout. */
export default defineCommand({
  async run() {
    const { stdin, stdout } = process;
    let begun: { command: Command; words: string[]; flags: CommonFlags };
    let streams: ClientStreams | undefined;
    let running: Promise<void> | undefined;

    const handlers: Handlers<keyof Calls> = {
      async begin({ command: name, words, variables }) {
        const command = Object.hasOwn(COMMANDS, name) ? await COMMANDS[name]?.() : undefined;
        if (!command) throw new Failure("usage", `the server's podwright has no command "${name}"`);
        for (const variable of SHARED_VARIABLES) process.env[variable] = variables[variable] ?? "";
        begun = { command, words, flags: await chooseNode(command, words) };
      },
      run({ screens, given }, channel) {
        streams = new ClientStreams(channel, screens);
        running = execute(begun.command, begun.words, given, streams).finally(() => {
          running = undefined;
        });
      },
      resize: (screens) => streams?.resize(screens),
      closeOutput: () => streams?.closeOutput(),
      signal: raise,
      ...podCalls(() => openNode(begun.flags)),
    };
    const answer = async ([name, request]: [keyof Calls, never], channel: Channel): Promise<unknown> =>
      handlers[name](request, channel);

    const link = new Link((bytes) => stdout.write(bytes));
    stdout.write(`\n${GREETING} ${VERSION}\n`);
    await link.read(stdin, answer).catch(() => {});
    const mustEnd = (): boolean => running !== undefined && !begun.command.outlastsConnection;
    if (mustEnd()) raise("SIGTERM");
    link.lose(new Failure("failed", "the client has gone"));
    await running;
  },
});

async function execute(command: Command, words: string[], given: unknown, streams: ClientStreams): Promise<void> {
  // sshd sends no SIGHUP to a command with no terminal, but a login manager may when the session closes.
  if (command.outlastsConnection) process.on("SIGHUP", () => {});
  const client = { given, notify: (notice: unknown) => streams.send(OUTPUT.notice, notice) };
  const exitCode = await command.execute(words, client).catch(reportError);
  await outputs.flush();
  streams.send(OUTPUT.exit, exitCode ?? 0);
}

/** raise does what the signal would do to a local command. */
function raise(signal: PassedSignal): void {
  if (!process.emit(signal, signal)) process.exit(exitCodeFor(signal));
}
