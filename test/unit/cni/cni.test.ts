import { afterEach, beforeEach, describe, expect, test } from "bun:test";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cniOptions } from "../../../cli/flags/cni";
import { AttachmentFiles } from "../../../core/cni/attachments";
import { openNamespace } from "../../../core/cni/namespace";
import { withNodeNetwork } from "../../../core/cni/node-network";
import { PLUGIN_TIMEOUT_MS } from "../../../core/cni/plugin";
import { MINUTE } from "../../../core/lib/clock";
import { CniBench, RESULT, sandboxOf, startSandbox } from "../../support/cni-bench";
import { eventually } from "../../support/eventually";
import { containerConfig, identityOf } from "../../support/runtime-configs";

const BOTH = [{ type: "first" }, { type: "second" }];
const PORTS = [{ hostPort: 80, containerPort: 8080, protocol: "tcp" as const }];

let bench: CniBench;
beforeEach(() => {
  bench = new CniBench();
  bench.chain(BOTH);
});
afterEach(() => bench[Symbol.dispose]());

const stored = () => new AttachmentFiles(bench.dir).sandboxes();
const released = () => eventually(() => stored().length === 0);

describe("a chain", () => {
  test("runs ADD in order with the last result, and DEL in reverse with what ADD had", async () => {
    const final = { ...RESULT, ips: [{ address: "10.1.0.9/24" }] };
    bench.script("second", "ADD", `echo '${JSON.stringify(final)}'; exit`);
    const id = await startSandbox(bench.runtime());
    bench.configure("no longer JSON");

    const later = bench.runtime();
    await later.start(id);
    expect(await later.inspect(id)).toMatchObject({ state: "running", ip: "10.1.0.9" });
    await later.remove(id);

    expect(bench.steps()).toEqual(["ADD first", "ADD second", "DEL second", "DEL first"]);
    expect(bench.calls().map(({ config }) => config.prevResult)).toEqual([undefined, RESULT, final, final]);
    for (const call of bench.calls()) {
      expect(call).toMatchObject({
        netns: "/netns",
        container: id.id,
        ifname: "eth0",
        args: `IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME=web;K8S_POD_INFRA_CONTAINER_ID=${id.id};K8S_POD_UID=uid-web`,
        config: { name: "pods", cniVersion: "1.0.0" },
      });
    }
    expect(stored()).toEqual([]);
    expect(await later.list()).toEqual([]);
  });

  test("may be a single .conf, whose DEL before 0.4.0 has no result", async () => {
    bench.configure({ cniVersion: "0.3.1", name: "old", type: "second", mtu: 1400 }, "05-old.conf");
    const runtime = bench.runtime();
    await runtime.remove(await startSandbox(runtime));
    const config = { cniVersion: "0.3.1", name: "old", type: "second", mtu: 1400 };
    expect(bench.calls().map((call) => call.config)).toEqual([config, config]);
  });

  test("gives the pod's own IPv4 address, of all that a result lists", async () => {
    const interfaces = [{ name: "cni0" }, { name: "eth0", sandbox: "/netns" }];
    const ips = [
      { address: "10.1.0.1/24", interface: 0 },
      { address: "fd00::5/64", interface: 1 },
      { address: "10.1.0.7/24", interface: 1 },
    ];
    bench.script("second", "ADD", `echo '${JSON.stringify({ interfaces, ips })}'; exit`);
    const runtime = bench.runtime();
    expect((await runtime.inspect(await startSandbox(runtime)))?.ip).toBe("10.1.0.7");
  });

  test("is not run for the host's network", async () => {
    bench.configure("broken");
    const runtime = bench.runtime();
    const id = await startSandbox(runtime, "host", { namespaces: { network: "host", ipc: "pod", pid: "container" } });
    expect((await runtime.inspect(id))?.state).toBe("running");
    await runtime.remove(id);
    expect(bench.steps()).toEqual([]);
  });
});

