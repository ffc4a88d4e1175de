import { expect, test } from "bun:test";
import { Duplex } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { openSession } from "../../../core/docker/exec/session";
import { eventually } from "../../support/eventually";

test("input waits for a terminal's first size, and for no later one", async () => {
  let typed = "";
  const socket = new Duplex({
    read() {},
    write(chunk, _, done) {
      typed += chunk;
      done();
    },
  });
  const answers = [];
  const resize = () => new Promise((resolve) => answers.push(resolve));
  const session = openSession({ socket, resize, exitCode: async () => 0 }, { stdin: true, tty: true });
  session.resize({ columns: 80, rows: 24 });
  session.stdin.write("a");
  await setImmediate();
  expect(typed).toBe("");

  answers[0]();
  await eventually(() => typed === "a");
  session.resize({ columns: 100, rows: 30 });
  await eventually(() => answers.length === 2);
  session.stdin.write("b");
  await eventually(() => typed === "ab");
  session.close();
});
