import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isReady } from "../../core/model/pod";
import { eventually, eventuallyPasses } from "../support/eventually";
import { containerWithId, engineContainer, inside, readyPod } from "../support/inside";
import { rootTest } from "../support/needs";
import { type ShownPod, testNode } from "../support/node";
import { configMap, IDLE, idle, pod, secret, shell } from "../support/pods";
import type { TestProcess } from "../support/process";

setDefaultTimeout(60_000);

const node = testNode();
const shared = join(node.dir, "shared");
const FLAGS = ["--host-ipc-sources", "file"];
const hostPort = freePort();
let agent: TestProcess;

const settings = (value: string) => [configMap("live", { value }), secret("live", { value: `secret ${value}` })];
const mount = (name: string, more = {}) => ({ name, mountPath: `/${name}`, ...more });
const waitingOf = ({ status }: ShownPod) => status.containerStatuses?.[0]?.state?.waiting;

function freePort() {
  const listener = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const { port } = listener;
  listener.stop();
  return port;
}

/** The container's parent, which is in the mount namespace that the engine mounts from. */
async function engineProcess(running: ShownPod) {
  const { State } = await engineContainer(running).inspect();
  return Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${State.Pid}/status`, "utf8"))?.[1]);
}

function mountsBelow(pid: number, ...folder: string[]) {
  const points = readFileSync(`/proc/${pid}/mountinfo`, "utf8")
    .split("\n")
    .flatMap((line) => line.split(" ")[4] ?? []);
  return points.filter((point) => point.startsWith(join(node.stateDir, ...folder)));
}

const live = pod("live", {
  volumes: [
    { name: "conf", configMap: { name: "live" } },
    { name: "keys", secret: { secretName: "live" } },
    { name: "memory", emptyDir: { medium: "Memory", sizeLimit: "1Mi" } },
  ],
  containers: [
    idle("main", {
      volumeMounts: [
        mount("conf"),
        mount("keys"),
        mount("memory", { mountPath: "/conf/memory" }),
        mount("keys", { mountPath: "/first", subPath: "value" }),
      ],
    }),
  ],
});

const confined = pod("confined", {
  dnsConfig: { searches: ["added.test"] },
  securityContext: { runAsGroup: 3000, seccompProfile: { type: "Localhost", localhostProfile: "no-mkdir.json" } },
  volumes: [{ name: "shared", hostPath: { path: shared, type: "DirectoryOrCreate" } }],
  containers: [
    shell("main", `httpd -p 8080 -h /www; ${IDLE}`, {
      ports: [{ containerPort: 8080, hostPort, hostIP: "127.0.0.1" }],
      resources: { requests: { cpu: "100m" }, limits: { cpu: "500m", memory: "64Mi" } },
      volumeMounts: [mount("shared", { readOnly: true })],
    }),
  ],
});

beforeAll(async () => {
  mkdirSync(join(node.stateDir, "seccomp"), { recursive: true, mode: 0o700 });
  const profile = {
    defaultAction: "SCMP_ACT_ALLOW",
    syscalls: [{ names: ["mkdir", "mkdirat"], action: "SCMP_ACT_ERRNO" }],
  };
  writeFileSync(join(node.stateDir, "seccomp/no-mkdir.json"), JSON.stringify(profile));
  node.write("settings.yaml", settings("one"));
  node.write("pods.yaml", [
    live,
    confined,
    pod("waits", {
      volumes: [{ name: "late", secret: { secretName: "late" } }],
      containers: [idle("main", { volumeMounts: [mount("late")] })],
    }),
    pod("as-root", { securityContext: { runAsNonRoot: true } }),
    pod("from-file", {
      restartPolicy: "Never",
      hostnameOverride: "mail.example.test",
      subdomain: "unused",
      volumes: [{ name: "work", emptyDir: { medium: "Memory" } }],
      initContainers: [
        shell(
          "write",
          `[ -d /work/blue ] || { mkdir /work/blue; exit 42; }; echo "COLOR='blue'" | tee /work/env > /work/blue/copy`,
          {
            restartPolicy: "Never",
            restartPolicyRules: [{ action: "Restart", exitCodes: { operator: "In", values: [42] } }],
            volumeMounts: [mount("work")],
          },
        ),
      ],
      containers: [
        idle("main", {
          env: [{ name: "TINT", valueFrom: { fileKeyRef: { volumeName: "work", path: "env", key: "COLOR" } } }],
          volumeMounts: [mount("work", { subPathExpr: "$(TINT)" })],
        }),
      ],
    }),
    pod("escapes", {
      volumes: [{ name: "work", emptyDir: {} }],
      initContainers: [shell("link", `ln -s ${node.dir} /work/link`, { volumeMounts: [mount("work")] })],
      containers: [idle("main", { volumeMounts: [mount("work", { subPath: "link/made" })] })],
    }),
  ]);
  node.write(
    "on-host.yaml",
    pod("on-host", {
      hostNetwork: true,
      hostPID: true,
      hostIPC: true,
      hostAliases: [{ ip: "127.0.0.9", hostnames: ["alias.test"] }],
    }),
  );
  agent = await node.startAgent(FLAGS);
});

afterAll(() => node.dispose());

test("an edited ConfigMap or Secret reaches a running pod, except through a subPath", async () => {
  const running = await readyPod(node, "live");
  const values = () => inside(running, 'echo "$(cat /conf/value), $(cat /keys/value), $(cat /first)"');
  expect(await values()).toBe("one, secret one, secret one");
  node.write("settings.yaml", settings("two"));
  await eventuallyPasses(async () => expect(await values()).toBe("two, secret two, secret one"));
});

test("a pod waits for a missing Secret, and starts when it appears", async () => {
  await node.waitForPod("waits", (shown) => waitingOf(shown)?.message?.includes('secret "late" not found'));
  node.write("late.yaml", secret("late", { key: "here" }));
  expect(await inside(await readyPod(node, "waits"), "cat /late/key")).toBe("here");
});

test("a subPath does not follow a link out of its volume", async () => {
  const refused = await node.waitForPod(
    "escapes",
    (shown) => waitingOf(shown)?.reason === "CreateContainerConfigError",
  );
  expect(waitingOf(refused)?.message).toContain("leads outside the volume");
  expect(existsSync(join(node.dir, "made"))).toBe(false);
});

test("an init container is restarted by its rule, and writes a variable into a memory volume", async () => {
  const running = await readyPod(node, "from-file");
  expect(running.status.initContainerStatuses?.[0]?.restartCount).toBe(1);
  expect(await inside(running, "echo $TINT $(ls /work)")).toBe("blue copy");
});

test("hostnameOverride is the pod's only name", async () => {
  const running = await readyPod(node, "from-file");
  expect(await inside(running, "hostname; tail -n 1 /etc/hosts")).toBe(
    `mail.example.test\n${running.status.podIP}\tmail.example.test`,
  );
});

test("runAsNonRoot stops an image that runs as root", async () => {
  const refused = await node.waitForPod(
    "as-root",
    (shown) => waitingOf(shown)?.reason === "CreateContainerConfigError",
  );
  expect(waitingOf(refused)?.message).toContain("image will run as root");
});

test("limits, a group, a seccomp profile, a host path, a host port and dnsConfig take effect", async () => {
  const running = await readyPod(node, "confined");
  writeFileSync(join(shared, "note"), "from the host\n");
  const script = `
    cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes 2>/dev/null
    cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1
    echo $(id -u):$(id -g); mkdir /tmp/new 2>/dev/null || echo filtered
    cat /shared/note; touch /shared/new 2>/dev/null || echo read-only; grep -o added.test /etc/resolv.conf`;
  expect((await inside(running, script)).split("\n")).toEqual([
    "67108864",
    "50000",
    "0:3000",
    "filtered",
    "from the host",
    "read-only",
    "added.test",
  ]);
  await eventuallyPasses(async () =>
    expect(await (await fetch(`http://127.0.0.1:${hostPort}/`)).text()).toBe("hello\n"),
  );
});

