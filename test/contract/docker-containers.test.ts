import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { HELPER_LABEL, OWNER_LABEL } from "../../core/docker/containers/labels";
import { SANDBOX_SECCOMP } from "../../core/docker/sandbox/seccomp";
import { MINUTE, systemClock } from "../../core/lib/clock";
import type { ContainerID } from "../../core/model/container-id";
import { compareVersions } from "../../core/model/engine";
import { BUSYBOX, docker } from "../support/engine";
import { eventually } from "../support/eventually";
import {
  awaitLog,
  exitOf,
  IDLE,
  logOf,
  never,
  newOwner,
  outcomeOf,
  PATIENCE_MS,
  realRuntime,
  rejectionOf,
  removeAll,
  startPod,
  type TestPod,
} from "./bench";

setDefaultTimeout(PATIENCE_MS);

const owner = newOwner();
const runtime = realRuntime(owner);
const scratch = mkdtempSync(join(tmpdir(), "contract-"));
let pod: TestPod;

const helpers = () =>
  docker.listContainers({ all: true, filters: { label: [`${OWNER_LABEL}=${owner}`, HELPER_LABEL] } });

beforeAll(async () => {
  const namespaces = { network: "pod", ipc: "pod", pid: "pod" } as const;
  pod = await startPod(runtime, "shared", { hostname: "its-name", namespaces });
});

afterAll(async () => {
  await removeAll(runtime);
  rmSync(scratch, { recursive: true });
});

test.concurrent("a container joins its sandbox, whose process reaps orphans", async () => {
  const [first, second] = await Promise.all([
    pod.start("first", `echo shared >/dev/shm/note; (sleep 0 &); ${IDLE}`),
    pod.start("second", IDLE),
  ]);
  await awaitLog(runtime, first, "ready");
  const sh = async (script: string) => (await runtime.runCommand(second, ["sh", "-c", script], never)).output;
  expect(await sh("hostname; cat /dev/shm/note /proc/1/cmdline")).toBe("its-name\nshared\n/podwright-sandbox\0");
  expect(await sh("ip -4 addr show eth0")).toContain(`${(await runtime.inspect(pod.sandbox))?.ip}/`);
  await eventually(async () => !(await sh("ps -o stat")).includes("Z"));
});

test.concurrent("settings reach the container as they are", async () => {
  const hostPath = join(scratch, "a:b, c");
  mkdirSync(hostPath);
  writeFileSync(join(hostPath, "file"), "mounted\n");
  const { security } = pod.configOf("", "");
  const script = `id -u; id -G; pwd; echo "$ODD"; cat /in:side/file; touch /in:side/x /tmp/x 2>&1 | wc -l; grep NoNew /proc/self/status`;
  const id = await pod.run("settings", script, {
    env: [["ODD", "a=b\n$c 'd'"]],
    workingDir: "/www",
    mounts: [{ hostPath, containerPath: "/in:side", readOnly: true }],
    security: { ...security, user: "1000:2000", groups: [3000], readOnlyRoot: true, noNewPrivileges: true },
    resources: { memoryLimitBytes: 32 * 2 ** 20, cpuLimitMillis: 500, cpuShares: 102, oomScoreAdjust: -997 },
  });
  expect(await logOf(runtime, id)).toBe("1000\n2000 3000\n/www\na=b\n$c 'd'\nmounted\n2\nNoNewPrivs:\t1\n");
  const { HostConfig, Config } = await docker.getContainer(id.id).inspect();
  expect(HostConfig).toMatchObject({ MemorySwap: 32 * 2 ** 20, CpuQuota: 50_000, RestartPolicy: { Name: "no" } });
  expect(Config.Healthcheck?.Test).toEqual(["NONE"]);
});

test.concurrent("a container's own stop signal is used", async () => {
  const id = await pod.start("usr1", `trap "exit 42" USR1; ${IDLE}`, { stopSignal: "SIGUSR1" });
  await awaitLog(runtime, id, "ready");
  await runtime.signal(id, "stop");
  expect((await exitOf(runtime, id)).code).toBe(42);
});

