import type * as core from "kubernetes-types/core/v1";
import type { Service } from "../model/manifest";
import { allContainers, type Metadata, type Pod, resolvePort } from "../model/pod";
import { checkLabels } from "./checks/metadata";
import { checkPort, checkPortOrName, checkText, checkUnique, DNS_LABEL, IP_ADDRESS, requireText } from "./checks/rules";
import type { Field } from "./field";

/** `neighbours` are the pods of the same file, which may tell what a named target port stands for. */
export function readService(root: Field<core.Service>, metadata: Metadata, neighbours: Pod[]): Service {
  const spec = root.get("spec");
  const { type = "ClusterIP", selector = {}, clusterIPs, clusterIP = clusterIPs?.[0] } = spec.value ?? {};
  const headless = clusterIP === "None";
  checkLabels(spec.get("selector"));
  checkPorts(spec.get("ports"), headless || type === "ExternalName");

  if (type === "ExternalName") {
    requireText(spec.get("externalName"));
    spec
      .get("type")
      .note("ExternalName has no effect: the name will not resolve. Use the outside name, or hostAliases");
    return { ...root.value, apiVersion: "v1", kind: "Service", metadata };
  }
  if (type !== "ClusterIP") {
    spec.get("type").note(`${type} opens no port on the host: the name works between pods. Use hostPort on the pod`);
  }
  if (spec.value?.externalName) spec.get("externalName").note("has no effect: the name resolves to the pods");
  for (const port of type === "ClusterIP" ? spec.get("ports").items() : []) {
    if (port.value?.nodePort)
      port.get("nodePort").error("needs type: NodePort. Remove it, and use hostPort on the pod");
  }
  if (Object.keys(selector).length === 0) spec.get("selector").note("is missing, so the name resolves to no pod");
  if (clusterIP && !headless) {
    const field = spec.get("clusterIP").holding(clusterIP);
    checkText(field, { ...IP_ADDRESS, wanted: `"None" or ${IP_ADDRESS.wanted}` });
    field.note("has no effect: the name resolves to the pods' own addresses");
  }
  // A headless Service maps no ports on a cluster either.
  if (!headless) {
    const selected = neighbours.filter(
      ({ metadata: { namespace, labels } }) =>
        namespace === metadata.namespace && Object.entries(selector).every(([key, value]) => labels?.[key] === value),
    );
    for (const port of spec.get("ports").items()) noteMappedPort(port, selected);
  }
  return { ...root.value, apiVersion: "v1", kind: "Service", metadata };
}

function checkPorts(list: Field<core.ServicePort[]>, optional: boolean): void {
  const ports = list.items();
  if (ports.length === 0 && !optional) list.error("is required. Add a port, or set clusterIP: None");
  checkUnique(ports.map((port) => port.get("name")));
  checkUnique(ports.map((port) => port.get("port").holding(`${port.value?.port}/${port.value?.protocol ?? "TCP"}`)));
  for (const port of ports) {
    (ports.length > 1 ? requireText : checkText)(port.get("name"), DNS_LABEL);
    checkPort(port.get("port"));
    if (port.value?.targetPort) checkPortOrName(port.get("targetPort"));
  }
}

function noteMappedPort(field: Field<core.ServicePort>, pods: Pod[]): void {
  const { port, targetPort } = field.value ?? {};
  if (!targetPort) return;
  const targets =
    typeof targetPort === "number" ? [targetPort] : pods.map((pod) => resolvePort(allContainers(pod), targetPort));
  const target = targets.find((number) => number !== undefined && number !== port);
  if (target === undefined) return;
  field
    .get("targetPort")
    .note(`ports are not mapped: clients reach the pods directly, so they must use ${target}, not ${port}`);
}
