import { allContainers } from "../../core/model/pod";
import { traitsOf } from "../../core/model/source-traits";
import type { PodView } from "../../core/model/view";
import { seccompTypeOf } from "../../core/podspec/security";

/** The engine's default filter answers a call that it denies with EPERM or ENOSYS. */
const DENIED = /not permitted|no permissions? to|not implemented|\bE(PERM|NOSYS)\b/i;
/** These are the denied calls that programs name. A bare "not permitted" more often means a missing capability. */
const CALL =
  /unshare|setns|\bclone3?\b|\bCLONE_NEW|(new|user|creating|create) namespace|keyctl|add_key|keyring|io_uring|\bbpf\b|perf_event_open|personality|userfaultfd|mbind|mempolicy|pivot_root/i;

/** Returns advice if a container's output tells of a system call that its seccomp filter may have denied. */
export function seccompHints(view: Pick<PodView, "pod" | "source">, name: string, lines: string[]): string[] {
  const container = allContainers(view.pod).find((one) => one.name === name);
  if (!container || container.securityContext?.privileged) return [];
  if (seccompTypeOf(view.pod, container, traitsOf(view).seccompDefault) !== "RuntimeDefault") return [];
  if (!lines.some((line) => DENIED.test(line) && CALL.test(line))) return [];
  return [
    `The engine's default seccomp filter may have denied container ${name} a system call.`,
    "To lift it, set securityContext: {seccompProfile: {type: Unconfined}}",
  ];
}
