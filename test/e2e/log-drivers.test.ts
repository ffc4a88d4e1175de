import { expect } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { importBusybox } from "../../scripts/lab/busybox";
import { engineRequest, listContainers } from "../../scripts/lab/engine-api";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { BUSYBOX } from "../support/engine";
import { eventually } from "../support/eventually";
import { rootTest } from "../support/needs";
import { testNode } from "../support/node";
import { pod, shell } from "../support/pods";

const LONG_LINE = "x".repeat(20_000);

rootTest(
  "pods get the engine's log driver and options, also when those change under a running agent",
  async () => {
    await using node = testNode();
    const received: string[] = [];
    const syslog = await Bun.udpSocket({
      hostname: "127.0.0.1",
      socket: { data: (_, data) => void received.push(data.toString()) },
    });
    using _listening = { [Symbol.dispose]: () => syslog.close() };
    const toSyslog = { "syslog-address": `udp://127.0.0.1:${syslog.port}` };
    const config = join(node.dir, "daemon.json");
    const configure = (driver: string, options: object) =>
      writeFileSync(config, JSON.stringify({ "log-driver": driver, "log-opts": options }));
    configure("syslog", toSyslog);
    await using engine = await PrivateEngine.create([`--config-file=${config}`, "--live-restore"]);
    await importBusybox(engine.host, BUSYBOX);
    const env = { DOCKER_HOST: engine.host };
    Object.assign(node.env, env);
    const agent = await node.startAgent();

    /** Runs a pod that prints and fails, and returns its container's log settings and what podwright can read. */
    async function run(name: string) {
      const script = `echo from ${name}; head -c ${LONG_LINE.length} /dev/zero | tr '\\0' x; echo; echo end; exit 3`;
      const containers = [shell("main", script, { terminationMessagePolicy: "FallbackToLogsOnError" })];
      node.write(`${name}.yaml`, pod(name, { restartPolicy: "Never", hostNetwork: true, containers }));
      const { status } = await node.waitForPod(name, ({ status }) => status.phase === "Failed", { timeoutMs: 60_000 });
      const [{ containerID, state }] = status.containerStatuses;
      const path = `/containers/${containerID.replace("docker://", "")}/json`;
      const { HostConfig } = await (await engineRequest(engine.host, "GET", path)).json();
      return { ...HostConfig.LogConfig, message: state.terminated.message, logs: await node.cli(["logs", name]) };
    }
    async function restartWith(driver: string, options: object) {
      await engine.stop();
      await eventually(async () => !(await node.request("/healthz")).ok);
      configure(driver, options);
      await engine.start();
      await eventually(async () => (await node.request("/healthz")).ok);
    }
    const readable = (name: string) => ({
      message: expect.stringMatching(/x\nend\n$/),
      logs: { code: 0, stdout: `from ${name}\n${LONG_LINE}\nend\n` },
    });

    expect(await run("a")).toMatchObject({ Type: "syslog", Config: toSyslog, ...readable("a") });
    await eventually(() => received.join("").includes("from a"));

    await restartWith("json-file", { "max-size": "1m" });
    const sized = await run("b");
    expect(sized).toMatchObject({ Type: "json-file", ...readable("b") });
    expect(sized.Config).toEqual({ "max-size": "1m" });

    await restartWith("syslog", { ...toSyslog, "cache-disabled": "true" });
    const refusal = { code: 1, stderr: expect.stringContaining('"syslog", which cannot be read back') };
    expect(await run("c")).toMatchObject({ Type: "syslog", message: undefined, logs: refusal });
    for (const name of ["a", "b", "c"]) node.remove(`${name}.yaml`);
    await eventually(async () => (await listContainers(engine.host)).length === 0, { context: () => agent.log() });
    await eventually(async () => (await node.cli(["logs", "a", "--tail", "1"])).stdout === "end\n");
    await eventually(async () => (await node.cli(["logs", "c"])).stderr.includes("no log of container"));
  },
  150_000,
);