test.concurrent("a stranger's container and another owner's are invisible and untouched", async () => {
  const other = realRuntime(newOwner());
  const { Labels } = (await docker.getContainer(pod.sandbox.id).inspect()).Config;
  // It has all our labels, as one run from a `docker commit` of ours would.
  const stranger = await docker.createContainer({
    Image: BUSYBOX,
    Cmd: ["sleep", "600"],
    Labels,
    HostConfig: { NetworkMode: "none" },
  });
  try {
    const [theirs] = await Promise.all([startPod(other, "shared"), stranger.start()]);
    for (const id of [theirs.sandbox, { runtime: "docker", id: stranger.id }]) {
      expect((await runtime.list()).map(({ id }) => id)).not.toContainEqual(id);
      expect(await runtime.inspect(id)).toBeUndefined();
      expect(await runtime.usage(id)).toBeUndefined();
      await runtime.signal(id, "kill");
      await runtime.remove(id);
      const refused = [
        runtime.start(id),
        runtime.logs(id, { signal: never }),
        runtime.exec(id, { command: ["true"], stdin: false, tty: false }),
        runtime.attach(id, { stdin: false, tty: false }),
        runtime.runCommand(id, ["true"], never),
        runtime.dial({ sandbox: id, host: "127.0.0.1", port: 80, signal: never }),
      ];
      for (const { kind } of await Promise.all(refused.map(rejectionOf))) expect(kind).toBe("not-found");
      expect((await docker.getContainer(id.id).inspect()).State.Running).toBe(true);
    }
  } finally {
    await Promise.all([stranger.remove({ force: true }), removeAll(other)]);
  }
});

test.concurrent("exec keeps stderr apart, passes bytes, and resizes a terminal", async () => {
  const id = await pod.start("shell", IDLE);
  const bytes = Buffer.from(crypto.getRandomValues(new Uint8Array(60_000)))
    .toString("latin1")
    .repeat(50);
  const copy = await runtime.exec(id, { command: ["sh", "-c", "cat; echo bad >&2; exit 5"], stdin: true, tty: false });
  copy.stdin?.end(bytes, "latin1");
  const { stdout, ...rest } = await outcomeOf(copy);
  expect({ same: stdout === bytes, ...rest }).toEqual({ same: true, stderr: "bad\n", code: 5 });

  const deaf = await runtime.exec(id, { command: ["echo", "early"], stdin: true, tty: false });
  deaf.stdin?.end(bytes, "latin1");
  expect(await outcomeOf(deaf)).toEqual({ stdout: "early\n", stderr: "", code: 0 });

  const script = `until [ "$(stty size 2>&1)" = "33 99" ]; do sleep 0.05; done; head -n1 | od -An -tx1`;
  const terminal = await runtime.exec(id, { command: ["sh", "-c", script], stdin: true, tty: true });
  terminal.resize({ columns: 99, rows: 33 });
  terminal.stdin?.write("\x10a\n");
  expect(await outcomeOf(terminal)).toMatchObject({ stdout: expect.stringContaining("10 61 0a\r\n"), code: 0 });
});

test.concurrent("attach gives the container nothing but the caller's input", async () => {
  const id = await pod.start("reader", "cat; exit 4", { stdin: true, stdinOnce: true });
  const session = await runtime.attach(id, { stdin: true, tty: false });
  session.stdin?.end("typed\n");
  expect(await outcomeOf(session)).toEqual({ stdout: "typed\n", stderr: "", code: 4 });
});

test.concurrent.each([
  ["as this user", runtime],
  ["through the engine alone", realRuntime(owner, { asRoot: false })],
])("a command that is given up dies with all its children, %s", async (name, killer) => {
  const own = await startPod(runtime, name.replaceAll(" ", "-"));
  const { security } = own.configOf("", "");
  const id = await own.start("app", IDLE, { security: { ...security, user: "1000" } });
  const sleepers = async () => {
    const { Processes } = await docker.getContainer(id.id).top();
    return (Processes as string[][]).flatMap((row) => /^sleep (\d+)$/.exec(row.at(-1) ?? "")?.[1] ?? []).sort();
  };
  // A child, an orphan, a daemon, an orphan with no environment, a child in a new session with none, and the command.
  const script = `sleep 701 & (sleep 702 &); (setsid sleep 703 &); (env -i sleep 704 &); env -i setsid sleep 705 & exec sleep 706`;
  const [doomed, bystander] = [new AbortController(), new AbortController()];
  const killed = rejectionOf(killer.runCommand(id, ["sh", "-c", script], doomed.signal));
  const spared = rejectionOf(killer.runCommand(id, ["sleep", "800"], bystander.signal));
  await eventually(async () => (await sleepers()).length === 8);
  doomed.abort(new Error("too slow"));
  expect((await killed).message).toBe("too slow");
  await eventually(async () => (await sleepers()).join() === "600,800");
  bystander.abort();
  await spared;
  await eventually(async () => (await sleepers()).join() === "600");
});

