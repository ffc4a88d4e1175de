import { renameSync, writeFileSync } from "node:fs";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { isReady } from "../../core/model/pod";
import { attempt, run } from "../../scripts/tool";
import { eventually } from "../support/eventually";
import type { ShownPod } from "../support/node";
import { manifestText } from "../support/pods";

export const CONFIG = "/etc/podwright/config.yaml";
export const MANIFESTS = "/etc/podwright/pods";

export function write(name: string, objects: object | object[]) {
  writeFileSync(`${MANIFESTS}/.draft`, manifestText(objects));
  renameSync(`${MANIFESTS}/.draft`, `${MANIFESTS}/${name}.yaml`);
}

export async function ask(path: string) {
  return (await fetch(`http://localhost${path}`, { unix: "/var/lib/podwright/agent.sock" })).json();
}

export async function podNamed(name: string): Promise<ShownPod> {
  return (await ask("/pods")).items.find(({ metadata }: ShownPod) => metadata.name === name);
}

/** The guest has one slow core, so this asks seldom and waits long. */
export function patiently<T>(check: () => Promise<T>, what: string) {
  const context = async () => (await attempt("journalctl", "--lines=60", "--output=cat")).stdout;
  return eventually(check, { what, context, timeoutMs: 10 * MINUTE, pollMs: 2 * SECOND });
}

export function waitForPod(name: string, condition = ({ status }: ShownPod): unknown => isReady(status)) {
  return patiently(async () => {
    const pod = await podNamed(name);
    if (!condition(pod)) throw new Error(JSON.stringify(pod.status));
    return pod;
  }, `pod ${name}`);
}

export function isGone(name: string) {
  return patiently(async () => !(await podNamed(name)), `pod ${name} to go`);
}

export function containerIdOf({ status }: ShownPod) {
  return status.containerStatuses?.[0]?.containerID?.replace(/^\w+:\/\//, "") ?? "";
}

export async function inPod(name: string, script: string) {
  return (await run("podwright", "exec", name, "--", "sh", "-c", script)).trimEnd();
}
