import type * as core from "kubernetes-types/core/v1";
import type { PodSpec } from "../../model/pod";
import { isSysctlName, sysctlNamespaceOf } from "../../podspec/sysctls";
import type { Field } from "../field";
import { checkRange, checkUnique, INNER_PATH, requireText, type TextRule } from "./rules";

type SharedContext = Pick<core.SecurityContext, "runAsUser" | "runAsGroup" | "seccompProfile" | "appArmorProfile">;

const LARGEST_ID = 2 ** 31 - 1;

const SYSCTL_NAME: TextRule = { test: isSysctlName, wanted: "a name such as net.ipv4.tcp_syncookies" };

const APPARMOR_PROFILE: TextRule = { test: (text) => text === text.trim(), wanted: "a name with no spaces around it" };

export function checkPodSecurity(spec: Field<PodSpec>): void {
  const context = spec.get("securityContext");
  checkShared(context.holding<SharedContext>(context.value));
  for (const id of [context.get("fsGroup"), ...context.get("supplementalGroups").items()])
    checkRange(id, 0, LARGEST_ID);
  const names = context
    .get("sysctls")
    .items()
    .map((sysctl) => sysctl.get("name"));
  checkUnique(names);
  for (const name of names) {
    requireText(name, SYSCTL_NAME);
    // Whether the node allows an unsafe one is decided at admission.
    const namespace = sysctlNamespaceOf(name.value ?? "");
    const shared = namespace === "net" ? "hostNetwork" : "hostIPC";
    if (namespace && spec.value?.[shared])
      name.error(`would change the host, because the pod has ${shared}. Remove one of them`);
  }
}

export function checkContainerSecurity(context: Field<core.SecurityContext>): void {
  checkShared(context.holding<SharedContext>(context.value));
  const { allowPrivilegeEscalation, privileged, capabilities } = context.value ?? {};
  if (allowPrivilegeEscalation === false && (privileged || capabilities?.add?.includes("CAP_SYS_ADMIN"))) {
    const cause = privileged ? "privileged" : "CAP_SYS_ADMIN";
    context.get("allowPrivilegeEscalation").error(`cannot be false together with ${cause}. Remove one of them`);
  }
}

function checkShared(context: Field<SharedContext>): void {
  checkRange(context.get("runAsUser"), 0, LARGEST_ID);
  checkRange(context.get("runAsGroup"), 0, LARGEST_ID);
  checkProfile(context.get("seccompProfile"), INNER_PATH);
  checkProfile(context.get("appArmorProfile"), APPARMOR_PROFILE);
}

function checkProfile(profile: Field<core.SeccompProfile>, rule: TextRule): void {
  const name = profile.get("localhostProfile");
  if (profile.value?.type === "Localhost") requireText(name, rule);
  else if (name.present) name.error("needs type: Localhost. Set that, or remove this");
}
