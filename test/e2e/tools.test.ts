import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, readlinkSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { COMMANDS } from "../../cli/args/command-table";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { IDLE, pod, shell } from "../support/pods";
import { inTerminal } from "../support/terminal";

const node = testNode();
afterAll(() => node.dispose());

const WEB = "web-with-a-long-name";
const claim = (name) => ({
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { name },
  spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
});
const debug = (name, ...more) => ["debug", name, "--image", TEST_IMAGE, ...more];

async function ok(args, options) {
  const result = await node.cli(args, options);
  expect(result.code, result.stderr).toBe(0);
  return result;
}

beforeAll(async () => {
  const web = shell("web", `httpd -p 127.0.0.1:8080 -h /www; ${IDLE}`, {
    workingDir: "/data",
    securityContext: { runAsUser: 1000, readOnlyRootFilesystem: true },
    volumeMounts: [{ name: "data", mountPath: "/data" }],
  });
  // It takes away its own shell and tar.
  const busy = shell("busy", "rm /bin/sh /bin/tar; exec yes >/dev/null", {
    resources: { limits: { cpu: "50m", memory: "32Mi" } },
  });
  const file = node.write("../app.yaml", [
    claim("data"),
    pod(WEB, { containers: [web], volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] }),
    pod("bare", { containers: [busy] }),
    pod("crash", { containers: [shell("crash", "echo why >/why; exit 1")] }),
  ]);
  await node.cli(["sync", "--wait", "started", file]);
  await Promise.all([WEB, "bare"].map((name) => node.waitForPod(name, ({ status }) => status.phase === "Running")));
});

