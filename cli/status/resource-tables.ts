import { formatAge } from "../../core/lib/duration";
import type { PodEvent } from "../../core/model/event";
import type { Pod } from "../../core/model/pod";
import { portText } from "../../core/model/service";
import type { ServiceAddress, ServiceView } from "../../core/model/view";
import type { Style } from "../output";
import { type PodSummary, summarize } from "./summary";
import type { Cell, Table } from "./table";
import { ago } from "./wording";

export const NONE = "<none>";
const UNDER_WAY = /^(Pending|ContainerCreating|PodInitializing|Terminating|NotReady|Init:\d.*|Init:ContainerCreating)$/;

export interface TableOptions {
  namespaces: boolean;
  wide: boolean;
  now: number;
}

/** Tells whether a pod's status word means that it is starting or stopping. */
export function isUnderWay(status: string): boolean {
  return UNDER_WAY.test(status);
}

export function statusCell({ status, ready, total }: PodSummary): Cell {
  let style: Style = isUnderWay(status) ? "yellow" : "red";
  if (status === "Running") style = ready === total ? "green" : "yellow";
  if (status === "Completed" || status === "Succeeded") style = "dim";
  return { text: status, style };
}

export function podTable(pods: Pod[], { namespaces, wide, now }: TableOptions): Table {
  const pick = <T>(namespace: T, always: T[], extra: T[]): T[] => [
    ...(namespaces ? [namespace] : []),
    ...always,
    ...(wide ? extra : []),
  ];
  const rows = pods.map((pod) => {
    const { namespace, name, uid, creationTimestamp = pod.status?.startTime } = pod.metadata;
    const summary = summarize(pod);
    const { ready, total, restarts, lastRestartAt } = summary;
    const restarted = restarts > 0 && lastRestartAt ? `${restarts} (${ago(lastRestartAt, now)})` : String(restarts);
    const age = creationTimestamp ? formatAge(now - Date.parse(creationTimestamp)) : "<unknown>";
    const extra = [pod.status?.podIP || NONE, pod.spec.nodeName || NONE, NONE, readinessGates(pod)];
    const cells = (readyNow: number, status: Cell): Cell[] =>
      pick<Cell>(namespace, [name, `${readyNow}/${total}`, status, restarted, age], extra);
    return {
      key: uid,
      name: `pod/${name}`,
      version: JSON.stringify([ready, summary.status, restarts, wide && extra]),
      cells: cells(ready, statusCell(summary)),
      deletedCells: cells(0, "Deleted"),
    };
  });
  const narrow = { without: wide ? ["NOMINATED NODE", "READINESS GATES", "NODE", "AGE", "RESTARTS"] : [] };
  const always = ["NAME", "READY", "STATUS", "RESTARTS", "AGE"];
  return { header: pick("NAMESPACE", always, ["IP", "NODE", "NOMINATED NODE", "READINESS GATES"]), rows, narrow };
}

function readinessGates({ spec, status }: Pod): string {
  const gates = spec.readinessGates ?? [];
  const met = gates.filter(({ conditionType }) =>
    status?.conditions?.some((condition) => condition.type === conditionType && condition.status === "True"),
  );
  return gates.length === 0 ? NONE : `${met.length}/${gates.length}`;
}

/** A pod's UID returns with a rollback, so the time of an event is part of its identity. */
export function eventKey({ podUid, container, reason, message, firstAt }: PodEvent): string {
  return JSON.stringify([podUid, container, reason, message, firstAt]);
}

/** Without `pods`, the events are those of one pod and do not name it. */
export function eventTable(
  events: PodEvent[],
  { namespaces, now, pods }: Omit<TableOptions, "wide"> & { pods: boolean },
): Table {
  const rows = events.map((event) => {
    const { namespace, podName, container, type, reason, message, count, firstAt, lastAt } = event;
    return {
      key: eventKey(event),
      version: `${count} ${lastAt}`,
      cells: [
        ...(namespaces ? [namespace] : []),
        formatAge(now - lastAt) + (count > 1 ? ` (x${count} over ${formatAge(now - firstAt)})` : ""),
        { text: type, style: type === "Warning" ? "yellow" : undefined } satisfies Cell,
        reason,
        ...(pods ? [podName] : []),
        container ?? "-",
        message,
      ],
    };
  });
  const subject = pods ? ["POD", "CONTAINER"] : ["CONTAINER"];
  return {
    header: [...(namespaces ? ["NAMESPACE"] : []), "LAST SEEN", "TYPE", "REASON", ...subject, "MESSAGE"],
    rows,
    endsInProse: true,
  };
}

export function serviceTable(services: ServiceView[], { namespaces }: TableOptions): Table {
  const list = (addresses: ServiceAddress[]): string =>
    addresses.map(({ ip, pod }) => (pod ? `${ip} (${pod})` : ip)).join(", ") || NONE;
  const rows = services.map((service) => {
    const { namespace, name, ports, ready, notReady, type, clusterIP = NONE, openPorts } = service;
    const open = openPorts.map(
      (port) =>
        `${port.address ? `${port.address}:` : ""}${port.port}->${portText({ ...port, port: port.servicePort })}`,
    );
    const cells = [
      ...(namespaces ? [namespace] : []),
      name,
      ports.join(",") || NONE,
      list(ready),
      list(notReady),
      type,
      clusterIP,
      open.join(",") || NONE,
    ];
    return { key: `${namespace}/${name}`, name: `service/${name}`, version: cells.join("\n"), cells };
  });
  return {
    header: [...(namespaces ? ["NAMESPACE"] : []), "NAME", "PORTS", "READY", "NOT READY", "TYPE", "ADDRESS", "OPEN"],
    rows,
    narrow: "blocks",
  };
}
