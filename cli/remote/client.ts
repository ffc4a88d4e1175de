import { Failure, flagError } from "../../core/lib/errors";
import type { Invocation, Subcommand } from "../args/declaration";
import type { Flags } from "../args/flag";
import { CONNECTION_FLAGS } from "../args/settings";
import { interruption } from "../interruption";
import { parseAddress } from "./address";
import { Connection, EndedBySignal } from "./connection";
import { SHARED_VARIABLES } from "./protocol";
import { remotePods } from "./remote-pods";
import type { Server } from "./roles";
import { runThere } from "./run-there";
import { startSsh } from "./ssh";

/** These flags name the client's files. Any other path is the server's. */
const INPUT_FLAGS = ["filename", "values"];

/** runWithHost carries out a command for the node that `--host` names. `given` has the flags that were typed. */
export async function runWithHost<F extends Flags>(
  command: Subcommand<F>,
  invocation: Invocation<F>,
  given: Map<string, string[]>,
): Promise<number | undefined> {
  const address = parseAddress(String(invocation.flags.host));
  refuseLocalPaths(command, invocation, given);
  const words = wordsFor(invocation, given);
  const lost = Promise.withResolvers<never>();
  lost.promise.catch(() => {});
  let interrupted: AbortSignal | undefined;
  let opened: Connection | undefined;
  let connecting: Promise<Connection> | undefined;
  const open = async (): Promise<Connection> => {
    interrupted = interruption();
    opened = new Connection(await startSsh(address, invocation.flags.sudo === true, interrupted), address);
    void opened.lost.then(lost.reject);
    const variables = Object.fromEntries(SHARED_VARIABLES.map((name) => [name, process.env[name]]));
    await opened.call("begin", { command: command.meta.name, words, variables });
    return opened;
  };
  const connect = (): Promise<Connection> => (connecting ??= open());

  const server: Server = {
    async run(input, onNotice) {
      const connection = await connect();
      if (interrupted?.aborted) throw new Failure("failed", `interrupted. Nothing was changed on ${address.host}.`);
      if (command.outlastsConnection) connection.consequence = outlasting(command.meta.name);
      return runThere(connection, input, onNotice);
    },
    openNode: async () => remotePods(await connect()),
    origins: async () => (await connect()).call("origins", null),
  };
  try {
    const work = command.withHost ? command.withHost(invocation, server, [...given.keys()]) : server.run();
    return await Promise.race([work, lost.promise]);
  } catch (error) {
    if (error instanceof EndedBySignal) return error.exitCode;
    throw error;
  } finally {
    await opened?.close();
  }
}

function outlasting(name: string): string {
  return `If the server had received the ${name}, it carries it out to the end. \`podwright status --apps\` shows the result.`;
}

function wordsFor({ positionals, rest }: Invocation<Flags>, given: Map<string, string[]>): string[] {
  const flags = [...given]
    .filter(([name]) => !CONNECTION_FLAGS.includes(name))
    .flatMap(([name, texts]) => texts.map((text) => `--${name}=${text}`));
  return [...flags, ...positionals, ...(rest ? ["--", ...rest] : [])];
}

/** A path that only the server would open must plainly be the server's. */
function refuseLocalPaths<F extends Flags>(
  { meta, args, positionals, withHost }: Subcommand<F>,
  invocation: Invocation<F>,
  given: Map<string, string[]>,
): void {
  if (
    positionals.includes("paths") &&
    !withHost &&
    invocation.positionals.length + (invocation.rest?.length ?? 0) > 0
  ) {
    const waysOut =
      "To deploy these files, use sync. To follow the server's, list them under `paths` in its configuration.";
    const message = `with --host, ${meta.name} takes no PATH, since the server cannot follow this machine's files. ${waysOut}`;
    throw new Failure("usage", message, { flags: ["--host"] });
  }
  for (const [name, texts] of given) {
    const kind = args[name]?.path;
    if (kind && kind !== "program" && !INPUT_FLAGS.includes(name) && texts.some((text) => !text.startsWith("/")))
      throw flagError(`--${name}`, "names a path on the server when it goes with --host, so it must begin with /");
  }
}
