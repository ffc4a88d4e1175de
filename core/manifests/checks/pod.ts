import type { ObjectMeta } from "kubernetes-types/meta/v1";
import { CDI_ANNOTATION_PREFIX, cdiNamesIn, isCdiName } from "../../model/devices";
import { type Container, graceSecondsOf, type Pod, type PodSpec, type Volume } from "../../model/pod";
import type { Field } from "../field";
import { type ContainerScope, checkContainer } from "./container";
import { checkPodResources } from "./resources";
import {
  checkRange,
  checkText,
  checkUnique,
  DNS_LABEL,
  DNS_SUBDOMAIN,
  IP_ADDRESS,
  requireText,
  type TextRule,
} from "./rules";
import { checkAppArmorAnnotations, checkPodSecurity } from "./security";
import { checkImageMounts, checkVolumes } from "./volumes";

export interface PodTemplate {
  metadata?: ObjectMeta;
  spec?: PodSpec;
}

const LONGEST_SECONDS = 2 ** 31 - 1;
const MAX_NAMESERVERS = 3;
const MAX_SEARCHES = 32;
const MAX_SEARCH_CHARACTERS = 2048;

const HOSTNAME_OVERRIDE: TextRule = {
  test: (text) => text.length <= 64 && DNS_SUBDOMAIN.test(text),
  wanted: DNS_SUBDOMAIN.wanted.replace("253", "64"),
};

const SEARCH_DOMAIN: TextRule = {
  test: (text) => text === "." || DNS_SUBDOMAIN.test(text.replace(/\.$/, "").replaceAll("_", "a")),
  wanted: "a lower-case domain such as example.com",
};

const CDI_NAMES: TextRule = {
  test: (text) => cdiNamesIn(text).every(isCdiName),
  wanted: "CDI devices' names with commas between them, such as nvidia.com/gpu=all",
};

/** A resolver option goes into resolv.conf, where a space or a line break would begin something else. */
const RESOLVER_WORD: TextRule = { test: (text) => /^[!-~]+$/.test(text), wanted: "one word with no spaces" };

/** Checks a pod or a workload's template. `claimVolumes` are the volumes that a StatefulSet adds. */
export function checkPod(template: Field<PodTemplate>, claimVolumes: string[] = []): void {
  const spec = template.get("spec");
  if (!spec.value) {
    spec.error("is required. Add it, with the pod's containers");
    return;
  }
  const inits = spec.get("initContainers").items();
  const apps = spec.get("containers").items();
  const names = [...inits, ...apps].map((container) => container.get("name"));
  const scope: ContainerScope = {
    containerNames: names.map(({ value = "" }) => value),
    volumeNames: new Set([...(spec.value.volumes ?? []).map(({ name }) => name), ...claimVolumes]),
    emptyDirNames: (spec.value.volumes ?? []).filter(isEmptyDir).map(({ name }) => name),
    hostNetwork: spec.value.hostNetwork === true,
    graceSeconds: graceSecondsOf({ spec: spec.value } as Pod),
  };
  if (apps.length === 0) spec.get("containers").error("is empty. Add a container");
  checkUnique(names);
  for (const container of inits) checkContainer(container, true, scope);
  for (const container of apps) checkContainer(container, false, scope);
  for (const together of [apps, ...inits.map((container) => [container])]) checkHostPorts(together, scope);
  checkVolumes(spec.get("volumes"), scope.containerNames);
  checkImageMounts(spec.value.volumes ?? [], [...inits, ...apps]);
  checkPodSecurity(spec);
  checkPodResources(spec);
  checkNaming(spec);
  checkRange(spec.get("terminationGracePeriodSeconds"), 0, LONGEST_SECONDS);
  checkRange(spec.get("activeDeadlineSeconds"), 1, LONGEST_SECONDS);
  for (const secret of spec.get("imagePullSecrets").items()) checkText(secret.get("name"), DNS_SUBDOMAIN);
  if (spec.value.shareProcessNamespace && spec.value.hostPID) {
    spec.get("shareProcessNamespace").error("cannot stand beside hostPID. Keep one");
  }
  for (const other of ["hostNetwork", "hostPID", "hostIPC"] as const)
    if (spec.value.hostUsers === false && spec.value[other])
      spec.get("hostUsers").error(`cannot be false beside ${other}. Keep one`);
  checkAnnotations(template.get("metadata").get("annotations"), spec.value);
}

/** A volume that names no source is an emptyDir too. */
function isEmptyDir(volume: Volume): boolean {
  return Object.keys(volume).every((key) => key === "name" || key === "emptyDir");
}

function checkHostPorts(containers: Field<Container>[], { hostNetwork }: ContainerScope): void {
  const bindings = containers
    .flatMap((container) => container.get("ports").items())
    .map((port) => {
      const { hostIP, hostPort, containerPort, protocol = "TCP" } = port.value ?? {};
      const number = hostPort || (hostNetwork ? containerPort : 0);
      return port.get("hostPort").holding(number ? `${hostIP ? `${hostIP}:` : ""}${number}/${protocol}` : undefined);
    });
  checkUnique(bindings);
}

function checkNaming(spec: Field<PodSpec>): void {
  checkText(spec.get("hostname"), DNS_LABEL);
  checkText(spec.get("subdomain"), DNS_LABEL);
  const override = spec.get("hostnameOverride");
  checkText(override, HOSTNAME_OVERRIDE);
  for (const other of ["hostNetwork", "setHostnameAsFQDN"] as const)
    if (override.value && spec.value?.[other]) override.error(`cannot stand beside ${other}. Keep one`);
  for (const alias of spec.get("hostAliases").items()) {
    requireText(alias.get("ip"), IP_ADDRESS);
    for (const name of alias.get("hostnames").items()) requireText(name, DNS_SUBDOMAIN);
  }
  const config = spec.get("dnsConfig");
  const { nameservers = [], searches = [] } = config.value ?? {};
  if (spec.value?.dnsPolicy === "None" && nameservers.length === 0) {
    config.get("nameservers").error("is required with dnsPolicy: None. Add one", spec.get("dnsPolicy").line);
  }
  if (nameservers.length > MAX_NAMESERVERS) config.get("nameservers").error(`are too many. Keep ${MAX_NAMESERVERS}`);
  if (searches.length > MAX_SEARCHES || searches.join(" ").length > MAX_SEARCH_CHARACTERS) {
    config.get("searches").error(`are too many. Keep ${MAX_SEARCHES}, of ${MAX_SEARCH_CHARACTERS} characters in all`);
  }
  for (const server of config.get("nameservers").items()) requireText(server, IP_ADDRESS);
  for (const domain of config.get("searches").items()) requireText(domain, SEARCH_DOMAIN);
  for (const option of config.get("options").items()) {
    requireText(option.get("name"), RESOLVER_WORD);
    checkText(option.get("value"), RESOLVER_WORD);
  }
}

/** Checks the annotations that change how a pod runs. */
function checkAnnotations(annotations: Field<Record<string, string>>, spec: PodSpec): void {
  for (const [key, devices] of annotations.entries())
    if (key.startsWith(CDI_ANNOTATION_PREFIX)) checkText(devices, CDI_NAMES);
  checkAppArmorAnnotations(annotations, spec);
}
