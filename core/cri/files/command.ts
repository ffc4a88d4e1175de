import { isFailure, messageOf } from "../../lib/errors";
import { performFiles } from "./perform";
import { NOT_FOUND_EXIT } from "./requests";

/** This is all of `podwright __files REQUEST`. It returns the exit code. */
export async function runFilesCommand(request: string): Promise<number> {
  // The streams are opened first, since they may need /proc.
  const [input, output, errors] = [Bun.stdin.stream(), Bun.stdout.writer(), Bun.stderr.writer()];
  try {
    for await (const chunk of performFiles(JSON.parse(request), input)) {
      await output.write(chunk);
      await output.flush();
    }
    return 0;
  } catch (error) {
    await errors.write(messageOf(error));
    await errors.flush();
    return isFailure(error, "not-found") ? NOT_FOUND_EXIT : 1;
  }
}
