import { chmodSync, copyFileSync, cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellWord } from "../../core/lib/text";
import { SSH_PROGRAMS, unpackPackages } from "../../scripts/lab/debian-image";
import { makeScratchFolder, removeFolder } from "../../scripts/lab/folders";
import { run, SYSTEM_PATH } from "../../scripts/tool";
import { podwright, type TestNode } from "./node";
import { otherHost } from "./other-host";
import { type ProcessOptions, TestProcess } from "./process";

const PORT = 2222;
/** `deploy` may use sudo, and `guest` may not. */
const ACCOUNTS = { root: 0, deploy: 4001, guest: 4002, sshd: 4003 };

export async function unpackSshPrograms() {
  const root = makeScratchFolder();
  chmodSync(root, 0o755);
  await unpackPackages(SSH_PROGRAMS, root);
  return { root, [Symbol.dispose]: () => removeFolder(root) };
}

/**
 * Debian's sshd for a node, and a laptop on a second host that logs in to it as `ssh://server`. The server has an /etc,
 * a /run and a /usr/local/bin of its own, set up as docs/install.md says, and it cannot see the laptop's folder.
 */
export async function sshServer(node: TestNode, programs: string) {
  await using cleanUp = new AsyncDisposableStack();
  const host = cleanUp.use(await otherHost());
  const folder = makeScratchFolder();
  cleanUp.defer(() => removeFolder(folder));
  chmodSync(folder, 0o755);
  const [etc, bin, laptop] = ["etc", "bin", "laptop"].map((name) => join(folder, name)) as [string, string, string];
  const write = (path: string, lines: string[], mode = 0o644) => {
    mkdirSync(join(path, ".."), { recursive: true });
    rmSync(path, { force: true });
    writeFileSync(path, `${lines.join("\n")}\n`, { mode });
  };
  const install = (name: string, script: string) => write(join(bin, name), ["#!/bin/sh", script], 0o755);
  const libraries = `LD_LIBRARY_PATH=${programs}/usr/lib/${process.arch === "x64" ? "x86_64" : "aarch64"}-linux-gnu`;

  const accounts = Object.entries(ACCOUNTS);
  write(
    `${etc}/passwd`,
    accounts.map(([name, id]) => `${name}:*:${id}:${id}::/etc/home:/bin/bash`),
  );
  write(
    `${etc}/group`,
    accounts.map(([name, id]) => `${name}:x:${id}:`),
  );
  write(`${etc}/hosts`, [`127.0.0.1 localhost ${(await run("uname", "-n")).trim()}`]);
  write(`${etc}/home/.bashrc`, []);
  write(`${etc}/sudoers`, ["deploy ALL=(root) NOPASSWD: /usr/local/bin/podwright"], 0o440);
  write(`${etc}/pam.d/sudo`, [
    "auth required pam_deny.so",
    "account required pam_permit.so",
    "session required pam_permit.so",
  ]);
  write(`${etc}/sudo.conf`, [`Path plugin_dir ${programs}/usr/libexec/sudo/`]);
  write(`${etc}/podwright/config.yaml`, [
    `state-dir: ${node.stateDir}`,
    `node-name: ${node.name}`,
    `docker-host: ${process.env.DOCKER_HOST}`,
  ]);
  cpSync("/etc/alternatives", `${etc}/alternatives`, { recursive: true, verbatimSymlinks: true });
  // sudo is setuid, so it finds its library only through the loader's cache.
  await run("ldconfig", "-X", "-C", `${etc}/ld.so.cache`, `${programs}/usr/libexec/sudo`);
  // The executable is mounted where every user can reach it.
  install("podwright", `exec /run/podwright ${podwright.slice(1).map(shellWord).join(" ")} "$@"`);
  install("sudo", `exec ${programs}/usr/bin/sudo "$@"`);

  mkdirSync(laptop);
  for (const key of [`${etc}/host-key`, `${laptop}/key`])
    await run(`${programs}/usr/bin/ssh-keygen`, "-q", "-t", "ed25519", "-N", "", "-f", key);
  copyFileSync(`${laptop}/key.pub`, `${etc}/authorized-keys`);
  write(`${etc}/sshd_config`, [
    `ListenAddress ${host.nodeAddress}:${PORT}`,
    "HostKey /etc/host-key",
    "AuthorizedKeysFile /etc/authorized-keys",
    "AuthenticationMethods publickey",
    "KexAlgorithms curve25519-sha256",
    "AllowTcpForwarding no",
    "AllowStreamLocalForwarding no",
    "PidFile none",
  ]);
  write(`${laptop}/known_hosts`, [`[${host.nodeAddress}]:${PORT} ${readFileSync(`${etc}/host-key.pub`, "utf8")}`]);
  write(`${laptop}/ssh_config`, [
    "Host server shared",
    `HostName ${host.nodeAddress}`,
    `Port ${PORT}`,
    "Host shared",
    `ControlPath ${laptop}/master`,
    "Host *",
    `IdentityFile ${laptop}/key`,
    "IdentityAgent none",
    `UserKnownHostsFile ${laptop}/known_hosts`,
    "BatchMode yes",
  ]);
  // ssh finds ~/.ssh by the user's account and not by HOME, so only -F keeps it away from the real one.
  const ssh = `echo $$ >${laptop}/ssh.pid; ${libraries} exec ${programs}/usr/bin/ssh -F ${laptop}/ssh_config "$@"`;
  write(`${laptop}/bin/ssh`, ["#!/bin/sh", ssh], 0o755);

  const setUp = [
    `mount --bind ${etc} /etc`,
    `mount --bind ${bin} /usr/local/bin`,
    `mount -t tmpfs tmpfs ${laptop}`,
    "mount -t tmpfs -o mode=755 tmpfs /run",
    "mkdir /run/sshd",
    "touch /run/podwright",
    `mount --bind ${shellWord(podwright[0] ?? "")} /run/podwright`,
    `${libraries} exec ${programs}/usr/sbin/sshd -D -e -f /etc/sshd_config`,
  ];
  const sshd = new TestProcess(["unshare", "--mount", "--propagation=slave", "sh", "-ec", setUp.join("; ")]);
  cleanUp.defer(() => void sshd.child.kill());
  await sshd.waitFor(/Server listening/);

  /** The laptop has no engine and no node. */
  const env = {
    PATH: `${laptop}/bin:${process.env.PATH}:${SYSTEM_PATH}`,
    PODWRIGHT_HOST: "ssh://server",
    PODWRIGHT_STATE_DIR: `${laptop}/state`,
    PODWRIGHT_NODE_NAME: "laptop",
    DOCKER_HOST: `unix://${laptop}/no-engine`,
  };
  const command = [...host.entry, ...podwright];
  const spawn = (args: string[], options: ProcessOptions & { command?: string[] } = {}) =>
    node.spawn(args, { cwd: laptop, command, ...options, env: { ...env, ...options.env } });
  const held = cleanUp.move();
  return {
    host,
    laptop,
    port: PORT,
    env,
    command,
    spawn,
    cli: (args: string[], options: ProcessOptions = {}) => spawn(args, { stdin: "", ...options }).result,
    /** Puts a script on the server's PATH. */
    install,
    uninstall: (name: string) => rmSync(join(bin, name)),
    setLoginScript: (script: string) => write(`${etc}/home/.bashrc`, [script]),
    /** Kills the ssh that was started last. */
    cut: () => process.kill(Number(readFileSync(`${laptop}/ssh.pid`, "utf8")), "SIGKILL"),
    [Symbol.asyncDispose]: () => held.disposeAsync(),
  };
}
