import { afterAll, beforeAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { containerd } from "../support/engine";
import { eventually } from "../support/eventually";
import { podwright, type TestNode, testNode } from "../support/node";
import { idle, oneShot, pod } from "../support/pods";
import { inTerminal } from "../support/terminal";

setDefaultTimeout(60_000);

describe.each(["without an agent", "through an agent"])("exec %s", (mode) => {
  let node: TestNode;
  const exec = (flags: string[], script: string, stdin?: string | Uint8Array) =>
    node.cli(["exec", "box", "-c", "main", ...flags, "--", "sh", "-c", script], { stdin });

  beforeAll(async () => {
    node = testNode();
    const containers = [idle("main"), idle("side", { env: [{ name: "WHO", value: "side" }] })];
    node.write("pods.yaml", [pod("box", { containers }), oneShot("done", "true")]);
    if (mode === "through an agent") await node.startAgent();
    else expect(await node.cli(["sync", node.manifestsDir])).toMatchObject({ code: 0 });
    await node.waitForPod("box", ({ status }) => status.containerStatuses?.every(({ ready }) => ready));
    await node.waitForPod("done", ({ status }) => status.phase === "Succeeded");
  });
  afterAll(() => node.dispose());

  test("keeps the outputs apart, and exits as the command did", async () => {
    expect(await exec([], "echo out; echo err >&2; exit 42")).toMatchObject({
      code: 42,
      stdout: "out\n",
      stderr: "err\n",
    });
  });

  test("logs no request to the engine, whatever DEBUG says", async () => {
    expect(await node.cli(["exec", "box", "-c", "main", "--", "true"], { env: { DEBUG: "*" } })).toMatchObject({
      code: 0,
      stderr: "",
    });
  });

  test("passes the command's words on untouched, to the container named", async () => {
    const words = ["", "a  b", "$WHO;*", "-i", "--", "é&=%+\n"];
    const script = 'printf "[%s]" "$WHO" "$@"';
    const { stdout } = await node.cli(["exec", "box", "-c", "side", "--", "sh", "-c", script, "sh", ...words]);
    expect(stdout).toBe(["side", ...words].map((word) => `[${word}]`).join(""));
  });

  test("carries binary input to its end, and all of the output", async () => {
    const input = randomBytes(20_000_000);
    const { code, bytes } = await exec(["-i"], "cat", input);
    expect([code, bytes.length, bytes.equals(input)]).toEqual([0, input.length, true]);
  });

  test("sends no input without -i, and does not wait for input that the command ignores", async () => {
    expect(await exec([], "wc -c", "unwanted")).toMatchObject({ code: 0, stdout: "0\n" });
    const stdinLeftOpen = node.spawn(["exec", "box", "-i", "--", "echo", "bye"]);
    expect(await stdinLeftOpen.result).toMatchObject({ code: 0, stdout: "bye\n" });
    const flooded = await exec(["-i"], "echo bye; exit 3", Buffer.alloc(20_000_000));
    const codeWasLost = containerd && flooded.stderr.includes("containerd gave no exit code");
    expect(flooded).toMatchObject({ code: codeWasLost ? 1 : 3, stdout: "bye\n" });
  });

  test("warns of -t without a terminal, and runs without one", async () => {
    const { code, stderr } = await exec(["-it"], "test -t 0");
    expect([code, stderr]).toEqual([1, expect.stringContaining("Unable to use a TTY")]);
  });

  test("tells a person, and no script, that input without -i is not passed on", async () => {
    const piped = ["sh", "-c", 'echo data | "$@"', "sh", ...podwright];
    expect((await inTerminal(node, ["exec", "box", "-c", "main", "--", "cat"], piped).result).text).toContain("add -i");
    expect((await inTerminal(node, ["exec", "-i", "box", "-c", "main", "--", "cat"], piped).result).text).toBe(
      "data\n",
    );
    expect((await node.cli(["exec", "box", "-c", "main", "--", "cat"], { command: piped })).stderr).toBe("");
  });

  test("on a narrow terminal an error breaks between words", async () => {
    const { text } = await inTerminal(node, ["exec", "box", "-c", "x".repeat(40), "--", "ls"]).result;
    expect(text).toMatch(/^error: .{1,73}\n( {4}.{1,76}\n)+$/);
  });

  test("says what is wrong with a request", async () => {
    const complaint = async (...args: string[]) => {
      const { code, stdout, stderr } = await node.cli(["exec", ...args]);
      expect(code).not.toBe(0);
      return stderr + stdout;
    };
    expect(await complaint("bax", "--", "ls")).toContain("Did you mean box?");
    expect(await complaint("box", "ls")).toContain("podwright exec box -- ls");
    expect(await complaint("done", "--", "ls")).toContain("is not running: it ended with exit code 0");
  });

  test.each([
    ["no-such-program", "the container has no such program on its PATH"],
    ["/bin/missing", "the container has no such file"],
    ["/bin", "it is not a file that may be executed"],
  ])("says on stderr why %s cannot run", async (program, reason) => {
    const { code, stdout, stderr } = await node.cli(["exec", "box", "-c", "main", "--", program]);
    expect([stdout, stderr]).toEqual(["", `cannot run "${program}": ${reason}\n`]);
    expect([126, 127]).toContain(code);
  });

  test("leaves output alone that only looks like the engine's complaint", async () => {
    const text = 'OCI runtime exec failed: exec: "x": executable file not found in $PATH: unknown';
    expect(await exec([], `echo '${text}'; exit 126`)).toMatchObject({ code: 126, stdout: `${text}\n`, stderr: "" });
  });

  test("takes a long command, up to the agent's limit", async () => {
    const count = (word: string) =>
      node.cli(["exec", "box", "-c", "main", "--", "sh", "-c", 'printf %s "$@" | wc -c', "sh", ...Array(8).fill(word)]);
    expect(await count("x".repeat(120_000))).toMatchObject({ code: 0, stdout: "960000\n" });
    expect(await count("%".repeat(50_000))).toMatchObject(
      mode === "through an agent"
        ? { code: 2, stderr: expect.stringContaining("the command is too long for the agent") }
        : { code: 0, stdout: "400000\n" },
    );
  });

  test("shares a terminal: its size, resizing and Ctrl-C; and restores it even when told to end", async () => {
    let screen = "";
    await using terminal = new Bun.Terminal({
      cols: 101,
      rows: 33,
      data(_terminal, data) {
        screen += Buffer.from(data);
      },
    });
    const shows = (text: string) => eventually(() => screen.includes(text), { what: text, context: () => screen });
    const cooked = terminal.localFlags;
    const script = 'trap "echo interrupted" INT; for i in $(seq 600); do stty size; sleep 0.1; done';
    await using child = Bun.spawn([...podwright, "exec", "box", "-it", "--", "sh", "-c", script], {
      terminal,
      env: { ...process.env, ...node.env },
    });
    await shows("33 101");
    expect(terminal.localFlags).not.toBe(cooked);
    terminal.resize(60, 20);
    // It is not the child's controlling terminal, so the kernel does not tell it.
    child.kill("SIGWINCH");
    await shows("20 60");
    terminal.write("\x03");
    await shows("interrupted");
    child.kill("SIGTERM");
    expect([await child.exited, terminal.localFlags]).toEqual([143, cooked]);
  });
});
