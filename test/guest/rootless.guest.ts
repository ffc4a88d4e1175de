import { beforeAll, expect, test } from "bun:test";
import { readdirSync, writeFileSync } from "node:fs";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { run } from "../../scripts/tool";
import { manifestText, pod, secret, webServer } from "../support/pods";
import { service } from "../support/services";
import { patiently } from "./installed";

const HOME = "/home/user";
const SESSION = [
  "env",
  "-i",
  `--chdir=${HOME}`,
  `HOME=${HOME}`,
  "XDG_RUNTIME_DIR=/run/user/1000",
  `PATH=${process.env.PATH}`,
];
const asUser = (...command: string[]) =>
  run(...SESSION, "setpriv", "--reuid=1000", "--regid=1000", "--init-groups", ...command);
const sync = (...args: string[]) => asUser("podwright", "sync", "--timeout=10m", ...args);

// The system's engine runs too, so only the context leads to the user's.
beforeAll(async () => {
  await run("useradd", "--create-home", "--uid=1000", "user");
  await run("loginctl", "enable-linger", "user");
  await run("modprobe", "tun");
  // The guest has no udev, which would do this.
  await run("chmod", "666", "/dev/net/tun");
  const dockerd = "/usr/share/docker.io/contrib/dockerd-rootless.sh";
  await patiently(
    () => asUser("systemd-run", "--user", "--property=Delegate=yes", "sh", "-c", `PATH=${process.env.PATH} ${dockerd}`),
    "a session",
  );
  await asUser("docker", "context", "create", "rootless", "--docker", "host=unix:///run/user/1000/docker.sock");
  await asUser("docker", "context", "use", "rootless");
  await run("docker", "save", "--output", `${HOME}/image.tar`, TEST_IMAGE);
  await run("chown", "user", `${HOME}/image.tar`);
  await patiently(() => asUser("docker", "load", "--input", "image.tar"), "the rootless engine");
});

test("a rootless engine runs pods with probes, limits, volumes, host ports and Services' names", async () => {
  const server = webServer("main", 8080, {
    ports: [{ containerPort: 8080, hostPort: 8081 }],
    readinessProbe: { httpGet: { port: 8080 }, timeoutSeconds: 30 },
    resources: { limits: { cpu: "500m", memory: "64Mi" } },
    securityContext: { runAsUser: 2000 },
    volumeMounts: ["key", "scratch"].map((name) => ({ name, mountPath: `/${name}` })),
  });
  const volumes = [
    { name: "key", secret: { secretName: "key" } },
    { name: "scratch", emptyDir: {} },
  ];
  const web = pod("web", { containers: [server], volumes }, { labels: { app: "web" } });
  writeFileSync(
    `${HOME}/web.yaml`,
    manifestText([secret("key", { value: "hidden" }), web, service("web", { ports: [{ port: 8080 }] })]),
    { mode: 0o644 },
  );
  await sync("web.yaml");
  const script = `mkdir -m 700 /scratch/own && touch /scratch/own/file; cd /sys/fs/cgroup; cat memory.max cpu.max; wget -qO- web:8080; cat /key/value`;
  expect(await asUser("podwright", "exec", "web", "--", "sh", "-c", script)).toBe(
    "67108864\n50000 100000\nhello\nhidden",
  );
  expect(await (await fetch("http://127.0.0.1:8081/")).text()).toBe("hello\n");
  const [top] = JSON.parse(await asUser("podwright", "top", "-o", "json")).items;
  expect(top.memoryBytes.used).toBeGreaterThan(0);
  expect(await asUser("podwright", "status", "--node")).toMatch(/User namespace +warning +the engine is rootless/);
});

test("deleting a pod removes the files that its remapped user made", async () => {
  await sync("--delete", "web.yaml");
  expect(readdirSync(`${HOME}/.local/state/podwright/pods`)).toEqual([]);
});