describe("capabilities", () => {
  test("go only to the plugins that ask, in DEL too", async () => {
    bench.podCIDRs = ["10.1.0.0/24", "fd00::/64"];
    bench.chain([
      { type: "first", capabilities: { ipRanges: true } },
      { type: "second", capabilities: { portMappings: true, ipRanges: false } },
    ]);
    const runtime = bench.runtime();
    await runtime.remove(await startSandbox(runtime, "web", { ports: PORTS }));
    const ranges = { ipRanges: [[{ subnet: "10.1.0.0/24" }], [{ subnet: "fd00::/64" }]] };
    const ports = { portMappings: PORTS };
    expect(bench.calls().map(({ config }) => config.runtimeConfig)).toEqual([ranges, ports, ports, ranges]);
  });

  test("a hostPort that no plugin would serve is refused", async () => {
    await expect(startSandbox(bench.runtime(), "web", { ports: PORTS })).rejects.toThrow(/hostPort: add .*portmap/);
  });

  test("usePodCidr waits for the node's range, which then outlasts a restart", async () => {
    const ranges = (...subnets: string[]) => subnets.map((subnet) => [{ subnet }]);
    bench.chain([{ type: "first", ipam: { ranges: ranges("usePodCidr", "usePodCidrIPv6") } }]);
    expect(bench.runtime().networkProblem()).toContain("needs the node's podCIDR");
    bench.podCIDRs = ["10.1.0.0/24"];
    expect(bench.runtime().networkProblem()).toContain("IP family");
    bench.podCIDRs = ["fd00::/64", "10.1.0.0/24"];
    expect(bench.runtime().networkProblem()).toBeUndefined();
    bench.podCIDRs = [];
    await startSandbox(bench.runtime());
    expect(bench.calls()[0]?.config.ipam.ranges).toEqual(ranges("10.1.0.0/24", "fd00::/64"));
  });
});

describe("the configuration", () => {
  test("is picked up when it appears", async () => {
    rmSync(join(bench.confDir, "10-pods.conflist"));
    bench.configure("ignored", ".10-draft.conflist");
    const runtime = bench.runtime();
    expect(runtime.networkProblem()).toContain("has no CNI configuration yet");
    await expect(startSandbox(runtime)).rejects.toThrow("has no CNI configuration yet");
    expect(await runtime.list()).toEqual([]);
    bench.chain(BOTH);
    expect(runtime.networkProblem()).toBeUndefined();
  });

  const network = { cniVersion: "1.0.0", name: "pods" };
  test.each<[string | object, string]>([
    ["{", "JSON"],
    ["[]", "not a JSON object"],
    [" ".repeat(2 ** 20 + 1), "at most 1 MiB"],
    [{ ...network, name: "../x", type: "first" }, `"name"`],
    [{ ...network, cniVersion: "0.2.0", type: "first" }, `"cniVersion"`],
    [{ name: "pods", cniVersions: ["2.0.0"], type: "first" }, `"cniVersions" must name one of`],
    [{ ...network, cniVersions: "1.1.0", type: "first" }, "must be a list"],
    [{ ...network, plugins: [] }, "at least one"],
    [{ ...network, plugins: [null] }, "must be a JSON object"],
    [{ ...network, type: "first", ipam: null }, "must be JSON objects"],
    [network, "file name of a plugin"],
    [{ ...network, type: "../bin/first" }, "file name of a plugin"],
    [{ ...network, type: ".." }, "file name of a plugin"],
    [{ ...network, type: "first", ipam: { type: "/bin/true" } }, "file name of a plugin"],
  ])("is named when it is broken, and the next is not taken (%#)", (content, words) => {
    bench.configure(content, "01-bad.conf");
    const problem = bench.runtime().networkProblem();
    expect(problem).toContain(join(bench.confDir, "01-bad.conf"));
    expect(problem).toContain(words);
  });

  test.each<[object, string[], string]>([
    [{ cniVersion: "1.1.0" }, [], "1.1.0"],
    [{ cniVersion: "2.0.0", cniVersions: ["1.0.0", "2.0.0"] }, [], "1.0.0"],
    [{ cniVersion: "0.4.0", cniVersions: ["1.1.0", "1.0.0"] }, ["0.4.0", "1.0.0", "1.1.0"], "1.1.0"],
    [{ cniVersions: ["0.4.0", "1.0.0", "1.1.0"] }, ["0.4.0", "1.0.0"], "1.0.0"],
  ])("with %j, and an IPAM plugin that has %j, is used in version %s", async (versions, supported, used) => {
    const answer = (supportedVersions: string[]) => `echo '${JSON.stringify({ supportedVersions })}'; exit`;
    bench.script("first", "VERSION", answer(["0.4.0", "1.0.0", "1.1.0"]));
    bench.script("second", "VERSION", answer(supported));
    bench.configure({ ...versions, name: "pods", plugins: [{ type: "first", ipam: { type: "second" } }] });
    const runtime = bench.runtime();
    await runtime.remove(await startSandbox(runtime));
    const calls = bench.calls().map(({ step, config }) => `${step} ${config.cniVersion}`);
    expect(calls.filter((call) => !call.startsWith("VERSION"))).toEqual([`ADD first ${used}`, `DEL first ${used}`]);
  });

  test("needs its plugins", () => {
    bench.chain([{ type: "first", ipam: { type: "host-local" } }]);
    expect(bench.runtime().networkProblem()).toMatch(/"host-local" is not in .*--cni-bin-dir/);
  });
});

