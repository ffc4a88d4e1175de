import { afterEach, beforeEach, describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { VolumeMount } from "kubernetes-types/core/v1";
import { NOT_JOINED } from "../../../core/cluster/objects/dependencies";
import { mayMount } from "../../../core/host/engine-mounts";
import type { ObjectLookup } from "../../../core/model/manifest";
import type { PodSpec, Volume } from "../../../core/model/pod";
import type { PodSetup, RunningPodContext } from "../../../core/model/pod-setup";
import type { MountInUse } from "../../../core/model/runtime";
import { modeForGroup } from "../../../core/podspec/volumes";
import { createPodSetup } from "../../../core/volumes/pod-setup";
import { identityOf } from "../../support/runtime-configs";
import { appWith, contextOf, type Objects, podWith } from "../../support/setup-context";

const identity = identityOf({ podName: "web" });
const runtime = {
  inspect: async () => undefined,
  readFile: async () => undefined,
  mountsInUse: async () => running,
  emptyFolder: () => Promise.reject(new Error("not needed")),
};
let running: MountInUse[];
let dir: string;
let volume: string;
let setup: PodSetup;
let umask: number;

beforeEach(() => {
  dir = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "pw-setup-")));
  volume = join(dir, "state/pods/uid-web/volumes/v");
  setup = createPodSetup({ stateDir: join(dir, "state"), runtime });
  running = [];
  umask = process.umask(0o077);
});

afterEach(() => {
  process.umask(umask);
  fs.rmSync(dir, { recursive: true });
});

function mounting(
  source: Omit<Volume, "name">,
  objects?: Objects,
  mount: Partial<VolumeMount> = {},
  spec: Partial<PodSpec> = {},
) {
  const env = [{ name: "UP", value: ".." }];
  const containers = [appWith({ env, volumeMounts: [{ name: "v", mountPath: "/v", ...mount }] })];
  return contextOf(podWith({ volumes: [{ name: "v", ...source }], containers, ...spec }), objects);
}

const appOf = ({ pod }: RunningPodContext) => pod.spec.containers[0] ?? appWith();
const read = (...path: string[]) => fs.readFileSync(join(...path), "utf8");
const modeOf = (...path: string[]) => fs.statSync(join(...path)).mode & 0o7777;
const visible = () =>
  fs
    .readdirSync(volume)
    .filter((name) => !name.startsWith(".."))
    .sort();

/** The host path of each container path. */
async function create(context: RunningPodContext) {
  await setup.refresh(context);
  const { mounts } = await setup.containerConfig(context, appOf(context), identity, {
    id: "i",
    user: "",
    fromRegistry: false,
  });
  return (path: string) => mounts.find(({ containerPath }) => containerPath === path)?.hostPath ?? "unmounted";
}

describe("from a cluster", () => {
  const joined = (context: RunningPodContext, more: Partial<ObjectLookup>) => ({
    ...context,
    objects: { ...context.objects, ...more },
  });
  const token = { projected: { sources: [{ serviceAccountToken: { path: "token" } }] } };
  const claim = { persistentVolumeClaim: { claimName: "data" } };
  const [uid, gid] = [process.getuid?.(), process.getgid?.()];

  test.each([
    [{}, 0o644],
    [{ runAsUser: uid }, 0o600],
    [{ fsGroup: gid }, 0o640],
  ])("a token under %j has the kubelet's mode", async (securityContext, mode) => {
    await setup.refresh(joined(mounting(token, {}, {}, { securityContext }), { token: () => "t1" }));
    expect([read(volume, "token"), modeOf(volume, "token")]).toEqual(["t1", mode]);
  });

  test.each([token, { secret: { secretName: "s", optional: true } }])(
    "an agent with no cluster leaves %j as it is",
    async (source) => {
      const context = mounting(source, { secrets: { s: { token: "t1" } } });
      await setup.refresh(joined(context, { token: () => "t1" }));
      await setup.refresh({ ...context, objects: NOT_JOINED });
      expect(read(volume, "token")).toBe("t1");
    },
  );

  test("a claim is its volume's path, which must exist and outlives the pod", async () => {
    const path = join(dir, "disk");
    const context = joined(mounting(claim), { claimedVolume: () => ({ source: "local", path, type: "Directory" }) });
    expect((await setup.preflight(context))?.message).toContain(`${path} is not a directory`);
    fs.mkdirSync(path);
    fs.writeFileSync(join(path, "kept"), "data");
    expect((await create(context))("/v")).toBe(path);
    await setup.remove("uid-web");
    expect(await setup.claims.remove({ namespace: "default", name: "data" })).toBe(false);
    expect(read(path, "kept")).toBe("data");
  });

  test("a claim that cannot be had never becomes a local one", async () => {
    await expect(create({ ...mounting(claim), objects: NOT_JOINED })).rejects.toThrow("--kubeconfig");
    expect(fs.existsSync(join(dir, "state/claims"))).toBe(false);
  });
});