test("a pod can share the host's namespaces", async () => {
  const script = "for kind in net pid ipc; do readlink /proc/self/ns/$kind; done; grep -c alias.test /etc/hosts";
  const ours = ["net", "pid", "ipc"].map((kind) => readlinkSync(`/proc/self/ns/${kind}`));
  expect((await inside(await readyPod(node, "on-host"), script)).split("\n")).toEqual([...ours, "1"]);
});

rootTest("a Secret is in memory, and a memory volume has its size", async () => {
  const running = await readyPod(node, "live");
  const script =
    "stat -f -c %T /keys; dd if=/dev/zero of=/conf/memory/big bs=1M count=2 2>&1 | grep -o 'No space'; rm /conf/memory/big";
  expect(await inside(running, script)).toBe("tmpfs\nNo space");
});

test("a restart of the agent leaves volumes untouched, and edits still arrive", async () => {
  const running = await readyPod(node, "live");
  const look = () => inside(running, "readlink /conf/..data; cat /conf/memory/note /etc/hosts");
  await inside(running, "echo kept >/conf/memory/note");
  const before = await look();
  await agent.stop("SIGKILL");
  node.write("settings.yaml", [configMap("live", { value: "two" }), secret("live", { value: "three" })]);
  agent = await node.startAgent(FLAGS);
  await eventuallyPasses(async () => expect(await inside(running, "cat /keys/value")).toBe("three"));
  expect(await look()).toBe(before);
});

