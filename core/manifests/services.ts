import { isIPv6 } from "node:net";
import type * as core from "kubernetes-types/core/v1";
import { isAssignable, parseSubnet, singleAddress } from "../lib/ipv4";
import type { Service } from "../model/manifest";
import type { Metadata } from "../model/pod";
import {
  annotationItems,
  externalNameOf,
  portText,
  protocolOf,
  requestedAddress,
  SOURCE_RANGES_ANNOTATION,
} from "../model/service";
import { checkLabels } from "./checks/metadata";
import {
  checkPort,
  checkPortOrName,
  checkRange,
  checkText,
  checkUnique,
  DNS_LABEL,
  IP_ADDRESS,
  requireText,
  type TextRule,
} from "./checks/rules";
import type { Field } from "./field";

const MOST_AFFINITY_SECONDS = 86_400;
const IPV4_ONLY = "has no effect: Services are IPv4 only";

const HOST_ADDRESS: TextRule = {
  test: (text) => IP_ADDRESS.test(text) && (text.includes(":") || isAssignable(singleAddress(text))),
  wanted: `${IP_ADDRESS.wanted}, that is not for loopback, one link or multicast`,
};

const ADDRESS_RANGE: TextRule = {
  test: (text) => text.includes("/") && (parseSubnet(text) !== undefined || isIPv6(text.trim().split("/")[0] ?? "")),
  wanted: "a range such as 192.168.1.0/24",
};

export function readService(root: Field<core.Service>, metadata: Metadata): Service {
  const spec = root.get("spec");
  const { type = "ClusterIP" } = spec.value ?? {};
  const clusterIP = requestedAddress({ spec: spec.value });
  const headless = clusterIP === "None";
  checkLabels(spec.get("selector"));
  checkPorts(spec.get("ports"), headless || type === "ExternalName");

  if (type === "ExternalName") {
    requireText(spec.get("externalName"));
    // It is only noted, because earlier versions took any text.
    if (spec.value?.externalName && !externalNameOf({ spec: spec.value }))
      spec
        .get("externalName")
        .note("will not resolve. Use a host's name such as db.example.com, with no scheme or port");
    return { ...root.value, apiVersion: "v1", kind: "Service", metadata };
  }
  if (spec.value?.externalName) spec.get("externalName").note("has no effect without type: ExternalName");
  if (headless && type !== "ClusterIP") spec.get("type").note(`${type} opens no port while clusterIP is None`);
  if (headless && spec.value?.externalIPs?.length)
    spec.get("externalIPs").note("have no effect while clusterIP is None");
  if (clusterIP && !headless) {
    checkAddress(spec.get("clusterIP").holding(clusterIP), {
      ...HOST_ADDRESS,
      wanted: `"None" or ${HOST_ADDRESS.wanted}`,
    });
  }
  for (const address of spec.get("externalIPs").items()) checkAddress(address);
  for (const range of spec.get("loadBalancerSourceRanges").items()) requireText(range, ADDRESS_RANGE);
  const annotation = root.get("metadata").get("annotations").get(SOURCE_RANGES_ANNOTATION);
  for (const range of annotationItems({ metadata }, SOURCE_RANGES_ANNOTATION))
    checkText(annotation.holding(range), ADDRESS_RANGE);
  checkRange(spec.get("sessionAffinityConfig").get("clientIP").get("timeoutSeconds"), 1, MOST_AFFINITY_SECONDS);
  checkNodePorts(
    spec
      .get("ports")
      .items()
      .filter(({ value }) => value?.nodePort),
    type,
  );
  return { ...root.value, apiVersion: "v1", kind: "Service", metadata };
}

export function checkAddress(field: Field<string>, rule = HOST_ADDRESS): void {
  requireText(field, rule);
  if (isIPv6(field.value ?? "")) field.note(IPV4_ONLY);
}

function checkNodePorts(ports: Field<core.ServicePort>[], type: string): void {
  for (const port of ports) {
    if (type === "ClusterIP")
      port.get("nodePort").error("needs type: NodePort or LoadBalancer. Add that, or remove it");
    else checkPort(port.get("nodePort"));
  }
  checkUnique(
    ports.map((port) => port.get("nodePort").holding(`${port.value?.nodePort}/${protocolOf(port.value ?? {})}`)),
  );
}

function checkPorts(list: Field<core.ServicePort[]>, optional: boolean): void {
  const ports = list.items();
  if (ports.length === 0 && !optional) list.error("is required. Add a port, or set clusterIP: None");
  checkUnique(ports.map((port) => port.get("name")));
  checkUnique(ports.map((port) => port.get("port").holding(port.value && portText(port.value))));
  for (const port of ports) {
    (ports.length > 1 ? requireText : checkText)(port.get("name"), DNS_LABEL);
    checkPort(port.get("port"));
    if (port.value?.targetPort) checkPortOrName(port.get("targetPort"));
  }
}