describe("files from objects", () => {
  const settings = (c?: Record<string, string>, optional = false) =>
    mounting({ configMap: { name: "c", optional } }, { configMaps: c && { c } });

  test("an edit swaps one link, and leaves no old version", async () => {
    await setup.refresh(settings({ a: "1", b: "1" }));
    const first = fs.readlinkSync(join(volume, "..data"));
    await setup.refresh(settings({ a: "1", b: "1" }));
    expect(fs.readlinkSync(join(volume, "..data"))).toBe(first);
    await setup.refresh(settings({ a: "2", c: "2" }));
    expect([visible(), read(volume, "a"), fs.readlinkSync(join(volume, "c"))]).toEqual([["a", "c"], "2", "..data/c"]);
    expect(fs.readdirSync(volume)).toHaveLength(4);
    expect([modeOf(volume), modeOf(volume, "..data"), modeOf(volume, "a")]).toEqual([0o777, 0o755, 0o644]);
  });

  test("a write that was cut short is finished", async () => {
    await setup.refresh(settings({ a: "1" }));
    fs.unlinkSync(join(volume, "a"));
    fs.mkdirSync(join(volume, "..half"));
    fs.symlinkSync("..half", join(volume, "..data_tmp"));
    await setup.refresh(settings({ a: "1" }));
    expect([read(volume, "a"), fs.readdirSync(volume).length]).toEqual(["1", 3]);
  });

  test("a required object is needed once; an optional one takes its files along", async () => {
    await expect(setup.refresh(settings())).rejects.toThrow('configmap "c" not found');
    await setup.refresh(settings({ a: "1" }));
    await setup.refresh(settings());
    expect(visible()).toEqual(["a"]);
    await setup.refresh(settings(undefined, true));
    expect(visible()).toEqual([]);
  });

  test.each(["../out", "/out", "a/../../out", "..data", "./..data/x", "."])("the key %j is refused", async (key) => {
    await expect(setup.refresh(settings({ [key]: "x" }))).rejects.toThrow("invalid path");
    expect(fs.readdirSync(volume)).toEqual([]);
  });

  test("a file nested in a read-only volume gets a mount point that outlasts edits", async () => {
    const nested = (a: string) => {
      const context = settings({ a });
      appOf(context).volumeMounts?.push({ name: "v", mountPath: "/v/in/copy", subPath: "a" });
      return context;
    };
    await create(nested("1"));
    await setup.refresh(nested("2"));
    expect(fs.statSync(join(volume, "in/copy")).isFile()).toBe(true);
  });

  test("what cannot be given to the fsGroup is opened to all", () => {
    const modes = [true, false].map((owned) =>
      modeForGroup(0o400, { gid: 5, readOnly: true }, { folder: false, owned }),
    );
    expect(modes).toEqual([0o440, 0o444]);
  });
});

