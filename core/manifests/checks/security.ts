import type * as core from "kubernetes-types/core/v1";
import type { PodSpec } from "../../model/pod";
import { APPARMOR_ANNOTATION } from "../../podspec/security";
import { isSysctlName, sysctlNamespaceOf } from "../../podspec/sysctls";
import type { Field } from "../field";
import { checkRange, checkText, checkUnique, INNER_PATH, requireText, type TextRule } from "./rules";

type SharedContext = Pick<core.SecurityContext, "runAsUser" | "runAsGroup" | "seccompProfile" | "appArmorProfile">;

const LARGEST_ID = 2 ** 31 - 1;

const SYSCTL_NAME: TextRule = { test: isSysctlName, wanted: "a name such as net.ipv4.tcp_syncookies" };

const APPARMOR_PROFILE: TextRule = { test: (text) => text === text.trim(), wanted: "a name with no spaces around it" };

const APPARMOR_VALUE: TextRule = {
  test: (text) => /^(runtime\/default|unconfined|localhost\/.+)$/.test(text),
  wanted: "runtime/default, unconfined or localhost/PROFILE",
};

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

/** An annotation is the older way to set one container's `appArmorProfile`. */
export function checkAppArmorAnnotations(annotations: Field<Record<string, string>>, spec: PodSpec): void {
  const containers = [...(spec.initContainers ?? []), ...spec.containers];
  for (const [key, annotation] of annotations.entries()) {
    if (!key.startsWith(APPARMOR_ANNOTATION)) continue;
    const container = containers.find(({ name }) => key === APPARMOR_ANNOTATION + name);
    const profile = container?.securityContext?.appArmorProfile;
    if (!container) annotation.error("names no container of this pod. Correct the name, or remove it");
    else if (profile && annotation.value !== annotationOf(profile))
      annotation.error("differs from the container's appArmorProfile. Keep one");
    else checkText(annotation, APPARMOR_VALUE);
  }
}

function annotationOf({ type, localhostProfile }: core.AppArmorProfile): string {
  if (type === "Localhost") return `localhost/${localhostProfile}`;
  return type === "Unconfined" ? "unconfined" : "runtime/default";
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