describe("a failed ADD", () => {
  test.each([
    [`echo '{"code":7,"msg":"range is full","details":"10.1.0.0/30"}'; exit 1`, "range is full; 10.1.0.0/30"],
    [`printf 'panic\\033[2J' >&2; exit 2`, "panic\\x1b[2J"],
    ["exit 3", "it ended with code 3"],
    ["echo hello; exit", "it printed no JSON result"],
    ["echo '{}'; exit", "gave the pod no IP address"],
  ])("is told in words, released and tried again: %s", async (script, words) => {
    bench.script("second", "ADD", script);
    const runtime = bench.runtime();
    const id = await runtime.createSandbox(sandboxOf("web"));
    await expect(runtime.start(id)).rejects.toThrow(words);
    expect(bench.steps()).toEqual(["ADD first", "ADD second", "DEL second", "DEL first"]);
    expect(stored()).toEqual([]);
    expect(await runtime.list()).toMatchObject([{ state: "created" }]);

    bench.script("second", "ADD", "");
    await runtime.start(id);
    expect(await runtime.list()).toMatchObject([{ state: "running" }]);
  });

  test("whose DEL fails too does not block a corrected configuration", async () => {
    for (const command of ["ADD", "DEL"] as const) bench.script("second", command, "exit 1");
    const runtime = bench.runtime();
    const id = await runtime.createSandbox(sandboxOf("web"));
    await expect(runtime.start(id)).rejects.toThrow("failed (ADD)");
    bench.chain([{ type: "first" }]);
    await runtime.start(id);
    expect((await runtime.inspect(id))?.ip).toBe("10.1.0.5");
  });

  test("is killed at its deadline, with its children", async () => {
    const pidFile = join(bench.dir, "child");
    bench.script("first", "ADD", `sleep 600 & echo $! >${pidFile}~; mv ${pidFile}~ ${pidFile}; wait`);
    const outcome = startSandbox(bench.runtime()).catch((error: Error) => error.message);
    const child = await eventually(() => Number(readFileSync(pidFile, "utf8")));
    await bench.clock.advance(PLUGIN_TIMEOUT_MS);
    expect(await outcome).toBe(`the CNI plugin "first" failed (ADD): it took longer than 60s and was killed`);
    await eventually(() => !existsSync(`/proc/${child}/cwd`));
    expect(stored()).toEqual([]);
  });

  test("does not begin on a process that is not the sandbox's", async () => {
    bench.visible = false;
    await expect(startSandbox(bench.runtime())).rejects.toThrow("cannot open the sandbox's network");
    expect(bench.steps()).toEqual([]);
    expect(openNamespace("ab".repeat(32), process.pid)).toBeUndefined();
  });
});

