import { type RuntimeInfo, unseenFilesNote } from "../../core/model/engine";
import type { CheckResult } from "./check";

// These checks report what the engine's own set-up takes away from pods.

export function checkMounts({ local, sharesFiles }: RuntimeInfo, stateDir: string): CheckResult {
  return sharesFiles ? ["ok", "the engine can mount podwright's files"] : ["warning", unseenFilesNote(local, stateDir)];
}

export function checkLimits({ ignoredLimits, userNamespace }: RuntimeInfo): CheckResult {
  if (ignoredLimits.length === 0) return ["ok", "the engine applies cpu and memory limits"];
  const names = ignoredLimits.join(" and ");
  const wayOut =
    userNamespace === "rootless"
      ? "A rootless engine needs cgroup v2, and `Delegate=cpu memory pids` in a drop-in for user@.service."
      : "Turn that cgroup controller on in the kernel: on a Raspberry Pi, cgroup_enable=memory in cmdline.txt.";
  return ["warning", `the engine cannot apply ${names} limits, so pods run without them. ${wayOut}`];
}

export function checkUserNamespace({ userNamespace }: RuntimeInfo): CheckResult {
  switch (userNamespace) {
    case undefined:
      return ["ok", "the engine does not remap users"];
    case "remapped":
      return [
        "warning",
        "the engine has userns-remap, so a hostPath must be open to the remapped users. Privileged containers and pods " +
          "in the host's namespaces are not remapped, and find their image's files owned by strangers.",
      ];
    case "rootless":
      return [
        "warning",
        "the engine is rootless. hostNetwork and privileged pods reach only its own namespaces, a hostPort below 1024 " +
          "needs net.ipv4.ip_unprivileged_port_start, and Services are names only.",
      ];
  }
}

export function checkSelinux({ selinux }: RuntimeInfo): CheckResult {
  if (!selinux) return ["ok", "the engine does not use it"];
  const wayOut = "Label it with `chcon -R -t container_file_t`, or give the pod seLinuxOptions with the type spc_t.";
  return ["warning", `podwright labels its own volumes for containers, but no hostPath. ${wayOut}`];
}
