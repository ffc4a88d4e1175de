import type * as core from "kubernetes-types/core/v1";
import type * as discovery from "kubernetes-types/discovery/v1";
import type { EndpointSlice, Endpoints } from "../model/manifest";
import type { Metadata } from "../model/pod";
import { SERVICE_NAME_LABEL } from "../model/service";
import { checkPort, checkText, checkUnique, DNS_LABEL } from "./checks/rules";
import type { Field } from "./field";
import { checkAddress } from "./services";

export function readEndpoints(root: Field<core.Endpoints>, metadata: Metadata): Endpoints {
  for (const subset of root.get("subsets").items()) {
    for (const address of [...subset.get("addresses").items(), ...subset.get("notReadyAddresses").items()]) {
      checkAddress(address.get("ip"));
      checkText(address.get("hostname"), DNS_LABEL);
    }
    checkPorts(subset.get("ports").items());
  }
  return { ...root.value, apiVersion: "v1", kind: "Endpoints", metadata };
}

export function readEndpointSlice(root: Field<discovery.EndpointSlice>, metadata: Metadata): EndpointSlice {
  const { addressType = "IPv4", endpoints = [] } = root.value ?? {};
  if (!metadata.labels?.[SERVICE_NAME_LABEL])
    root.get("metadata").note(`has no label ${SERVICE_NAME_LABEL}, so the slice belongs to no Service`);
  if (addressType !== "IPv4")
    root.get("addressType").note(`${addressType} has no effect: use IPv4, or a Service of type ExternalName`);
  for (const endpoint of addressType === "IPv4" ? root.get("endpoints").items() : []) {
    const addresses = endpoint.get("addresses");
    if (addresses.items().length === 0) addresses.error("is empty. Add an address");
    for (const address of addresses.items()) checkAddress(address);
    addresses.items()[1]?.note("has no effect: only an endpoint's first address is used. Give each its own endpoint");
    checkText(endpoint.get("hostname"), DNS_LABEL);
  }
  checkPorts(root.get("ports").items());
  return { ...root.value, apiVersion: "discovery.k8s.io/v1", kind: "EndpointSlice", metadata, addressType, endpoints };
}

function checkPorts(ports: Field<discovery.EndpointPort>[]): void {
  checkUnique(ports.map((port) => port.get("name")));
  for (const port of ports) {
    checkText(port.get("name"), DNS_LABEL);
    checkPort(port.get("port"));
  }
}