describe("subPath", () => {
  const part = (mount: Partial<VolumeMount>) => mounting({ emptyDir: {} }, {}, mount);

  test("missing folders get the volume's mode, and links inside are followed", async () => {
    await setup.refresh(part({}));
    fs.mkdirSync(join(volume, "a"));
    fs.symlinkSync("../b", join(volume, "a/link"));
    const hostPath = await create(part({ subPath: "a/link/c" }));
    expect([fs.realpathSync(hostPath("/v")), modeOf(volume, "b"), modeOf(volume, "b/c")]).toEqual([
      join(volume, "b/c"),
      0o777,
      0o777,
    ]);
  });

  test.each([
    ["an absolute link", () => dir, "outside the volume"],
    ["a relative link", () => "../../../../..", "outside the volume"],
    ["a loop", () => "link", "too many symbolic links"],
  ])("%s is refused, and nothing is made through it", async (_, target, message) => {
    await setup.refresh(part({}));
    fs.symlinkSync(target(), join(volume, "link"));
    await expect(create(part({ subPath: "link/made" }))).rejects.toThrow(message);
    expect(fs.readdirSync(dir)).toEqual(["state"]);
  });

  test("a link swapped in after the container was created stops its start", async () => {
    const context = part({ subPath: "a" });
    await create(context);
    fs.rmdirSync(join(volume, "a"));
    fs.symlinkSync(dir, join(volume, "a"));
    await expect(setup.beforeStart(context, appOf(context), identity)).rejects.toThrow("outside the volume");
  });

  const other = (mount: Partial<VolumeMount>, more = {}) => ({
    ...appWith({ volumeMounts: [{ name: "v", mountPath: "/w", ...mount }] }),
    name: "other",
    ...more,
  });
  const beside = (containers: object[], initContainers: object[] = []) => {
    const context = part({ subPath: "a/b" });
    context.pod.spec.containers.push(...containers);
    context.pod.spec.initContainers = initContainers;
    return context;
  };

  test.each([
    ["writes to the whole volume", () => beside([other({})])],
    ["writes to a folder above", () => beside([other({ subPath: "a" })])],
    ["is such a sidecar", () => beside([], [other({}, { restartPolicy: "Always" })])],
  ])("with no right to mount, it is refused if another container %s", (_, context) =>
    expect(create(context())).rejects.toThrow("container other can write to a folder above it"),
  );

  test.each([
    ["only reads", () => beside([other({ readOnly: true })])],
    ["has the same subPath, or another", () => beside([other({ subPath: "a/b" }), other({ subPath: "c" })])],
    ["is an init container", () => beside([], [other({})])],
  ])("it is mounted if another container %s", async (_, context) =>
    expect(fs.realpathSync((await create(context()))("/v"))).toBe(join(volume, "a/b")),
  );

  test("its start is refused while another pod writes above it", async () => {
    const context = beside([]);
    await create(context);
    running = [{ hostPath: volume, readOnly: false, container: "c", identity: identityOf({ podName: "rival" }) }];
    await expect(setup.beforeStart(context, appOf(context), identity)).rejects.toThrow("pod rival can write");
  });

  test.each([
    ["$(UP)/x", 'the subPath "$(UP)/x" must be a relative path'],
    ["$(B)/$(A)", "missing value for A, B"],
  ])("the expression %s is refused", async (subPathExpr, message) => {
    await expect(create(part({ subPathExpr }))).rejects.toThrow(message);
  });
});

