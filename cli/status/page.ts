import { SECOND, systemClock, withDeadline } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { nearest, plural, printable } from "../../core/lib/text";
import { formatDiagnostic } from "../../core/model/manifest";
import { WORKLOAD_ANNOTATION } from "../../core/model/pod";
import type { PodView, Snapshot, WorkloadView } from "../../core/model/view";
import { findPod, labelOf, podsOfWorkload, workloadsNamed } from "../pod-names";
import { measure, type PodUsage } from "../top/usage";
import { describeNode } from "./describe-node";
import { describePod } from "./describe-pod";
import { describeWorkload } from "./describe-workload";
import { diagnose, syncProblemOf, withoutAgent } from "./diagnosis";
import { chooseEvents } from "./event-choice";
import { pastPodsOf, withHintOfPast } from "./past-pods";
import {
  type Content,
  chooseNamed,
  inScope,
  listing,
  type Notice,
  onlyNames,
  type Page,
  type PageContext,
  type Query,
  scopeOf,
} from "./query";
import { eventTable, podTable, serviceTable, type TableOptions } from "./resource-tables";
import { serviceNotices, withClosedPorts } from "./service-notices";
import { staleNotices } from "./stale-notices";
import { successorNoun, summarize } from "./summary";
import { formatTable } from "./table";
import { workloadTable, workloadWarnings } from "./workload-table";

/** Usage is measured over two CFS periods, the time in which the kernel enforces a CPU limit. */
const USAGE_WINDOW_MS = 200;
const USAGE_TIMEOUT_MS = 2 * SECOND;

export async function buildPage(query: Query, context: PageContext): Promise<Page> {
  const content = onlyNames(query, await CONTENTS[query.topic](query, context));
  return { ...content, ...nodeNotices(context.snapshot, content.notices ?? []) };
}

/** Adds what every page says: that no agent runs, that the engine is away, and which manifests have problems. */
export function nodeNotices(snapshot: Snapshot, notices: Notice[]): Pick<Page, "problems" | "notices"> {
  const { agentRunning, engineError, problems } = snapshot;
  const all = [...notices];
  if (!agentRunning) {
    all.push({
      label: "note",
      text: "no agent is running, so nothing restarts or probes pods. Start one with `podwright run`.",
    });
  }
  if (engineError) all.push({ label: "error", text: `${engineError}\nPods are shown as they were last seen.` });
  return {
    problems: problems.map((one) => ({
      text: printable(formatDiagnostic(one)),
      isWarning: one.severity === "warning",
    })),
    notices: all,
  };
}

