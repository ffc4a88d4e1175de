import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { globSync } from "node:fs";
import { containerd } from "../support/engine";
import { eventually } from "../support/eventually";
import { engineContainer } from "../support/inside";
import { podwright, type ShownPod, type TestNode, testNode } from "../support/node";
import { IDLE, oneShot, pod, shell } from "../support/pods";
import { TestProcess } from "../support/process";

const TIMEOUT_MS = 60_000;
const STAMP = /\d{4}-\d\d-\d\dT[\d:.]+Z /g;
const LONG_LINE = "x".repeat(50_000);

const numbers = (count: number, label = "") =>
  Array.from({ length: count }, (_, index) => `${label}${index + 1}\n`).join("");
const phase = (wanted: string) => (shown: ShownPod) => shown.status.phase === wanted;

/** The exit code of `logs` comes last on stderr. */
function piped(node: TestNode, args: string, reader: string) {
  const script = `{ "$@" logs ${args}; echo "code $?" >&2; } | ${reader}`;
  return new TestProcess(["sh", "-c", script, "sh", ...podwright], { env: node.env }).result;
}

describe("reading logs", () => {
  let node: TestNode;
  let agent: TestProcess;
  const logs = (...args: string[]) => node.cli(["logs", ...args]);

  beforeAll(async () => {
    node = testNode();
    const labels = { app: "demo" };
    node.write("pods.yaml", [
      pod(
        "done",
        {
          restartPolicy: "Never",
          initContainers: [shell("setup", "echo prepared >&2")],
          containers: [
            shell("main", "seq 30000"),
            shell(
              "odd",
              `head -c ${LONG_LINE.length} /dev/zero | tr '\\0' x; printf '\\n{"a": 1}\\r\\n\\0\\033é\\nopen'`,
            ),
          ],
        },
        { labels },
      ),
      pod("crash", { containers: [shell("main", "echo dying; exit 1")] }, { labels }),
      pod("stuck", { containers: [shell("main", IDLE, { image: "localhost/absent:1", imagePullPolicy: "Never" })] }),
      oneShot("pruned", "echo lost"),
    ]);
    agent = await node.startAgent();
    await node.waitForPod("done", phase("Succeeded"));
    await engineContainer(await node.waitForPod("pruned", phase("Succeeded"))).remove();
    await node.waitForPod(
      "crash",
      ({ status }) => status.containerStatuses?.[0]?.state?.waiting?.reason === "CrashLoopBackOff",
    );
  }, TIMEOUT_MS);
  afterAll(() => node.dispose(), TIMEOUT_MS);

  describe.each(["with an agent", "with none"])("%s", (mode) => {
    beforeAll(async () => {
      if (mode === "with none") await agent.stop();
    });

    test(
      "bytes pass unchanged, and a line of any length gets one timestamp",
      async () => {
        // containerd itself drops a carriage return at the end of a line.
        const expected = `${LONG_LINE}\n{"a": 1}${containerd ? "" : "\r"}\n\0\x1bé\nopen`;
        const [plain, stamped] = await Promise.all([logs("done", "odd"), logs("done", "-c", "odd", "--timestamps")]);
        expect(plain).toMatchObject({ code: 0, stdout: expected, stderr: "" });
        expect(stamped.stdout.replace(STAMP, "T ")).toBe(`T ${expected.replaceAll("\n", "\nT ")}`);
      },
      TIMEOUT_MS,
    );

    test.concurrent.each([
      ["done --tail 2", "29999\n30000\n"],
      ["done --tail 0 -f", ""],
      ["done --limit-bytes 5", "1\n2\n3"],
      ["done --since 1h --tail 1", "30000\n"],
      ["done --since-time 2200-01-01T00:00:00Z", ""],
      ["pod/done -c setup -f --retry", "prepared\n"],
      ["crash", "dying\n"],
      ["crash --previous", "dying\n"],
      ["-l app=demo --tail 1 --prefix", "[pod/crash/main] dying\n[pod/done/main] 30000\n"],
      ["done --all-containers --limit-bytes 4", "prep\n1\n2\nxxxx"],
    ])(
      "logs %s",
      async (args, stdout) => {
        expect(await logs(...args.split(" "))).toMatchObject({ code: 0, stdout });
      },
      TIMEOUT_MS,
    );

    test.concurrent.each([
      ["stuck", "is waiting to start: ErrImageNeverPull"],
      ["pruned", "was removed from the engine"],
      ["done --previous", "has no previous run"],
      ["dome", "Did you mean done?"],
      ["done -c od", "Did you mean odd?"],
    ])(
      "logs %s says why not",
      async (args, words) => {
        expect(await logs(...args.split(" "))).toMatchObject({
          code: 1,
          stdout: "",
          stderr: expect.stringContaining(words),
        });
      },
      TIMEOUT_MS,
    );

    test(
      "a reader that leaves early ends it quietly",
      async () => {
        expect(await piped(node, "done -c main --timestamps", "head -c 2")).toMatchObject({
          stdout: "20",
          stderr: "code 0\n",
        });
      },
      TIMEOUT_MS,
    );
  });

  test(
    "a finished pod's log is there after the agent has restarted",
    async () => {
      agent = await node.startAgent();
      expect((await logs("done", "main")).stdout).toBe(numbers(30000));
    },
    TIMEOUT_MS,
  );

  test.concurrent.each([
    ["--tail -2", "--tail"],
    ["--limit-bytes 0", "--limit-bytes"],
    ["--since soon", "--since"],
    ["--since-time yesterday", "--since-time"],
    ["--since 1m --since-time 2030-01-01T00:00:00Z", "--since or --since-time"],
    ["--retry", "--retry"],
  ])("%s is a usage error", async (args, words) => {
    expect(await logs("done", ...args.split(" "))).toMatchObject({ code: 2, stderr: expect.stringContaining(words) });
  });
});

