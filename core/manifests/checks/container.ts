import type { ResourceRequirements } from "kubernetes-types/core/v1";
import { isCdiName } from "../../model/devices";
import type { Container } from "../../model/pod";
import { parseQuantity } from "../../model/quantity";
import { didYouMean } from "../diagnostics";
import type { Field } from "../field";
import { checkEnvironment } from "./environment";
import { checkHandlers } from "./handlers";
import { checkRestarts } from "./restarts";
import {
  checkPort,
  checkRange,
  checkText,
  checkUnique,
  DNS_LABEL,
  IP_ADDRESS,
  PORT_NAME,
  requireText,
  type TextRule,
} from "./rules";
import { checkContainerSecurity } from "./security";
import { checkMounts } from "./volumes";

/** ContainerScope is what a container's checks need to know of its pod. */
export interface ContainerScope {
  containerNames: string[];
  volumeNames: ReadonlySet<string>;
  emptyDirNames: string[];
  hostNetwork: boolean;
  graceSeconds: number;
}

const RESOURCE_NAMES = ["cpu", "memory", "ephemeral-storage"];

// This rule only catches a placeholder or a bad paste. The rest of a reference is checked at the pull, as in
// Kubernetes.
const IMAGE: TextRule = {
  test: (text) => /^[!-~]+$/.test(text) && !/[{}]/.test(text),
  wanted: "an image reference such as nginx:1.27",
};

export function checkContainer(container: Field<Container>, init: boolean, pod: ContainerScope): void {
  requireText(container.get("name"), DNS_LABEL);
  requireText(container.get("image"), IMAGE);
  const workingDir = container.get("workingDir");
  if (workingDir.value && !workingDir.value.startsWith("/")) {
    workingDir.refuse("a relative working directory is not supported. Give the absolute path");
  }
  const sidecar = init && container.value?.restartPolicy === "Always";
  checkRestarts(container, sidecar);
  checkPorts(container, pod.hostNetwork);
  checkResources(container.get("resources"));
  checkEnvironment(container, pod.containerNames, pod.emptyDirNames);
  checkMounts(container, pod.volumeNames);
  checkHandlers(container, init && !sidecar, pod.graceSeconds);
  checkContainerSecurity(container.get("securityContext"));
}

function checkPorts(container: Field<Container>, hostNetwork: boolean): void {
  const ports = container.get("ports").items();
  checkUnique(ports.map((port) => port.get("name")));
  for (const port of ports) {
    const { containerPort, hostPort } = port.value ?? {};
    checkText(port.get("name"), PORT_NAME);
    checkPort(port.get("containerPort"));
    checkRange(port.get("hostPort"), 0, 65535);
    if (hostPort) checkText(port.get("hostIP"), IP_ADDRESS);
    else if (port.value?.hostIP) port.get("hostIP").note("has no effect without hostPort");
    if (hostNetwork && hostPort && hostPort !== containerPort) {
      port.get("hostPort").error("must equal containerPort, because the pod has hostNetwork. Remove it");
    }
  }
}

function checkDeviceAmount(name: string, field: Field<string>, limit: string | undefined): void {
  const amount = parseQuantity(field.value ?? 0) ?? 0;
  if (name.includes("=") && !isCdiName(name)) field.error("is not a CDI device's name, such as nvidia.com/gpu=all");
  else if (!Number.isInteger(amount)) field.error("must be a whole number of devices");
  else if (amount < (parseQuantity(limit ?? 0) ?? 0))
    field.error(`must equal its limit of ${limit}. Keep only the limit`);
}

function checkResources(resources: Field<ResourceRequirements>): void {
  const limits = resources.get("limits");
  const requests = resources.get("requests");
  const amounts = [...limits.entries(), ...requests.entries()];
  for (const [name, field] of amounts) {
    const amount = parseQuantity(field.value ?? 0) ?? 0;
    if (amount < 0) field.error("cannot be negative. Use an amount such as 250m or 64Mi");
    else if (name.startsWith("hugepages-")) {
      if (amount > 0) field.refuse("huge pages are not supported. Remove it");
    } else if (name.includes("/")) checkDeviceAmount(name, field, limits.get(name).value);
    else if (!RESOURCE_NAMES.includes(name)) {
      field.error(`is not a resource. ${didYouMean(name, RESOURCE_NAMES, `Use ${RESOURCE_NAMES.join(", ")}`)}`);
    } else if (name === "memory" && amount > 0 && field.value?.endsWith("m")) {
      field.note(`"m" is a thousandth of a byte. Did you mean ${field.value.slice(0, -1)}Mi?`);
    }
  }
  amounts
    .find(([name]) => name === "ephemeral-storage")?.[1]
    .note("is not enforced: a pod over its limit gets a warning");
  for (const [name, request] of requests.entries()) {
    const limit = limits.get(name).value;
    if (limit !== undefined && (parseQuantity(request.value ?? 0) ?? 0) > (parseQuantity(limit) ?? 0)) {
      request.error(`is more than its limit of ${limit}. Lower it, or raise the limit`);
    }
  }
}