describe("after a crash", () => {
  test("before ADD, the sandbox shows as created until it is started again", async () => {
    const id = await bench.runtime().createSandbox(sandboxOf("web"));
    await bench.plainRuntime().start(id);
    const runtime = bench.runtime();
    expect(await runtime.inspect(id)).toMatchObject({ state: "created", ip: undefined });
    await runtime.start(id);
    expect(await runtime.inspect(id)).toMatchObject({ state: "running", ip: "10.1.0.5" });
  });

  test("during ADD, what it left is released first", async () => {
    const id = await startSandbox(bench.runtime());
    const files = new AttachmentFiles(bench.dir);
    const attachment = files.get(id.id);
    if (attachment) files.put({ ...attachment, added: undefined });
    await bench.runtime().start(id);
    expect(bench.steps().slice(2)).toEqual(["DEL second", "DEL first", "ADD first", "ADD second"]);
  });

  test("a vanished sandbox is released with no namespace, before another is added", async () => {
    const kept = await startSandbox(bench.runtime(), "kept");
    await bench.plainRuntime().remove(await startSandbox(bench.runtime(), "gone"));
    writeFileSync(join(bench.dir, "cni/cut-short.attachment"), "");
    const runtime = bench.runtime();
    await runtime.list();
    const next = await startSandbox(runtime, "next");
    expect(bench.calls().slice(4, 7)).toMatchObject([
      { step: "DEL second", netns: "" },
      { step: "DEL first", netns: "" },
      { step: "ADD first" },
    ]);
    expect(stored().sort()).toEqual([kept.id, next.id].sort());
  });

  test("an address is kept while a container still runs with it", async () => {
    const runtime = bench.runtime();
    const id = await startSandbox(runtime);
    bench.engine.images.add("app");
    const app = await bench.engine.createContainer(
      containerConfig(identityOf({ podName: "web" }), id, { image: "app" }),
    );
    await runtime.start(app);
    await bench.plainRuntime().remove(id);
    await runtime.list();
    const other = await startSandbox(runtime, "other");
    expect(stored()).toContain(id.id);
    await runtime.remove(other);
    await runtime.remove(app);
    await runtime.list("uid-web");
    await released();
  });
});

test("a failed DEL spares neither the other plugins nor the sandbox, and is tried again", async () => {
  bench.script("second", "DEL", `echo '{"msg":"daemon is away"}'; exit 1`);
  const runtime = bench.runtime();
  await runtime.remove(await startSandbox(runtime));
  expect(await runtime.list()).toEqual([]);
  expect(bench.steps().slice(2)).toEqual(["DEL second", "DEL first"]);
  expect(bench.warnings).toEqual([expect.stringMatching(/10\.1\.0\.5.*daemon is away/)]);
  bench.script("second", "DEL", "");
  await bench.clock.advance(MINUTE);
  await runtime.list();
  await released();
  expect(bench.steps()).toHaveLength(6);
});

describe("changing the network", () => {
  test("to plugins leaves the bridge's pods alone", async () => {
    const id = await startSandbox(bench.plainRuntime());
    const runtime = bench.runtime();
    expect(await runtime.inspect(id)).toEqual(await bench.engine.inspect(id));
    await runtime.remove(id);
    expect(bench.steps()).toEqual([]);
  });

  test("to the bridge keeps the plugins' pods, releases them at their end, and drops one that has no address", async () => {
    const id = await startSandbox(bench.runtime());
    const unstarted = await bench.runtime().createSandbox(sandboxOf("unstarted"));
    const runtime = bench.runtime({ confDir: undefined, binDirs: [] });
    await runtime.start(unstarted);
    expect(await runtime.inspect(unstarted)).toBeUndefined();
    expect((await runtime.inspect(await startSandbox(runtime, "new")))?.pluginNetwork).toBeUndefined();
    expect((await runtime.inspect(id))?.ip).toBe("10.1.0.5");
    await runtime.remove(id);
    expect(bench.steps()).toEqual(["ADD first", "ADD second", "DEL second", "DEL first"]);
  });

  test("is refused for an engine on another machine, and not remembered", async () => {
    const putSetting = () => expect.unreachable();
    const network = withNodeNetwork(bench.engine, {
      agentRunning: true,
      cni: { confDir: bench.confDir, binDirs: [bench.binDir] },
      store: { setting: () => undefined, putSetting },
      info: { local: false, endpoint: "tcp://far:2375" },
      stateDir: bench.dir,
      clock: bench.clock,
      logger: console,
      podCIDRs: () => [],
    });
    await expect(network).rejects.toThrow("cannot reach the pods of the engine at tcp://far:2375");
  });
});

test("the flags", () => {
  const options = (confDir: string | undefined, ...binDirs: string[]) =>
    cniOptions({ "cni-conf-dir": confDir, "cni-bin-dir": binDirs });
  expect(options(undefined)).toBeUndefined();
  expect(options("/net.d")?.binDirs).toContain("/usr/lib/cni");
  expect(options("net.d", "/a,/b", "/c")).toEqual({
    confDir: join(process.cwd(), "net.d"),
    binDirs: ["/a", "/b", "/c"],
  });
  expect(() => options(undefined, "/a")).toThrow("needs a --cni-conf-dir");
  expect(() => options("")).toThrow("takes a folder");
  expect(() => options("/net.d", "/a,")).toThrow("takes folders");
});
