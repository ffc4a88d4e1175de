import { join } from "node:path";
import type { LoadOptions, LoadResult } from "./load-client";
import type { OtherHost } from "./other-host";
import { TestProcess } from "./process";

/** Steady, bounded HTTP load from a process of its own, on the node or on another host. Declare it with `await using`. */
export function startLoad(options: LoadOptions, from?: Pick<OtherHost, "entry">) {
  const program = [process.execPath, join(import.meta.dir, "load-client.ts"), JSON.stringify(options)];
  const client = new TestProcess([...(from?.entry ?? []), ...program], { stdin: { open: true } });
  const result = async (): Promise<LoadResult> => {
    const { code, stdout, stderr } = await client.result;
    if (code !== 0) throw new Error(`The load ended with code ${code}: ${stderr}`);
    return JSON.parse(stdout);
  };
  const reported = (label: string) => client.stderr().match(new RegExp(`(?<=^${label}: ).*(?=\\n)`, "gm")) ?? [];
  return {
    /** Lists each different body that a request has got. */
    answersSoFar: () => reported("answer"),
    failuresSoFar: () => reported("failure"),
    /** Waits until a request has got this body. */
    answered: (body: string) => client.waitFor(new RegExp(`^answer: ${RegExp.escape(body)}$`, "m")),
    /** Waits for `mostRequests`. */
    result,
    /** Lets the requests under way end. */
    async stop() {
      await client.child.stdin.end();
      return result();
    },
    async [Symbol.asyncDispose]() {
      await client.stop("SIGKILL");
    },
  };
}

/** Makes a few requests, one after another. */
export async function askTimes(count: number, options: LoadOptions, from?: Pick<OtherHost, "entry">) {
  await using load = startLoad({ clients: 1, pauseMs: 0, timeoutMs: 1000, mostRequests: count, ...options }, from);
  return await load.result();
}
