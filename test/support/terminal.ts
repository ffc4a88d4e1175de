import { stripVTControlCharacters } from "node:util";
import { eventually } from "./eventually";
import { podwright, type TestNode } from "./node";

/** Runs a command of the node in a terminal of 80 columns. */
export function inTerminal(node: TestNode, args: string[], command = podwright) {
  let output = "";
  const closed = Promise.withResolvers();
  const child = Bun.spawn([...command, ...args], {
    env: { ...process.env, ...node.env, TERM: "xterm" },
    terminal: {
      cols: 80,
      rows: 24,
      data(_terminal, data) {
        output += Buffer.from(data).toString();
      },
      exit: closed.resolve,
    },
  });
  const text = () => stripVTControlCharacters(output).replaceAll("\r", "");
  return {
    child,
    type: (keys: string) => child.terminal.write(keys),
    waitFor: (pattern: RegExp) =>
      eventually(() => pattern.test(text()), { what: `output like ${pattern}`, context: text }),
    result: Promise.all([child.exited, closed.promise]).then(([code]) => ({ code, text: text() })),
  };
}