rootTest("volumes come back after a reboot", async () => {
  const { uid } = (await readyPod(node, "live")).metadata;
  await agent.stop("SIGKILL");
  const engine = await engineProcess(await readyPod(node, "on-host"));
  const own = (await node.containers()).filter(
    ({ Labels, State }) => State === "running" && Object.values(Labels).includes(uid),
  );
  for (const { Id } of own) await containerWithId(Id).kill();
  await Bun.$`nsenter -t ${engine} -m umount ${mountsBelow(engine, "pods", uid)}`;

  agent = await node.startAgent(FLAGS);
  const after = await node.waitForPod(
    "live",
    ({ status }) => isReady(status) && status.containerStatuses?.[0]?.restartCount,
  );
  expect(await inside(after, "cat /keys/value /first; stat -f -c ' %T' /keys; ls /conf/memory")).toBe(
    "threethree tmpfs",
  );
});

test("a claim's data outlives an edit and a deletion, until --volumes", async () => {
  const file = join(node.dir, "claim.yaml");
  const claim = {
    apiVersion: "v1",
    kind: "PersistentVolumeClaim",
    metadata: { name: "data" },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } },
  };
  const sync = async (...flags: string[]) =>
    expect(await node.cli(["sync", file, ...flags])).toMatchObject({ code: 0 });
  const append = async (word: string) => {
    const main = shell("main", `umask 077; mkdir -p /data/own; echo ${word} >>/data/own/log; cat /data/own/log`, {
      volumeMounts: [mount("data", { subPath: "db" })],
    });
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
    node.write(file, [
      claim,
      pod("writer", { restartPolicy: "Never", securityContext: { runAsUser: 1234 }, volumes, containers: [main] }),
    ]);
    await sync("--wait", "completed");
    return (await node.cli(["logs", "writer"])).stdout;
  };
  await append("one");
  await append("two");
  await sync("--delete");
  expect(await append("three")).toBe("one\ntwo\nthree\n");
  await sync("--delete", "--volumes");
  await eventually(() => !existsSync(join(node.stateDir, "claims/default/data")));
});

rootTest("deleted pods leave no mount", async () => {
  const engine = await engineProcess(await readyPod(node, "on-host"));
  expect(mountsBelow(engine)).not.toEqual([]);
  node.write("pods.yaml", confined);
  await eventuallyPasses(() => expect([...mountsBelow(engine), ...mountsBelow(process.pid)]).toEqual([]));
});

test("deleted pods leave no file, and a host path keeps its own", async () => {
  node.remove("pods.yaml");
  node.remove("on-host.yaml");
  await eventuallyPasses(() => expect(readdirSync(join(node.stateDir, "pods"))).toEqual([]), {
    context: () => agent.log(),
  });
  expect(readdirSync(shared)).toEqual(["note"]);
});