describe.each(["no agent", "an agent"])("with %s", (mode) => {
  const folder = mode.replace(" ", "-");
  beforeAll(() => mode === "an agent" && node.startAgent());

  test.concurrent("top and status show usage against limits", async () => {
    const [table, json, status] = await Promise.all([
      ok(["top", "pods"]),
      ok(["top", "bare", "-o", "json"]),
      ok(["status", "bare"]),
    ]);
    expect(table.stdout).toMatch(/^bare +\d+m +50m +50m +\d+% +\d+Mi +32Mi +32Mi +\d+%$/m);
    const [{ cpuMillis, memoryBytes }] = JSON.parse(json.stdout).items;
    expect(cpuMillis.used).toBeWithin(1, 100);
    expect(memoryBytes.used).toBeWithin(1, memoryBytes.limit);
    expect(status.stdout).toMatch(/Usage: +cpu=\d+m \(\d+% of its limit\), memory=\d+Mi/);
  });

  test.concurrent("cp carries a folder both ways, as the container's user, and reads a crashed container", async () => {
    const [source, back, bytes] = [join(node.dir, folder), join(node.dir, `${folder}-back`), randomBytes(3 * 2 ** 20)];
    const name = `sub/${"é".repeat(90)}`;
    mkdirSync(join(source, "sub"), { recursive: true });
    writeFileSync(join(source, name), bytes, { mode: 0o750 });
    symlinkSync("/etc/passwd", join(source, "link"));
    await ok(["cp", source, `${WEB}:`]);
    expect((await ok(["exec", WEB, "--", "stat", "-c", "%u", `${folder}/${name}`])).stdout).toBe("1000\n");
    await ok(["cp", `default/${WEB}:/data/${folder}`, back]);
    expect(readFileSync(join(back, name)).equals(bytes)).toBe(true);
    expect([statSync(join(back, name)).mode & 0o777, readlinkSync(join(back, "link"))]).toEqual([0o750, "/etc/passwd"]);

    await ok(["cp", "-", "bare:/tmp"], { stdin: (await ok(["cp", `${WEB}:${folder}`, "-"])).bytes });
    await ok(["cp", `bare:/tmp/${folder}/${name}`, `${back}/again`]);
    expect(readFileSync(`${back}/again`).equals(bytes)).toBe(true);
    await ok(["cp", "crash:/why", back]);
    expect(readFileSync(join(back, "why"), "utf8")).toBe("why\n");

    const failures = await Promise.all(
      [
        [source, `${WEB}:/tmp`],
        [`${WEB}:/nothing`, back],
        [source, "crash:/why/below"],
      ].map((sides) => node.cli(["cp", ...sides])),
    );
    expect(failures).toMatchObject(
      ["read-only", "/nothing: no such file", "/why: no such folder"].map((text) => ({
        code: 1,
        stderr: expect.stringContaining(text),
      })),
    );
  });

  test.concurrent("cp keeps names that are not UTF-8, and fails on a broken archive or a path that the engine cannot see", async () => {
    const [source, back] = [join(node.dir, `${folder}-odd`), join(node.dir, `${folder}-odd-back`)];
    const names = ["caf\xe8", "caf\xe9", "notes", "x:notes"];
    const at = (parent, name) => Buffer.from(join(parent, name), "latin1");
    mkdirSync(join(source, "dev/shm"), { recursive: true });
    for (const name of [...names, "dev/shm/note"]) writeFileSync(at(source, name), name);
    await ok(["cp", source, `bare:/tmp/${folder}-odd`]);
    await ok(["cp", `bare:/tmp/${folder}-odd`, back]);
    expect(names.map((name) => readFileSync(at(back, name), "utf8"))).toEqual(names);

    const { bytes } = await ok(["cp", `bare:/tmp/${folder}-odd`, "-"]);
    const failures = await Promise.all([
      node.cli(["cp", "-", "bare:/tmp"], { stdin: bytes.subarray(0, 512) }),
      node.cli(["cp", join(source, "notes"), "bare:/dev/shm/"]),
      node.cli(["cp", join(source, "dev"), "bare:/"]),
      node.cli(["cp", "bare:/dev/shm", back]),
    ]);
    expect(failures).toMatchObject(
      ["breaks off", "cannot reach", "cannot reach", "cannot reach"].map((text) => ({
        code: 1,
        stderr: expect.stringContaining(text),
      })),
    );
  });

  test.concurrent("debug sees the target's processes, files and network, and restarts nothing", async () => {
    const before = await node.pod(WEB);
    const script = "cat; ps; ls -d /proc/1/root/data; wget -qO- 127.0.0.1:8080; echo $((6 * 7)) >&2; exit 3";
    const seen = await node.cli(debug(WEB, "-i", "--", "sh", "-c", script), { stdin: "typed\n" });
    expect(seen).toMatchObject({
      code: 3,
      stderr: "42\n",
      stdout: expect.stringMatching(/^typed\n.*httpd.*root\/data\nhello/s),
    });
    const after = await node.pod(WEB);
    expect([after.metadata, after.status.containerStatuses]).toEqual([
      before.metadata,
      before.status.containerStatuses,
    ]);
    const { name } = after.spec.ephemeralContainers.at(-1);
    expect((await ok(["logs", WEB, "-c", name])).stdout).toContain("typed");
    expect((await ok(debug("crash", "--", "hostname"))).stdout).toBe("crash\n");
  });

  test.concurrent("exec suggests debug, whose shell shows its first prompt, and which leaves nothing when it is ended", async () => {
    expect((await node.cli(["exec", "bare", "--", "sh"])).stderr).toContain("podwright debug bare --image");
    const terminal = inTerminal(node, debug("bare", "-it", "--", "ash"));
    await terminal.waitFor(/# /);
    terminal.type("stty size; cat /proc/1/comm\n");
    await terminal.waitFor(/24 80\nyes/);
    terminal.child.kill("SIGHUP");
    await terminal.result;
    expect(await node.cli(debug("bare", "--", "nothing"))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("cannot start"),
    });
    await eventually(
      async () =>
        !(await node.containers()).some(
          ({ Labels }) =>
            Labels["io.podwright.pod.name"] === "bare" && Labels["io.podwright.container.name"].startsWith("debugger"),
        ),
    );
  });
});