test.concurrent("a command's output is bounded", async () => {
  const id = await pod.start("loud", IDLE);
  const { exitCode, output } = await runtime.runCommand(id, ["seq", "200000"], never);
  expect({ exitCode, size: output.length }).toEqual({ exitCode: 0, size: 10 * 1024 });
});

test.concurrent("emptying a folder removes what a container made, and follows no symlink", async () => {
  const [folder, kept, link] = [join(scratch, "full"), join(scratch, "kept"), join(scratch, "link")];
  for (const path of [folder, kept]) mkdirSync(path);
  writeFileSync(join(kept, "file"), "");
  symlinkSync(kept, link);
  const script = `cd /v; ln -s ${kept} out; ln -s / root; mkfifo pipe; mkdir -p locked many $(seq -s/ 300); touch locked/.x
    (cd many; touch $(seq 1000)); chown -R 9:9 locked; chmod 1000 locked`;
  const id = await pod.run("writer", script, { mounts: [{ hostPath: folder, containerPath: "/v", readOnly: false }] });
  expect(await logOf(runtime, id)).toBe("");
  await runtime.emptyFolder(folder);
  expect(readdirSync(folder)).toEqual([]);
  expect((await rejectionOf(runtime.emptyFolder(link))).message).toContain("not a folder");
  expect(readdirSync(kept)).toEqual(["file"]);
  await runtime.emptyFolder(join(scratch, "absent"));
  expect(existsSync(join(scratch, "absent"))).toBe(false);
});

test("no helper container is left behind, even by an agent that died before starting one", async () => {
  expect(await helpers()).toEqual([]);
  const Labels = { [OWNER_LABEL]: owner, [HELPER_LABEL]: "kill" };
  const { id } = await docker.createContainer({ name: `podwright-errand-${owner}`, Image: BUSYBOX, Labels });
  expect((await runtime.list()).map(({ id }) => id.id)).not.toContain(id);
  expect(await helpers()).toHaveLength(1);
  await realRuntime(owner, { clock: { ...systemClock, now: () => Date.now() + 10 * MINUTE } }).list();
  await eventually(async () => (await helpers()).length === 0);
});

test("the sandbox image comes back after someone removes it", async () => {
  const { Config, Image } = await docker.getContainer(pod.sandbox.id).inspect();
  await docker.getImage(Config.Image).remove({ force: true });
  expect(await runtime.image(Config.Image)).toBeUndefined();
  await runtime.createSandbox({ ...pod.config, identity: { ...pod.config.identity, attempt: 1 } });
  expect((await runtime.image(Config.Image))?.id).toBe(Image);
});

test.concurrent("a pod's containers share a shim where the engine has annotations, and no other pod's", async () => {
  const shimOf = async (id: ContainerID) => statusOf((await runtime.inspect(id))?.pid, "PPid");
  const other = await startPod(runtime, "other-shim");
  const [own, others] = await Promise.all([pod.start("shim", IDLE), other.start("shim", IDLE)]);
  const annotations = compareVersions((await runtime.version()).apiVersion, "1.43") >= 0;
  expect((await shimOf(own)) === (await shimOf(pod.sandbox))).toBe(annotations);
  expect(await shimOf(others)).not.toBe(await shimOf(own));
});

test.concurrent("a sandbox has a seccomp filter", async () => {
  expect(statusOf((await runtime.inspect(pod.sandbox))?.pid, "Seccomp")).toBe("2");
  const { HostConfig } = await docker.getContainer(pod.sandbox.id).inspect();
  expect(HostConfig.SecurityOpt).toContain(`seccomp=${SANDBOX_SECCOMP}`);
});

function statusOf(pid: number | undefined, field: string) {
  return new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
}
