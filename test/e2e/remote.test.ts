import { afterAll, describe, expect } from "bun:test";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { splice } from "../../core/lib/splice";
import { VERSION } from "../../core/lib/version";
import { isDownloaded, SSH_PROGRAMS } from "../../scripts/lab/debian-image";
import { isolatedCgroup } from "../../scripts/lab/isolation";
import { claim, mounting } from "../support/claims";
import { eventually } from "../support/eventually";
import { testNeeding } from "../support/needs";
import { testNode } from "../support/node";
import { configMap, idle, manifestText, pod, secret, shell, webServer } from "../support/pods";
import { sshServer, unpackSshPrograms } from "../support/ssh-server";
import { inTerminal } from "../support/terminal";
import { job, replicated } from "../support/workloads";

const test = testNeeding("root and Debian's sshd", isolatedCgroup() !== undefined && isDownloaded(SSH_PROGRAMS));
const TIMEOUT_MS = 180_000;

let programs: ReturnType<typeof unpackSshPrograms> | undefined;
afterAll(async () => (await programs)?.[Symbol.dispose]());

async function setUp() {
  programs ??= unpackSshPrograms();
  const node = testNode();
  const server = await sshServer(node, (await programs).root);
  const write = (file: string, content: string | object | object[]) => {
    const path = join(server.laptop, file);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, manifestText(content));
    return path;
  };
  const dispose = async () => {
    await server[Symbol.asyncDispose]();
    await node.dispose();
  };
  return { ...server, node, write, [Symbol.asyncDispose]: dispose };
}

const ok = { code: 0 };
const text = expect.stringContaining;

