import type { ResourceRequirements } from "kubernetes-types/core/v1";
import { isCdiName } from "../../model/devices";
import { allContainers, type Pod, type PodSpec, peakOf } from "../../model/pod";
import { parseQuantity } from "../../model/quantity";
import { limitOf, POD_RESOURCES, requestOf } from "../../podspec/qos";
import { didYouMean } from "../diagnostics";
import type { Field } from "../field";

const RESOURCE_NAMES = ["cpu", "memory", "ephemeral-storage"];

export function checkResources(resources: Field<ResourceRequirements>): void {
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

function checkDeviceAmount(name: string, field: Field<string>, limit: string | undefined): void {
  const amount = parseQuantity(field.value ?? 0) ?? 0;
  if (name.includes("=") && !isCdiName(name)) field.error("is not a CDI device's name, such as nvidia.com/gpu=all");
  else if (!Number.isInteger(amount)) field.error("must be a whole number of devices");
  else if (amount < (parseQuantity(limit ?? 0) ?? 0))
    field.error(`must equal its limit of ${limit}. Keep only the limit`);
}

/** Checks the resources of the pod as a whole, which must have room for its containers'. */
export function checkPodResources(spec: Field<PodSpec>): void {
  const resources = spec.get("resources");
  checkResources(resources);
  const pod = { spec: { containers: [], ...spec.value } } as Pod;
  for (const bound of ["requests", "limits"] as const) {
    for (const [name, field] of resources.get(bound).entries()) {
      // The amounts are doubles, in which 0.1 + 0.2 is more than 0.3.
      const exceeds = (needed: number): boolean => needed - (parseQuantity(field.value ?? 0) ?? 0) > 1e-9;
      const larger = bound === "limits" && allContainers(pod).find((container) => exceeds(limitOf(container, name)));
      if (!POD_RESOURCES.includes(name) && !name.startsWith("hugepages-"))
        field.error("cannot be set for a whole pod. Set it on a container");
      else if (larger) field.error(`is less than the limit of container "${larger.name}". Raise it, or lower that one`);
      else if (exceeds(peakOf(pod, (container) => requestOf(container, name))))
        field.error("is less than the containers request together. Raise it, or lower theirs");
    }
  }
}