const CONTENTS: Record<Query["topic"], (query: Query, context: PageContext) => Promise<Content>> = {
  async pods(query, { node, snapshot, now, paint, width }) {
    const { agentRunning } = snapshot;
    const selected = await withHintOfPast(query, node, () => selectPods(query, snapshot));
    const views = selected.map((view) => (agentRunning ? view : withoutAgent(view)));
    const pods = views.map(({ pod }) => pod);
    const table = podTable(pods, tableOptionsOf(query, now));
    const items = new Map(pods.map((pod) => [pod.metadata.uid, pod]));
    const advises = pods.length > 0 && !query.asData && !query.namesOnly && !snapshot.engineError;
    const stale = advises ? await staleNotices(node, ({ uid }) => items.has(uid)) : [];
    const [workload] =
      query.names.length === 1 ? query.names.flatMap((name) => wholeWorkload(query, snapshot, name)) : [];
    if (workload && !query.wide) {
      const past = await pastPodsOf(query, node, workload.namespace, labelOf(workload));
      const lines = describeWorkload({ workload, views, table, past, agentRunning, now, paint, width });
      return { lines, table, data: workload, items, notices: stale };
    }
    const single = query.names.length === 1 ? views[0] : undefined;
    const data = single?.pod ?? { apiVersion: "v1", kind: "PodList", metadata: {}, items: pods };
    if (single && !query.wide) {
      const [events, usage, app, past] = await Promise.all([
        node.events(single.pod.metadata.uid),
        advises ? usageOf(node, single) : undefined,
        query.asData || query.namesOnly ? undefined : appOf(node, single),
        pastPodsOf(query, node, single.pod.metadata.namespace, `pod/${single.pod.metadata.name}`),
      ]);
      const lines = describePod({ view: single, app, events, usage, past, agentRunning, now, paint, width });
      const notices = [...warningNotices(single), ...siblingNotice(query, single, snapshot), ...stale];
      return { lines, table, data, items, notices };
    }
    const notices =
      pods.length === 0
        ? [noPods(query, snapshot)]
        : views.flatMap((view) => [...warningNotices(view), ...syncNotice(view), ...editNotice(view, now)]);
    const listed = query.names.length === 0 && !query.selector ? selectWorkloads(query, snapshot) : [];
    const warnings = workloadWarnings(listed, snapshot.agentRunning);
    return {
      lines: formatTable(table, paint, width),
      table,
      data,
      items,
      notices: [...notices, ...warnings, ...failedRoutesNotice(query, snapshot), ...stale],
    };
  },

  async workloads(query, { snapshot, now, ...look }) {
    const workloads = selectWorkloads(query, snapshot);
    const table = workloadTable(workloads, tableOptionsOf(query, now));
    const content = listing(query, "workloads", workloads, table, look);
    return { ...content, notices: [...(content.notices ?? []), ...workloadWarnings(workloads, snapshot.agentRunning)] };
  },

  async events(query, { node, snapshot, now, ...look }) {
    const events = await chooseEvents(query, { node, now }, (asked) => selectPods(asked, snapshot));
    return listing(query, "events", events, eventTable(events, { ...tableOptionsOf(query, now), pods: true }), look);
  },

  async services(query, { node, snapshot, now, ...look }) {
    const present = snapshot.services.filter(({ namespace }) => inScope(query, namespace));
    const names = query.names.map((typed) => typed.replace(/^(svc|services?)\//, ""));
    const chosen = chooseNamed({ ...query, names }, present, {
      noun: "service",
      listedBy: "podwright status --services",
    });
    const services = await withClosedPorts(chosen, snapshot, node);
    const content = listing(query, "services", services, serviceTable(services, tableOptionsOf(query, now)), look);
    return { ...content, notices: [...(content.notices ?? []), ...serviceNotices(services)] };
  },

  routes: async (query, context) => (await import("./routes-page")).routesContent(query, context),
  apps: async (query, context) => (await import("./apps-page")).appsContent(query, context),
  configmaps: async (query, context) => (await import("./configs-page")).configsContent(query, context),
  secrets: (query, context) => CONTENTS.configmaps(query, context),

  async node(_query, { node, now, paint }) {
    const report = await node.report();
    return { lines: describeNode(report, now, paint), data: report, items: new Map([["node", report]]) };
  },
};

async function appOf(node: PageContext["node"], { pod }: PodView): Promise<string | undefined> {
  return (await node.inventory()).objects.find(({ podUids }) => podUids.includes(pod.metadata.uid))?.app;
}

/** Measures a pod's usage for its description. On an error or a timeout the description goes without it. */
async function usageOf(node: PageContext["node"], view: PodView): Promise<PodUsage | undefined> {
  const deadline = { what: "measuring", timeoutMs: USAGE_TIMEOUT_MS };
  const measured = withDeadline(systemClock, deadline, () => measure(node, [view], systemClock, USAGE_WINDOW_MS));
  return (await measured.catch(() => []))[0];
}

function selectPods(query: Query, snapshot: Snapshot): PodView[] {
  const { names, namespace = "default", selector } = query;
  // findPod's notice is silenced: the page names the chosen pod, and a watch would repeat the notice at each redraw.
  const podsNamed = (name: string): PodView[] => {
    const [workload] = wholeWorkload(query, snapshot, name);
    return workload ? podsOfWorkload(snapshot, workload) : [findPod(snapshot, namespace, name, () => {})];
  };
  if (names.length > 0) return [...new Set(names.flatMap(podsNamed))];
  return snapshot.pods.filter(
    ({ pod }) => inScope(query, pod.metadata.namespace) && (selector?.(pod.metadata.labels) ?? true),
  );
}

/** Returns the workload that `KIND/NAME` means, except for JSON and YAML, where that name stands for one pod. */
function wholeWorkload({ namespace = "default", asData }: Query, snapshot: Snapshot, typed: string): WorkloadView[] {
  return typed.includes("/") && !asData ? workloadsNamed(snapshot, namespace, typed) : [];
}

function selectWorkloads(query: Query, snapshot: Snapshot): WorkloadView[] {
  const { names, namespace = "default", selector } = query;
  const present = snapshot.workloads.filter((one) => inScope(query, one.namespace));
  if (names.length === 0) return present.filter(({ labels }) => selector?.(labels) ?? true);
  const named = names.flatMap((typed) => {
    const found = workloadsNamed(snapshot, namespace, typed);
    if (found.length > 0) return found;
    const [near] = nearest(typed, typed.includes("/") ? present.map(labelOf) : present.map(({ name }) => name));
    const hint = near ? `Did you mean ${near}?` : "`podwright status --workloads -A` lists them.";
    throw new Failure("not-found", `no workload "${typed}"${scopeOf(query)}. ${hint}`);
  });
  return [...new Set(named)];
}

function noPods(query: Query, { pods }: Snapshot): Notice {
  const elsewhere = pods.filter(({ pod }) => !inScope(query, pod.metadata.namespace)).length;
  const hint = elsewhere > 0 ? ` Other namespaces have ${plural(elsewhere, "pod")}: add -A.` : "";
  return { label: "note", text: `no ${query.selector ? "matching " : ""}pods${scopeOf(query)}.${hint}` };
}

/** Lists a workload's other pods when its name was resolved to the healthiest one, which would hide their problems. */
function siblingNotice({ names: [typed = ""] }: Query, { pod: { metadata } }: PodView, { pods }: Snapshot): Notice[] {
  const workload = metadata.annotations?.[WORKLOAD_ANNOTATION];
  if (!workload || typed.split("/").at(-1) === metadata.name) return [];
  const others = pods
    .map(({ pod }) => pod)
    .filter(
      ({ metadata: { namespace, name, annotations } }) =>
        namespace === metadata.namespace && name !== metadata.name && annotations?.[WORKLOAD_ANNOTATION] === workload,
    )
    .map((pod) => {
      const { status, ready, total } = summarize(pod);
      return `${pod.metadata.name} (${ready}/${total} ${status})`;
    });
  return others.length === 0 ? [] : [{ label: "note", text: `${workload} also has ${others.join(", ")}.` }];
}

function failedRoutesNotice(query: Query, { routes = [] }: Snapshot): Notice[] {
  const failed = routes.filter(({ owner, state }) => state === "Failed" && inScope(query, owner.namespace));
  if (failed.length === 0 || query.names.length > 0 || query.selector) return [];
  return [
    { label: "warning", text: `${plural(failed.length, "route")} cannot be served. See: podwright status --routes` },
  ];
}

function warningNotices({ pod, warnings = [] }: PodView): Notice[] {
  return warnings.map((text) => ({ label: "warning", text: printable(`pod ${pod.metadata.name}: ${text}`) }));
}

function syncNotice(view: PodView): Notice[] {
  return syncProblemOf(view, view.pod.metadata.name).map((text) => ({ label: "warning", text }));
}

function editNotice({ pod, successor }: PodView, now: number): Notice[] {
  if (!successor) return [];
  const what = successorNoun(pod) === "edit" ? "an edit" : "a replacement";
  const describe = (view: PodView): string =>
    [`${what} of ${printable(pod.metadata.name)} is waiting to take its place.`, ...diagnose(view, now)].join(" ");
  // The key leaves out countdowns and pull progress, so that a watch does not repeat the notice.
  const pulls = Object.entries(successor.pulls).map(([image, pull]) => [image, { ...pull, totalBytes: 0 }]);
  const key = describe({ ...withoutAgent(successor), pulls: Object.fromEntries(pulls) });
  return [{ label: "note", text: describe(successor), key }];
}

function tableOptionsOf({ namespace, wide }: Query, now: number): TableOptions {
  return { namespaces: namespace === undefined, wide, now };
}
