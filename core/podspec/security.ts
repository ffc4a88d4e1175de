import type { Capabilities, SeccompProfile } from "kubernetes-types/core/v1";
import type { Security } from "../model/container-config";
import { type Container, type Pod, podLabel } from "../model/pod";
import { isInside } from "./mounts";
import { configError } from "./setup-errors";

export const APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/";

export interface SecurityFacts {
  /** This is the image's `USER`. */
  imageUser: string;
  /** The image's /etc/group gives the user these groups. They are set only where the engine would not look them up. */
  imageGroups?: number[];
  /** This is the file that `seccompFileOf` names, with its text. */
  seccompProfile?: { profile: string; path: string };
  /** A container that names no seccomp profile gets the engine's default one, instead of none. */
  seccompDefault?: boolean;
}

/** A container's own setting wins over the pod's. */
export function securityOf(pod: Pod, container: Container, facts: SecurityFacts): Security {
  const { imageUser, imageGroups = [], seccompProfile, seccompDefault } = facts;
  const shared = pod.spec.securityContext ?? {};
  const own = container.securityContext ?? {};
  const uid = own.runAsUser ?? shared.runAsUser;
  if (own.runAsNonRoot ?? shared.runAsNonRoot) checkNonRoot(pod, container, uid, accountOf(imageUser));
  const groups = [shared.fsGroup ?? [], shared.supplementalGroups ?? [], imageGroups].flat();
  return {
    user: userOf(pod, container, imageUser),
    groups: [...new Set(groups)],
    privileged: own.privileged ?? false,
    noNewPrivileges: own.allowPrivilegeEscalation === false,
    readOnlyRoot: own.readOnlyRootFilesystem ?? false,
    ...capabilitiesOf(own.capabilities),
    seccomp: seccompOf(seccompTypeOf(pod, container, seccompDefault), seccompProfile),
    appArmor: appArmorOf(pod, container),
    seLinux: own.seLinuxOptions ?? shared.seLinuxOptions,
  };
}

/** Returns `uid` or `uid:gid`, or undefined to keep the image's user. */
export function userOf({ spec }: Pod, { securityContext: own }: Container, imageUser: string): string | undefined {
  const uid = own?.runAsUser ?? spec.securityContext?.runAsUser;
  const gid = own?.runAsGroup ?? spec.securityContext?.runAsGroup;
  return gid === undefined ? uid?.toString() : `${uid ?? accountOf(imageUser)}:${gid}`;
}

export function accountOf(user: string): string {
  return user.split(":")[0] || "0";
}

function checkNonRoot(pod: Pod, container: Container, uid: number | undefined, imageAccount: string): void {
  const refuse = (problem: string): never => {
    throw configError(`${problem} (pod: "${podLabel(pod)}", container: ${container.name})`);
  };
  if (uid === 0) refuse("container's runAsUser breaks non-root policy");
  if (uid !== undefined) return;
  if (!/^\d+$/.test(imageAccount)) {
    refuse(
      `container has runAsNonRoot and image has non-numeric user (${imageAccount}), cannot verify user is non-root`,
    );
  }
  if (Number(imageAccount) === 0) refuse("container has runAsNonRoot and image will run as root");
}

/** In Kubernetes, dropping wins over adding the same name. In Docker, adding would. */
function capabilitiesOf({
  add = [],
  drop = [],
}: Capabilities = {}): Pick<Security, "addCapabilities" | "dropCapabilities"> {
  const plain = (name: string): string => name.toUpperCase().replace(/^CAP_/, "");
  const dropCapabilities = drop.map(plain);
  return { addCapabilities: add.map(plain).filter((name) => !dropCapabilities.includes(name)), dropCapabilities };
}

function seccompSetting({ spec }: Pod, container: Container): SeccompProfile | undefined {
  return container.securityContext?.seccompProfile ?? spec.securityContext?.seccompProfile;
}

/** Returns the path of the container's Localhost seccomp profile, relative to the node's folder of profiles. */
export function seccompFileOf(pod: Pod, container: Container): string | undefined {
  const { type, localhostProfile = "" } = seccompSetting(pod, container) ?? {};
  if (type !== "Localhost") return undefined;
  if (localhostProfile !== "" && isInside(localhostProfile)) return localhostProfile;
  throw configError(`localhostProfile "${localhostProfile}" must be a relative path with no '..'`);
}

export function seccompTypeOf(pod: Pod, container: Container, seccompDefault = false): string {
  return seccompSetting(pod, container)?.type ?? (seccompDefault ? "RuntimeDefault" : "Unconfined");
}

function seccompOf(type: string, file: SecurityFacts["seccompProfile"]): Security["seccomp"] {
  if (file) return file;
  return type === "Unconfined" ? "unconfined" : undefined;
}

function appArmorOf({ metadata, spec }: Pod, container: Container): string | undefined {
  const own = container.securityContext?.appArmorProfile;
  const annotated = metadata.annotations?.[APPARMOR_ANNOTATION + container.name];
  if (!own && annotated) return annotated === "runtime/default" ? undefined : annotated.replace(/^localhost\//, "");
  const { type, localhostProfile } = own ?? spec.securityContext?.appArmorProfile ?? {};
  if (type === "Localhost") return localhostProfile;
  return type === "Unconfined" ? "unconfined" : undefined;
}