test("debug reaches the files of a target that has a user and group of its own", async () => {
  const containers = [
    shell("group", IDLE, { securityContext: { runAsGroup: 55 } }),
    shell("user", IDLE, { securityContext: { runAsUser: 1234 } }),
    shell("root", IDLE, { securityContext: { runAsUser: 0 } }),
  ];
  await ok(["sync", node.write("../users.yaml", pod("users", { containers, securityContext: { runAsUser: 1000 } }))]);
  const script = "cat /proc/1/root/www/index.html >/dev/null && echo $(id -u):$(id -g)";
  const seen = await Promise.all(
    containers.map(({ name }) => ok(debug("users", "-c", name, "--", "sh", "-c", script))),
  );
  expect(seen.map(({ stdout }) => stdout)).toEqual(["1000:55\n", "1234:0\n", "0:0\n"]);
  await ok(["sync", "--delete", "pod/users"]);
});

test("debug takes a hang-up during the pull as an interruption", async () => {
  using registry = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const terminal = inTerminal(node, ["debug", "bare", "--image", `127.0.0.1:${registry.port}/silent:1`, "-it"]);
  await terminal.waitFor(/Pulling/);
  terminal.child.kill("SIGHUP");
  const { code, text } = await terminal.result;
  expect([code, text]).toEqual([1, expect.stringContaining("interrupted before the debug container started")]);
  expect(text).not.toContain("may stay");
});

test("status lists claims and names, and a deleted claim says that its data stays", async () => {
  const old = join(node.stateDir, "claims/default/old");
  await ok(["sync", node.write("../claims.yaml", [claim("old"), claim("unborn")])]);
  mkdirSync(old);
  writeFileSync(join(old, "rows"), randomBytes(2 ** 20));
  expect((await ok(["sync", "--delete", "pvc/old"])).stdout).toBe(
    "persistentvolumeclaim/old deleted, but its data stays\n",
  );
  const [json, text, names] = await Promise.all([
    ok(["status", "--claims", "-o", "json"]),
    ok(["status", "--claims"]),
    ok(["status", "-o", "name"]),
  ]);
  expect(JSON.parse(json.stdout).items).toMatchObject([
    { name: "data", state: "InUse", usedBy: [`pod/${WEB}`], requested: "1Gi" },
    { name: "old", state: "Leftover", path: old, size: { partial: false } },
    { name: "unborn", state: "Pending" },
  ]);
  expect(text.stdout).toMatch(/^old +Leftover +1Mi /m);
  expect(text.stderr).toContain("podwright sync --delete --volumes pvc/old");
  expect(names.stdout).toBe(`pod/bare\npod/crash\npod/${WEB}\n`);
  await ok(["sync", "--delete", "--volumes", (await ok(["status", "--claims", "old", "-o", "name"])).stdout.trim()]);
  expect(existsSync(old)).toBe(false);
});

test("at 80 columns no line is too long, and a pipe has every column", async () => {
  const lines = [[], ...Object.keys(COMMANDS).map((name) => [name])].map((words) => [...words, "--help"]);
  lines.push(
    ["status", "--events", "-A"],
    ["status", "-A", "-o", "wide"],
    ["status", "--claims"],
    ["top", "--containers"],
  );
  for (const args of lines) {
    const { code, text } = await inTerminal(node, args).result;
    // A word that is longer than a line, such as a path, is left whole.
    const tooLong = text.split("\n").filter((line) => line.length > 80 && /\S \S/.test(line.replace(/^ *\S+/, "x")));
    expect({ args, code, tooLong }).toEqual({ args, code: 0, tooLong: [] });
    if (args.includes("wide")) expect(text).toMatch(/^NAMESPACE .* IP.*\n(default .*\d\n){3}/);
  }
  expect((await ok(["status", "-o", "wide"])).stdout).toMatch(/^NAME .* IP +NODE +NOMINATED NODE +READINESS GATES$/m);
});
