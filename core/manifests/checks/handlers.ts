import type { Container, LifecycleHandler, Probe } from "../../model/pod";
import { PROBE_TYPES, type ProbeType } from "../../model/probe";
import { didYouMean, quoted } from "../diagnostics";
import type { Field } from "../field";
import { checkOneOf, checkPort, checkPortOrName, checkRange, PORT_NAME, requireText, type TextRule } from "./rules";

const HEADER_NAME: TextRule = { test: (text) => /^[-A-Za-z0-9]+$/.test(text), wanted: 'letters, digits and "-"' };
const PROBE_COUNTS = [
  "initialDelaySeconds",
  "timeoutSeconds",
  "periodSeconds",
  "successThreshold",
  "failureThreshold",
] as const;

/** Checks a container's probes and hooks. */
export function checkHandlers(container: Field<Container>, runsToEnd: boolean, graceSeconds: number): void {
  const portNames = (container.value?.ports ?? []).flatMap(({ name }) => name || []);
  const probes = PROBE_TYPES.map((type) => [type, container.get(`${type}Probe`)] as const);
  const lifecycle = container.get("lifecycle");
  if (runsToEnd) {
    for (const field of [lifecycle, ...probes.map(([, probe]) => probe)].filter(({ present }) => present)) {
      field.error("is not allowed on an init container. Remove it, or make this a sidecar with restartPolicy: Always");
    }
    return;
  }
  for (const [type, probe] of probes) if (probe.present) checkProbe(probe, type, portNames);
  for (const hook of [lifecycle.get("postStart"), lifecycle.get("preStop")].filter(({ present }) => present)) {
    checkOneOf(hook, ["exec", "httpGet", "sleep", "tcpSocket"]);
    checkAction(hook, portNames);
    const seconds = hook.get("sleep").get("seconds");
    checkRange(seconds, 0);
    if ((seconds.value ?? 0) > graceSeconds) {
      seconds.error(`is longer than the grace period of ${graceSeconds}s. Raise terminationGracePeriodSeconds`);
    }
  }
}

function checkProbe(probe: Field<Probe>, type: ProbeType, portNames: string[]): void {
  checkOneOf(probe, ["exec", "httpGet", "tcpSocket", "grpc"]);
  checkAction(probe, portNames);
  checkPort(probe.get("grpc").get("port"));
  for (const key of PROBE_COUNTS) checkRange(probe.get(key), 0);
  if (type !== "readiness" && (probe.value?.successThreshold ?? 1) > 1) {
    probe.get("successThreshold").error(`must be 1 for a ${type} probe. Remove it`);
  }
  const grace = probe.get("terminationGracePeriodSeconds");
  if (type === "readiness" && grace.present) grace.error("is not allowed: a readiness probe stops nothing. Remove it");
  else checkRange(grace, 1);
}

function checkAction(handler: Field<Probe> | Field<LifecycleHandler>, portNames: string[]): void {
  const action = handler.holding<Pick<Probe, "exec" | "httpGet" | "tcpSocket">>(handler.value);
  const exec = action.get("exec");
  if (exec.present && !exec.value?.command?.length) exec.get("command").error("is required. Add the command to run");
  for (const port of [action.get("httpGet").get("port"), action.get("tcpSocket").get("port")]) {
    if (!port.present) continue;
    checkPortOrName(port);
    if (typeof port.value === "string" && PORT_NAME.test(port.value) && !portNames.includes(port.value)) {
      const advice = didYouMean(port.value, portNames, "Give its number, or name it under ports");
      port.error(`this container has no port named ${quoted(port.value)}. ${advice}`);
    }
  }
  for (const header of action.get("httpGet").get("httpHeaders").items()) {
    requireText(header.get("name"), HEADER_NAME);
    if (/[^\t\P{Cc}]/u.test(header.value?.value ?? "")) {
      header.get("value").error("holds a line break or a control character, which a header cannot carry. Remove it");
    }
  }
}