describe("host paths", () => {
  const host = (path: string, type: string) => mounting({ hostPath: { path: join(dir, path), type } });

  test("on another machine, one that an image's VOLUME would hide is refused", async () => {
    const local = host(".", "");
    const context = { ...local, node: { ...local.node, sharesFiles: false } };
    const image = { id: "sha256:db", user: "", fromRegistry: false, volumes: ["/v/data"] };
    await expect(setup.containerConfig(context, appOf(context), identity, image)).rejects.toThrow("at /v/data too");
  });

  test.each([
    ["none", "Directory", "is not a directory"],
    [".", "FileOrCreate", "is not a file"],
    [".", "Socket", "is not a socket file"],
    ["none/file", "FileOrCreate", "its folder does not exist"],
  ])("%s as a %s fails the preflight", async (path, type, message) => {
    expect((await setup.preflight(host(path, type)))?.message).toContain(message);
  });

  test.each([
    ["new/folder", "DirectoryOrCreate", 0o755],
    ["file", "FileOrCreate", 0o644],
    ["untyped", "", 0o755],
  ])("%s is made only when the pod runs, and outlives it", async (path, type, mode) => {
    expect(await setup.preflight(host(path, type))).toBeUndefined();
    expect(fs.readdirSync(dir)).toEqual([]);
    await create(host(path, type));
    await setup.remove("uid-web");
    expect(modeOf(dir, path)).toBe(mode);
  });
});

describe("a pod's own files", () => {
  test("the termination message is the file's end, and never comes through a link", async () => {
    const file = (await create(contextOf(podWith())))("/dev/termination-log");
    expect([modeOf(file), await setup.terminationMessage(identity)]).toEqual([0o666, undefined]);
    fs.writeFileSync(file, `lost${"x".repeat(4093)}end`);
    expect(await setup.terminationMessage(identity)).toBe(`${"x".repeat(4093)}end`);
    fs.renameSync(file, join(dir, "elsewhere"));
    fs.symlinkSync(join(dir, "elsewhere"), file);
    expect(await setup.terminationMessage(identity)).toBeUndefined();
    await setup.forget(identity);
    expect(fs.readdirSync(join(dir, "state/pods/uid-web/containers"))).toEqual([]);
  });

  test("the hosts file changes in place and keeps a container's own lines", async () => {
    const context = contextOf(podWith());
    const resolving = (ip: string) => ({ ...context, serviceHosts: [{ ip, names: ["db"] }] });
    const file = (await create(resolving("10.0.0.7")))("/etc/hosts");
    const { ino } = fs.statSync(file);
    fs.appendFileSync(file, "10.5.5.5 café\n");
    await setup.refresh(resolving("10.0.0.8"));
    expect(read(file).match(/^.*(db|café)/gm)).toEqual(["10.5.5.5 café", "10.0.0.8\tdb"]);
    expect([fs.statSync(file).ino, modeOf(file)]).toEqual([ino, 0o644]);
  });

  test("an engine on another machine gets none", async () => {
    const context = contextOf(podWith());
    const hostPath = await create({ ...context, node: { ...context.node, sharesFiles: false } });
    expect([hostPath("/etc/hosts"), fs.readdirSync(dir)]).toEqual(["unmounted", []]);
  });

  test("a seccomp profile that is not there fails the preflight", async () => {
    const securityContext = { seccompProfile: { type: "Localhost", localhostProfile: "p.json" } };
    expect((await setup.preflight(contextOf(podWith({ securityContext }))))?.message).toEndWith(
      'state/seccomp/p.json": no such file',
    );
  });

  test("no Secret is written for a sandbox that has just ended, by an agent that may mount", async () => {
    const context = mounting({ secret: { secretName: "s" } }, { secrets: { s: { key: "x" } } });
    const outcome = await setup
      .refresh({ ...context, sandbox: { ...context.sandbox, pid: process.pid } })
      .catch(String);
    expect([outcome, visible()]).toEqual(
      mayMount() ? ["Error: the pod's sandbox has stopped", []] : [undefined, ["key"]],
    );
  });
});

