import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { run } from "../../scripts/tool";
import { idle } from "../support/pods";
import { waitForPod } from "./installed";

export const SERVER = "127.0.0.1";
export const EXPORT = "/srv/share";
/** This export maps root to nobody, as most servers do. */
export const SQUASHED = "/srv/squashed";

/** The server does not start by itself, so it is away after the reboot. */
export async function installServer() {
  for (const folder of [EXPORT, SQUASHED, "/etc/nfs.conf.d"]) mkdirSync(folder, { recursive: true, mode: 0o755 });
  const options = "rw,no_subtree_check";
  writeFileSync("/etc/exports", `${EXPORT} ${SERVER}(${options},no_root_squash)\n${SQUASHED} ${SERVER}(${options})\n`);
  // After each start, the server makes clients wait for this many seconds.
  writeFileSync("/etc/nfs.conf.d/quick.conf", "[nfsd]\ngrace-time=10\nlease-time=10\n");
  // At a shutdown the server must outlast its clients, as one on another machine would.
  await Bun.write(
    "/etc/systemd/system/nfs-server.service.d/order.conf",
    "[Unit]\nBefore=docker.service containerd.service\n",
  );
  await run("systemctl", "disable", "nfs-server");
  await run("systemctl", "restart", "nfs-server");
}

/** With `-I`, the server's packets are dropped as if its cable were pulled. `-D` puts the cable back. */
export function firewall(change: "-I" | "-D") {
  return run("iptables", change, "INPUT", "-i", "lo", "-p", "tcp", "--dport", "2049", "-j", "DROP");
}

/** A pod's spec, with the volume at /data. */
export function using(source: object, mounts: object[] = [{ mountPath: "/data" }]) {
  return {
    containers: [{ ...idle(), volumeMounts: mounts.map((mount) => ({ name: "data", ...mount })) }],
    volumes: [{ name: "data", ...source }],
  };
}

export function inline(path = EXPORT, more: object = {}) {
  return { nfs: { server: SERVER, path, ...more } };
}

export function waitForMessage(name: string, text: RegExp) {
  return waitForPod(name, ({ status }) => text.test(status.containerStatuses?.[0]?.state?.waiting?.message ?? ""));
}

export function mountsOfPod(uid: string) {
  return readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .filter((line) => line.includes(`${uid}.shares`));
}
