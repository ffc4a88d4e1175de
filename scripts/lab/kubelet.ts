// What the real kubelet needs to run beside other things on a test machine.

import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../tool";

/** No namespace confines these. The kubelet sees plain files that already say what it wants, and so writes none. */
const MACHINE_WIDE_SYSCTLS = {
  "vm/overcommit_memory": 1,
  "vm/panic_on_oom": 0,
  "kernel/panic": 10,
  "kernel/panic_on_oops": 1,
  "kernel/keys/root_maxkeys": 1_000_000,
  "kernel/keys/root_maxbytes": 25_000_000,
};

/** `entry` enters the mount namespace that the kubelet will run in. */
export async function shieldSysctls(entry: string[], folder: string): Promise<void> {
  for (const [key, value] of Object.entries(MACHINE_WIDE_SYSCTLS)) {
    const file = join(folder, "sysctls", key);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `${value}\n`);
    await run(...entry, "mount", "--bind", file, `/proc/sys/${key}`);
  }
}

export async function openFilesLimit(): Promise<number> {
  return Number(await run("sh", "-c", "ulimit -Hn"));
}

/** This KubeletConfiguration lets it run on a machine that is full, swaps or lacks CAP_SYS_RESOURCE. */
export async function tolerantConfiguration(folder: string): Promise<object> {
  return {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    cgroupDriver: "cgroupfs",
    volumePluginDir: join(folder, "flex"),
    evictionHard: { "memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%" },
    imageGCHighThresholdPercent: 100,
    failSwapOn: false,
    oomScoreAdj: 0,
    maxOpenFiles: await openFilesLimit(),
    resolvConf: "",
  };
}