describe("claims", () => {
  const claim = { namespace: "default", name: "data" };
  const using = (spec?: Partial<PodSpec>) =>
    mounting({ persistentVolumeClaim: { claimName: "data" } }, {}, { subPath: "db" }, spec);

  test("data outlives the pod until the claim is removed", async () => {
    fs.writeFileSync(join((await create(using()))("/v"), "rows"), "kept");
    expect(await setup.list()).toEqual(["uid-web"]);
    await setup.remove("uid-web");
    expect([await setup.list(), read(dir, "state/claims/default/data/db/rows")]).toEqual([[], "kept"]);
    expect([await setup.claims.remove(claim), await setup.claims.remove(claim)]).toEqual([true, false]);
  });

  test("a removal takes the whole claim away before it returns", async () => {
    fs.writeFileSync(join((await create(using()))("/v"), "rows"), "old");
    const removal = setup.claims.remove(claim);
    expect(fs.existsSync(join(dir, "state/claims/default/data"))).toBe(false);
    await removal;
    expect(fs.readdirSync(join(dir, "state/claims/default"))).toEqual([]);
  });

  test.each([
    ["Always", 0o660],
    ["OnRootMismatch", 0o600],
  ])("fsGroup with the policy %s, never through a link", async (fsGroupChangePolicy, mode) => {
    const context = using({ securityContext: { fsGroup: process.getgid?.(), fsGroupChangePolicy } });
    const data = fs.realpathSync((await create(context))("/v"));
    const oddName = Buffer.concat([Buffer.from(`${data}/`), Buffer.of(0xff)]);
    for (const file of [oddName, join(dir, "outside")]) fs.writeFileSync(file, "");
    fs.symlinkSync(join(dir, "outside"), join(data, "link"));
    await setup.remove("uid-web");
    await setup.refresh(context);
    expect([fs.statSync(oddName).mode & 0o777, modeOf(dir, "outside")]).toEqual([mode, 0o600]);
    await setup.claims.remove(claim);
    expect(fs.readdirSync(dir).sort()).toEqual(["outside", "state"]);
  });

  test.each(["..", "a/b", ""])("the name %j removes nothing", async (name) => {
    await expect(setup.claims.remove({ namespace: "default", name })).rejects.toThrow("not a valid name");
    await expect(setup.remove(name)).rejects.toThrow("not a valid name");
  });
});

describe("what a container does to its files", () => {
  test("a folder 3,000 deep is removed without the engine", async () => {
    let folder = fs.openSync((await create(mounting({ emptyDir: {} })))("/v"), "r");
    for (let depth = 0; depth < 3000; depth++) {
      const inner = `/proc/self/fd/${folder}/dd`;
      fs.mkdirSync(inner);
      const outer = folder;
      folder = fs.openSync(inner, "r");
      fs.closeSync(outer);
    }
    fs.closeSync(folder);
    await setup.remove("uid-web");
    expect(await setup.list()).toEqual([]);
  });

  test("a hosts file keeps a few added lines, and is begun afresh after a flood", async () => {
    const context = mounting({ emptyDir: {} });
    const hosts = (await create(context))("/etc/hosts");
    const refresh = (ip) => setup.refresh({ ...context, serviceHosts: [{ ip, names: ["db"] }] });
    fs.appendFileSync(hosts, "10.9.9.9 mine\n");
    await refresh("10.0.0.8");
    expect(read(hosts)).toContain("10.9.9.9 mine");
    fs.appendFileSync(hosts, "\n".repeat(100_000));
    await refresh("10.0.0.9");
    expect(fs.statSync(hosts).size).toBeLessThan(1000);
    expect(read(hosts)).toMatch(/127.0.0.1\tlocalhost\n.*10.0.0.9\tdb\n$/s);
  });

  test("a resolv.conf of 16 GiB is replaced unread", async () => {
    const context = mounting(
      { emptyDir: {} },
      {},
      {},
      { dnsPolicy: "None", dnsConfig: { nameservers: ["10.0.0.53"] } },
    );
    const resolver = (await create(context))("/etc/resolv.conf");
    fs.truncateSync(resolver, 2 ** 34);
    await setup.refresh(context);
    expect(read(resolver)).toBe("nameserver 10.0.0.53\n");
  });
});
