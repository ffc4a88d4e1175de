import { copyFileSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { say } from "../../cli/output";
import { digest } from "../../core/lib/digest";
import { run } from "../tool";
import { CACHE_FOLDER, fillCache } from "./folders";
import { DEBIAN_KEYRING, debianMirror } from "./newer-engine";

const PACKAGES = [
  ...["linux-image-cloud-amd64", "tiny-initramfs", "kmod", "systemd-sysv", "dbus", "mount", "procps"],
  ...["docker.io", "docker-cli", "iptables", "iproute2", "busybox-static", "containernetworking-plugins"],
  ...["rootlesskit", "slirp4netns", "uidmap", "dbus-user-session", "libpam-systemd", "passwd"],
  ...["nfs-common", "nfs-kernel-server"],
];

/** Where the guest mounts its second disk. At each boot it runs the `main` there, and switches off when that ends. */
export const GUEST_FOLDER = "/work";

const UNIT = "/etc/systemd/system/guest.service";
const FILES = {
  "/etc/hostname": "guest\n",
  "/etc/hosts": "127.0.0.1 localhost guest\n",
  "/etc/resolv.conf": "",
  "/etc/machine-id": "0123456789abcdef0123456789abcdef\n",
  // Emulation is too slow for the usual limits.
  "/etc/systemd/system.conf.d/slow.conf": "[Manager]\nDefaultTimeoutStartSec=600\n",
  [UNIT]: `[Unit]
After=multi-user.target

[Service]
ExecStartPre=mount --mkdir /dev/nvme0n2 ${GUEST_FOLDER}
ExecStart=${GUEST_FOLDER}/main
User=root
StandardOutput=tty
TTYPath=/dev/ttyS1
`,
};

/** The oldest that Bun runs on. Later instructions are slower to emulate than what they replace. */
const CPU = "Nehalem,+rdrand";
const UNWANTED = [
  ...["getty.target", "timers.target", "e2scrub_reap.service", "ldconfig.service"],
  ...["drm", "efi_pstore", "configfs", "fuse"].map((module) => `modprobe@${module}.service`),
];

/** Debian unstable, with its own kernel, systemd and Docker as they come. */
const IMAGE = join(CACHE_FOLDER, `guest-${digest(JSON.stringify([PACKAGES, FILES])).slice(0, 12)}`);

/** It needs root and the network. The image stays in the cache. */
export function buildGuestImage(): Promise<void> {
  return fillCache(IMAGE, async (draft) => {
    say(`Building a Debian guest in ${IMAGE}`);
    const root = join(draft, "root");
    // mmdebstrap reads none of this machine's settings, which may hold the way to its mirror.
    const downloading = (await run("apt-config", "dump", "Acquire")).match(/^Acquire::(https?::.*|[\w-]+ "[^"].*)$/gm);
    await run(
      ...["unshare", "--mount", "mmdebstrap", "--variant=essential", `--include=${PACKAGES.join(",")}`],
      ...["doc", "man", "locale"].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`),
      ...(downloading ?? []).map((setting) => `--aptopt=${setting}`),
      ...["--dpkgopt=force-unsafe-io", `--keyring=${DEBIAN_KEYRING}`, "unstable", root, await debianMirror()],
    );
    for (const [path, text] of Object.entries(FILES)) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      rmSync(join(root, path), { force: true });
      writeFileSync(join(root, path), text);
    }
    symlinkSync(UNIT, join(root, "etc/systemd/system/multi-user.target.wants/guest.service"));
    copyFileSync(join(root, "vmlinuz"), join(draft, "vmlinuz"));
    await makeDisk(root, join(draft, "root.disk"), "root");
    await run("rm", "-r", "--one-file-system", root);
  });
}

export async function makeDisk(folder: string, disk: string, label: string): Promise<void> {
  await run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-L", label, "-d", folder, disk, "4G");
}

/**
 * What runs the guest, with no network card. The output of `main` is the command's, and the kernel's goes to
 * `consoleLog`. What it writes to its disks lasts through a reboot, and goes with the command.
 */
export function guestCommand(workDisk: string, consoleLog: string): string[] {
  const disks = [join(IMAGE, "root.disk"), workDisk].flatMap((file, index) => [
    ...["-drive", `file=${file.replaceAll(",", ",,")},format=raw,if=none,id=disk${index},snapshot=on,cache=unsafe`],
    ...["-device", `nvme-ns,drive=disk${index}`],
  ]);
  // The kernel may number the disks the other way round. It then finds no init, and panic=1 has it try again.
  const kernel = "root=/dev/nvme0n1 rw console=ttyS0 quiet mitigations=off init_on_alloc=0 no_timer_check panic=1";
  return [
    ...["unshare", "--net", "nice", "qemu-system-x86_64", "-nodefaults", "-display", "none", "-machine", "q35"],
    ...["-accel", "tcg", "-cpu", CPU, "-smp", "1", "-m", "2G", "-device", "nvme,serial=guest", ...disks],
    ...[
      "-kernel",
      join(IMAGE, "vmlinuz"),
      "-append",
      [kernel, ...UNWANTED.map((unit) => `systemd.mask=${unit}`)].join(" "),
    ],
    ...["-serial", `file:${consoleLog}`, "-serial", "stdio"],
  ];
}
