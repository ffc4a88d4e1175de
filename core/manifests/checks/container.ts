import type { Container } from "../../model/pod";
import type { Field } from "../field";
import { checkEnvironment } from "./environment";
import { checkHandlers } from "./handlers";
import { checkResources } from "./resources";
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
