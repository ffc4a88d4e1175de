import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { awaitLog, logOf, never, newOwner, PATIENCE_MS, realRuntime, removeAll, startPod, type TestPod } from "./bench";

setDefaultTimeout(PATIENCE_MS);

const owner = newOwner();
const runtime = realRuntime(owner);
let pod: TestPod;

beforeAll(async () => {
  pod = await startPod(runtime, "logs");
});
afterAll(() => removeAll(runtime));

// Around the 16 KiB at which the engine cuts a line into pieces, and enough pieces to outnumber the lines.
const LENGTHS = [40_000, 4, 16_384, 16_383, 0, 400_000, 20_000];
const SCRIPT = `printf 'a\\377\\376\\0b\\n{"json":1}\\n'; for n in ${LENGTHS.join(" ")}; do head -c $n /dev/zero | tr '\\0' x; echo; done; printf end`;
const LINES = ["a\xff\xfe\0b", '{"json":1}', ...LENGTHS.map((length) => "x".repeat(length)), "end"];

/** So that a difference can be read. */
const brief = (text: string) => text.replace(/x{10,}/g, (run) => `<${run.length} x>`);

test.concurrent.each([
  ["pipes", false, "\n"],
  ["a terminal", true, "\r\n"],
])("bytes and long lines pass unchanged through %s", async (_, tty, newline) => {
  const id = await pod.run(`tty-${tty}`, SCRIPT, { tty });
  expect(brief(await logOf(runtime, id))).toBe(brief(LINES.join(newline)));
  const stamped = (await logOf(runtime, id, { timestamps: true })).replace(/\d{4}-[\dT:.-]+Z /g, "TIME ");
  expect(brief(stamped)).toBe(brief(LINES.map((line) => `TIME ${line}`).join(newline)));
  for (let tailLines = 1; tailLines <= LINES.length + 1; tailLines++) {
    expect(brief(await logOf(runtime, id, { tailLines }))).toBe(brief(LINES.slice(-tailLines).join(newline)));
  }
});

test.concurrent("following goes on across rotations, which drop the oldest lines", async () => {
  const rotating = realRuntime(owner, { logRotation: { maxBytes: 8 * 1024, maxFiles: 2 } });
  const script = `while read n; do seq $((n * 100 + 1)) $((n * 100 + 100)); done`;
  const id = await rotating.createContainer(pod.configOf("rotating", script, { stdin: true, stdinOnce: true }));
  await runtime.start(id);
  const { stdin, stdout } = await runtime.attach(id, { stdin: true, tty: false });
  stdout.resume();
  const chunks = await runtime.logs(id, { follow: true, signal: never });
  let followed = "";
  let batch = 0;
  stdin?.write("0\n");
  for await (const chunk of chunks) {
    followed += Buffer.from(chunk);
    if (!followed.endsWith(`\n${batch * 100 + 100}\n`)) continue;
    if (++batch < 20) stdin?.write(`${batch}\n`);
    else stdin?.end();
  }
  expect(followed.replaceAll("\n", " ")).toBe(Array.from({ length: 2000 }, (_, index) => `${index + 1} `).join(""));
  const kept = await logOf(runtime, id);
  expect(followed).toEndWith(kept);
  expect(kept.length).toBeWithin(100, followed.length / 2);
});

test.concurrent("following with no backlog gives only what comes next, long lines whole", async () => {
  const id = await pod.start("later", `echo old; read go; ${SCRIPT}`, { stdin: true, stdinOnce: true });
  await awaitLog(runtime, id, "old");
  const chunks = await runtime.logs(id, { follow: true, tailLines: 0, signal: never });
  const { stdin, stdout } = await runtime.attach(id, { stdin: true, tty: false });
  stdout.resume();
  stdin?.end("\n");
  expect(brief(Buffer.concat(await Array.fromAsync(chunks)).toString("latin1"))).toBe(brief(LINES.join("\n")));
});