describe.concurrent("--host", () => {
  test(
    "deploys the laptop's files, prunes and rolls back, with no agent",
    async () => {
      await using at = await setUp();
      const { cli, node, write, laptop } = at;
      const env = [{ name: "TOKEN", valueFrom: { secretKeyRef: { name: "token", key: "value" } } }];
      write("shop/k8s/web.yaml", [claim("data"), pod("web", mounting("data", idle("main", { env })))]);
      write("shop/k8s/extra.yaml", configMap("extra", {}));
      write("shop/k8s/sub/deep.yaml", configMap("deep", {}));
      const stdin = manifestText(secret("token", { value: "s3cret" }));
      const synced = await cli(["sync", "-R", "shop/k8s", "-"], { stdin });
      expect(synced).toMatchObject({ code: 0, stderr: text("app shop is at revision 1") });
      expect((await node.cli(["exec", "web", "--", "sh", "-c", "echo $TOKEN"])).stdout).toBe("s3cret\n");
      expect((await node.cli(["status", "--apps"])).stdout).toContain(`client:${laptop}/shop/k8s, stdin`);
      expect(existsSync(`${laptop}/state`)).toBe(false);

      // A second writer replaces the first only if that one's file is gone, which the server cannot see.
      const other = ["sync", "--dry-run", write("shop/other.yaml", pod("other", mounting("data", webServer())))];
      expect(await cli(other)).toMatchObject(ok);
      renameSync(`${laptop}/shop/k8s/web.yaml`, `${laptop}/away`);
      expect(await cli(other)).toMatchObject({ code: 1, stderr: text("would write to the same folder as pod/web") });
      renameSync(`${laptop}/away`, `${laptop}/shop/k8s/web.yaml`);

      // Only the laptop can see that a sub-folder has become a link, or that it is not read without -R.
      renameSync(`${laptop}/shop/k8s/sub`, `${laptop}/moved`);
      symlinkSync(`${laptop}/moved`, `${laptop}/shop/k8s/sub`);
      expect(await cli(["sync", "-R", "--prune", "shop/k8s"])).toMatchObject({
        code: 2,
        stderr: text("has become a link"),
      });
      rmSync(`${laptop}/shop/k8s/sub`);
      renameSync(`${laptop}/shop/k8s/extra.yaml`, write("shop/k8s/sub/extra.yaml", ""));
      const pruned = await cli(["sync", "--prune", "shop/k8s"]);
      expect(pruned).toMatchObject({ code: 0, stdout: text("configmap/deep deleted") });
      expect(pruned.stderr).toMatch(/warning: .*sub\/extra\.yaml/);

      expect(await cli(["rollback", "shop"])).toMatchObject({ code: 0, stdout: text("configmap/deep created") });
      expect(await cli(["sync", "--delete", "--all"])).toMatchObject(ok);
      expect(await node.containers()).toEqual([]);
    },
    TIMEOUT_MS,
  );

  test(
    "carries arguments, streams, terminals, files and ports, with an agent and after it is killed",
    async () => {
      await using at = await setUp();
      const { cli, node, laptop } = at;
      const agent = await node.startAgent();
      node.write("web.yaml", pod("web", { containers: [webServer()] }));
      await node.waitForPod("web", ({ status }) => status.phase === "Running");

      const words = ["a b", "$(touch /tmp/x)", "';\"`", "*", "", "--host=ssh://other", "line\nbreak"];
      const printed = await cli([
        "exec",
        "web",
        "--",
        "sh",
        "-c",
        'printf "%s|" "$@"; echo bad >&2; exit 255',
        "sh",
        ...words,
      ]);
      expect(printed).toMatchObject({ code: 255, stdout: `${words.join("|")}|`, stderr: "bad\n" });
      const data = randomBytes(5 * 2 ** 20);
      expect((await cli(["exec", "-i", "web", "--", "cat"], { stdin: data })).bytes.equals(data)).toBe(true);
      const script = ['"$@" exec web -- true; cat; "$@" exec web -- yes | head -1', "sh", ...at.command];
      const piped = await at.spawn(script, { command: ["sh", "-c"], stdin: "left\n" }).result;
      expect(piped).toMatchObject({ code: 0, stdout: "left\ny\n", stderr: "" });

      const inLaptopTerminal = (args: string[]) =>
        inTerminal(node, args, ["env", ...Object.entries(at.env).map((pair) => pair.join("=")), ...at.command]);
      const session = inLaptopTerminal(["exec", "-it", "web", "--", "sh"]);
      const announcedSleep = "sh -c 'echo resized-$((1 + 1)); exec sleep 999'";
      session.type(`stty size; until [ "$(stty size)" = "30 100" ]; do sleep 0.1; done; ${announcedSleep}\n`);
      await session.waitFor(/24 80/);
      session.child.terminal.resize(100, 30);
      await session.waitFor(/resized-2/);
      session.type("\x03");
      await session.waitFor(/\^C[^#]*# /);
      session.type("exit 7\n");
      expect((await session.result).code).toBe(7);
      const watch = inLaptopTerminal(["status", "--watch"]);
      await watch.waitFor(/web +1\/1/);
      watch.type("\x03");
      expect((await watch.result).code).toBe(0);

      const forward = at.spawn(["port-forward", "web", "8081:8080"]);
      await forward.waitFor(/Forwarding from 127.0.0.1:8081/);
      const fetchPage = async () => (await at.host.run(["busybox", "wget", "-qO-", "http://127.0.0.1:8081"])).stdout;
      expect(await fetchPage()).toContain("hello");
      await agent.stop("SIGKILL");
      expect(await fetchPage()).toContain("hello");
      at.cut();
      expect(await forward.result).toMatchObject({ code: 3, stderr: text("lost the connection to server") });

      writeFileSync(at.write("up/data", ""), data);
      expect(await cli(["cp", "up", "web:/tmp/there"])).toMatchObject(ok);
      expect(await cli(["cp", "web:/tmp/there", "down"])).toMatchObject(ok);
      expect(readFileSync(`${laptop}/down/data`).equals(data)).toBe(true);
      expect(await cli(["cp", "web:/nothing", "."])).toMatchObject({ code: 1, stderr: text("/nothing") });
    },
    TIMEOUT_MS,
  );

  test(
    "a release goes on to its end when the connection is cut, and stops at Ctrl-C",
    async () => {
      await using at = await setUp();
      const { node } = at;
      const gate = join(node.dir, "gate");
      mkdirSync(gate);
      const hook = (version: string, events: string) => {
        const volumeMounts = [{ name: "gate", mountPath: "/gate" }];
        const script = `touch /gate/${version}; until [ -e /gate/${version}-go ]; do sleep 0.1; done`;
        const containers = [shell("main", script, { volumeMounts })];
        const made = job(version, {}, { containers, volumes: [{ name: "gate", hostPath: { path: gate } }] });
        return { ...made, metadata: { name: version, annotations: { "helm.sh/hook": events } } };
      };
      const labels = { "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop" };
      const web = { ...replicated("Deployment", "web"), metadata: { name: "web", labels } };
      const begun = (version: string) =>
        eventually(() => existsSync(join(gate, version)), { what: `hook ${version}`, timeoutMs: 60_000 });

      const path = at.write("shop/all.yaml", [hook("before", "pre-install"), web, hook("after", "post-install")]);
      const cut = at.spawn(["sync", path]);
      await begun("before");
      at.cut();
      expect(await cut.result).toMatchObject({ code: 3, stderr: text("it carries it out to the end") });
      writeFileSync(join(gate, "before-go"), "");
      await begun("after");
      writeFileSync(join(gate, "after-go"), "");
      await eventually(async () => /shop +Healthy/.test((await node.cli(["status", "--apps"])).stdout), {
        what: "shop",
      });

      // A terminal signals the whole group, and so ssh too. `shared` goes through a ControlMaster.
      const master = at.spawn(["-MN", "shared"], { command: [...at.host.entry, `${at.laptop}/bin/ssh`] });
      await eventually(() => existsSync(`${at.laptop}/master`), { what: "the master", context: () => master.log() });
      for (const host of ["server", "shared"]) {
        at.write("shop/all.yaml", [hook(host, "pre-upgrade"), web]);
        const sync = at.spawn(["--host", `ssh://${host}`, "sync", path], { command: ["setsid", ...at.command] });
        await begun(host);
        process.kill(-sync.pid, "SIGINT");
        expect(await sync.result).toMatchObject({ code: 1, stderr: text("when the sync was interrupted") });
        writeFileSync(join(gate, `${host}-go`), "");
      }
    },
    TIMEOUT_MS,
  );

  test(
    "says what is wrong with the server, the login or the user",
    async () => {
      await using at = await setUp();
      const { cli, node } = at;
      const failure = async (args: string[]) => {
        const { code, stdout, stderr } = await cli(args);
        expect([stdout, stderr.match(/^error: /gm)?.length]).toEqual(["", 1]);
        return `${code} ${stderr}`;
      };
      const as = (user: string, port = at.port) => `--host=ssh://${user}@${at.host.nodeAddress}:${port}`;
      const settings = at.write("settings.yaml", configMap("settings", {}));

      expect(await failure([as("deploy"), "sync", settings])).toMatch(
        /^1 error: deploy may not use the node.*root.*--sudo/,
      );
      expect(await cli([as("deploy"), "--sudo", "sync", settings])).toMatchObject(ok);
      expect((await node.cli(["status", "--configmaps"])).stdout).toContain("settings");
      expect(await failure([as("guest"), "--sudo", "status"])).toMatch(/^1 error: sudo did not run.*NOPASSWD/s);
      expect(await failure([as("nobody"), "status"])).toMatch(/^3 error: ssh cannot log in.*Permission denied/s);
      expect(await failure([as("root", 1), "status"])).toMatch(/^3 .*Connection refused.*ssh -p 1 root@/s);
      const withoutSsh = await node.cli([as("root"), "status"], { env: { PATH: at.laptop } });
      expect(withoutSsh).toMatchObject({ code: 1, stderr: text("--host needs ssh") });
      expect(await failure(["run", "."])).toMatch(/^2 error: with --host, run takes no PATH/);
      expect(await failure(["status", "--state-dir", "state"])).toMatch(
        /^2 error: --state-dir names a path on the server/,
      );

      at.setLoginScript("printf 'Welcome'");
      const greeted = await cli(["status", "--configmaps", "-o", "json"]);
      expect(JSON.stringify(JSON.parse(greeted.stdout))).toContain("settings");
      expect(greeted.stderr).toContain('the login shell on server prints "Welcome"');

      at.install("podwright", "printf '\\npodwright-remote 99.0.0\\n'; cat");
      expect(await failure(["status"])).toContain(`1 error: server has podwright 99.0.0, and this is ${VERSION}`);
      at.install("podwright", `echo 'error: unknown command "__remote". The commands are run, sync.' >&2; exit 2`);
      expect(await failure(["status"])).toContain("1 error: server has an older podwright");
      at.uninstall("podwright");
      expect(await failure(["status"])).toContain("1 error: server has no podwright");
    },
    TIMEOUT_MS,
  );

  test(
    "a new state folder becomes a second node on another machine's engine only with a name of its own",
    async () => {
      await using at = await setUp();
      await using second = testNode();
      const path = at.write("mailer.yaml", pod("mailer"));
      expect(await at.node.cli(["sync", path])).toMatchObject(ok);
      const engine = process.env.DOCKER_HOST?.replace("unix://", "") ?? "";
      const tunnel = createServer({ allowHalfOpen: true }, (socket) => void splice(socket, connect(engine)));
      await once(tunnel.listen(2375, at.host.nodeAddress), "listening");
      using _ = { [Symbol.dispose]: () => void tunnel.close() };
      const sync = (name: string, engine = `tcp://${at.host.nodeAddress}:2375`) =>
        second.cli(["sync", path], { command: at.command, env: { DOCKER_HOST: engine, PODWRIGHT_NODE_NAME: name } });

      const advice = expect.stringMatching(/podwright --host ssh:.*\n.*--node-name/);
      expect(await sync("", "ssh://server")).toMatchObject({ code: 3, stderr: advice });
      expect(await sync("")).toMatchObject({ code: 2, stderr: advice });
      expect(await sync(at.node.name)).toMatchObject({ code: 2, stderr: advice });
      expect(await sync(second.name)).toMatchObject(ok);
      // A node that exists needs no flag, whichever version made it.
      expect(await sync("")).toMatchObject({ code: 0, stdout: text("pod/mailer unchanged") });
    },
    TIMEOUT_MS,
  );
});