test(
  "following goes on across rotations, and with --retry across an agent's death, a restart and an edit",
  async () => {
    await using node = testNode();
    const flags = ["--container-log-max-size", "64Ki", "--container-log-max-files", "2"];
    // Prints the next 600 numbers at each SIGUSR1, and fails at SIGUSR2.
    const counter = (version: string) => {
      const traps = `n=0; trap 'seq $((n + 1)) $((n + 600)); n=$((n + 600))' USR1; trap 'echo crash; exit 1' USR2`;
      return pod("counter", {
        containers: [
          shell(
            "main",
            `${traps}; trap 'echo bye; exit 0' TERM; echo ${version}; while :; do sleep 3600 & wait $!; done`,
          ),
        ],
      });
    };
    const shows = (follower: TestProcess, text: string) =>
      eventually(() => follower.stdout() === text, {
        what: `a log that ends ${text.slice(-20)}`,
        context: () => follower.log().slice(-500),
      });

    const retry = node.spawn(["logs", "counter", "-f", "--retry"], { env: { PODWRIGHT_NODE_NAME: undefined } });
    await retry.waitFor(/Waiting/);
    const agent = await node.startAgent(flags);
    node.write("counter.yaml", counter("v1"));
    await shows(retry, "v1\n");
    const plain = node.spawn(["logs", "counter", "-f"]);
    await shows(plain, "v1\n");

    const container = engineContainer(await node.pod("counter"));
    for (let count = 600; count <= 6000; count += 600) {
      await container.kill({ signal: "USR1" });
      for (const follower of [plain, retry]) await shows(follower, `v1\n${numbers(count)}`);
      // On containerd the agent rotates logs, and looks only every few seconds.
      if (containerd && count === 3000)
        await eventually(() => globSync(`${node.stateDir}/logs/*/main/0.log.*`).length > 0);
    }
    await eventually(async () => !(await node.cli(["logs", "counter"])).stdout.includes("v1"));

    // The container is quiet now, so no write can show that the reader has gone.
    expect(await piped(node, "counter -f --tail 1", "head -n 1")).toMatchObject({
      stdout: "6000\n",
      stderr: "code 0\n",
    });

    await agent.stop("SIGKILL");
    await container.kill({ signal: "USR1" });
    expect(await plain.result).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("lost the connection to the agent"),
    });
    await shows(retry, `v1\n${numbers(6600)}`);

    await node.startAgent(flags);
    await container.kill({ signal: "USR2" });
    await shows(retry, `v1\n${numbers(6600)}crash\nv1\n`);
    node.write("counter.yaml", counter("v2"));
    await shows(retry, `v1\n${numbers(6600)}crash\nv1\nbye\nv2\n`);
  },
  TIMEOUT_MS,
);
