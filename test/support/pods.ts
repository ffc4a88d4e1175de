import { stringify } from "yaml";
import type { Container, PodSpec } from "../../core/model/pod";
import { TEST_IMAGE } from "../../scripts/lab/busybox";

/** Waits for ever, and ends at once on SIGTERM. */
export const IDLE = "trap 'exit 0' TERM; while :; do sleep 3600 & wait $!; done";

export function shell(name: string, script: string, more: Partial<Container> = {}): Container {
  return { name, image: TEST_IMAGE, command: ["sh", "-c", script], ...more };
}

export function idle(name = "main", more: Partial<Container> = {}) {
  return shell(name, IDLE, more);
}

/** Answers "hello" over HTTP. */
export function webServer(name = "web", port = 8080, more: Partial<Container> = {}) {
  return shell(name, `httpd -p ${port} -h /www; ${IDLE}`, { ports: [{ containerPort: port }], ...more });
}

/** One idle container, unless the spec has its own. */
export function pod(name: string, spec: Partial<PodSpec> = {}, metadata: object = {}) {
  return { apiVersion: "v1", kind: "Pod", metadata: { name, ...metadata }, spec: { containers: [idle()], ...spec } };
}

/** Runs one script, once. */
export function oneShot(name: string, script: string, spec: Partial<PodSpec> = {}) {
  return pod(name, { restartPolicy: "Never", containers: [shell("main", script)], ...spec });
}

export function configMap(name: string, data: Record<string, string>) {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data };
}

export function secret(name: string, stringData: Record<string, string>, type = "Opaque") {
  return { apiVersion: "v1", kind: "Secret", metadata: { name }, type, stringData };
}

/** Text stays as it is; objects become YAML documents. */
export function manifestText(content: string | object | object[]) {
  if (typeof content === "string") return content;
  return [content]
    .flat()
    .map((object) => stringify(object, { version: "1.1", aliasDuplicateObjects: false }))
    .join("---\n");
}
