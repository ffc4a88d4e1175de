import { dirname } from "node:path";
import { type HostPort, hostPortsOf } from "../../core/admission/admit";
import { isWithin } from "../../core/admission/one-writer";
import { wayBack } from "../../core/apps/way-back";
import type { Revision } from "../../core/model/app";
import type { ImagesByName } from "../../core/model/exact-image";
import { type History, isNoteOf, type RevisionNote } from "../../core/model/history";
import type { AppEntry, ObjectEntry } from "../../core/model/inventory";
import type { ObjectRef } from "../../core/model/manifest";
import { fullName, isFinished, type ObjectName } from "../../core/model/pod";
import { STDIN, withoutClient } from "../../core/model/sync";
import type { PodView, ServiceView, Snapshot, WorkloadView } from "../../core/model/view";
import { readableRuns, runCommand } from "../past-names";
import { type AppHealth, type AppProblem, appProblems, healthOf, type Member, statusOf } from "./app-health";
import { objectLabel } from "./wording";

/** An AppView is what `status --apps` shows of one app, and prints with `-o json`. */
export interface AppView {
  name: string;
  namespaces: string[];
  sources: AppSource[];
  project?: string;
  /** A followed app has no revisions. */
  revision?: number;
  /** This command leads back to the latest earlier revision that was good. */
  rollback?: string;
  health: AppHealth;
  /** The worst comes first. */
  problems: AppProblem[];
  /** The front door serves these. */
  urls: string[];
  addresses: AppAddress[];
  pinnedImages: Image[];
  keptClaims: ObjectName[];
  objects: (ObjectRef & { origin: string; line: number; status?: string; hook?: string[] })[];
  revisions: (Omit<Revision, "images"> & { images: Image[]; happened: Happening[] })[];
}

/** A Happening is one thing that happened to a revision. `logs` is the command that prints the log of a crash. */
export type Happening = Pick<RevisionNote, "type" | "message" | "at" | "count"> & { logs?: string };

export interface Image {
  name: string;
  id: string;
}

export interface AppSource {
  /** This is a file, a folder, a URL or `stdin`. */
  location: string;
  /** An `idle` source was followed, and the running agent does not follow it. */
  state: "synced" | "followed" | "idle";
  release?: string;
}

export interface AppAddress {
  /** An `open` port answers other machines, a `cluster` IP answers pods and this node, and a `name` only pods. */
  reach: "open" | "cluster" | "name";
  /** `*` stands for the node's addresses. */
  host: string;
  port: number;
  protocol: string;
  /** Connections go to this Service, workload or Pod. */
  to: ObjectRef;
}

/** appViews joins the apps' objects with their pods, workloads and Services as the snapshot has them. */
export function appViews(
  apps: AppEntry[],
  objects: ObjectEntry[],
  snapshot: Snapshot,
  history: History = { pods: [], notes: [] },
): AppView[] {
  const members = Map.groupBy(membersOf(objects, snapshot), ({ object }) => object.app);
  const readable = new Set(readableRuns(snapshot, history.pods).map(({ id }) => id.id));
  const happenedAt = (app: string, revision: Revision): Happening[] =>
    history.notes
      .filter((note) => note.app === app && isNoteOf(note, revision))
      .map(({ type, message, at, count, run }) => {
        return { type, message, at, count, logs: run && readable.has(run.id.id) ? runCommand(run) : undefined };
      });
  return apps.map((app) => ({
    ...appView(app, members.get(app.name) ?? [], snapshot.agentRunning, (revision) => happenedAt(app.name, revision)),
    rollback: wayBack(app, history.notes),
  }));
}

function membersOf(objects: ObjectEntry[], snapshot: Snapshot): Member[] {
  const everyPod = snapshot.pods.flatMap((view) => [view, view.successor ?? []].flat());
  const pods = new Map<string, PodView>(everyPod.map((view) => [view.pod.metadata.uid, view]));
  const workloads = new Map<string, WorkloadView>(snapshot.workloads.map((one) => [one.kind + fullName(one), one]));
  const services = new Map<string, ServiceView>(snapshot.services.map((one) => [fullName(one), one]));
  const routes = Map.groupBy(snapshot.routes ?? [], ({ owner }) => owner.kind + fullName(owner));
  return objects.map((object) => ({
    object,
    routes: routes.get(object.kind + fullName(object)) ?? [],
    pods: object.podUids.flatMap((uid) => pods.get(uid) ?? []),
    workload: workloads.get(object.kind + fullName(object)),
    service: object.kind === "Service" ? services.get(fullName(object)) : undefined,
  }));
}

function appView(
  app: AppEntry,
  members: Member[],
  agentRunning: boolean,
  happenedAt: (revision: Revision) => Happening[],
): AppView {
  const { name, project, revisions, keptClaims } = app;
  const objects = members.map(({ object }) => object);
  const problems = appProblems(app, members, agentRunning);
  const addresses = members.flatMap(addressesOf);
  const served = members.flatMap(({ routes }) => routes).filter(({ state }) => state !== "NotServed");
  return {
    name,
    namespaces: [...new Set([...objects, ...keptClaims].flatMap(({ namespace }) => namespace || []))].sort(),
    sources: sourcesOf(objects, agentRunning),
    project,
    revision: revisions.at(-1)?.number,
    health: healthOf(problems),
    problems,
    urls: [...new Set(served.map(({ url }) => url))],
    addresses: ["open", "cluster", "name"].flatMap((reach) => addresses.filter((one) => one.reach === reach)),
    pinnedImages: imageList(objects.map(({ pinnedImages = {} }) => pinnedImages)),
    keptClaims,
    objects: members.map((member) => {
      const { source, file, line, hook } = member.object;
      return {
        ...refOf(member.object),
        origin: file ?? source.origin,
        line,
        status: statusOf(member),
        hook: hook?.events,
      };
    }),
    revisions: revisions.map((revision) => ({
      ...revision,
      images: imageList(Object.values(revision.images)),
      happened: happenedAt(revision),
    })),
  };
}

function refOf({ kind, namespace, name }: ObjectRef): ObjectRef {
  return { kind, namespace, name };
}

function imageList(groups: ImagesByName[]): Image[] {
  const images = groups.flatMap((group) => Object.entries(group).map(([name, { id }]) => ({ name, id })));
  return [...new Map(images.map((image) => [`${image.name} ${image.id}`, image]))]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, image]) => image);
}

function sourcesOf(objects: ObjectEntry[], agentRunning: boolean): AppSource[] {
  const stateOf = ({ source, followed }: ObjectEntry): AppSource["state"] =>
    source.kind === "sync" ? "synced" : followed || !agentRunning ? "followed" : "idle";
  return [...Map.groupBy(objects, stateOf)].flatMap(([state, alike]) =>
    [...Map.groupBy(alike, ({ release }) => release)].flatMap(([release, own]) =>
      locationsOf(own.map(({ source }) => source.origin)).map((location) => ({ location, state, release })),
    ),
  );
}

/** locationsOf puts a folder in place of the files in and below it, if there are several. Stdin comes last. */
export function locationsOf(origins: string[]): string[] {
  const distinct = [...new Set(origins)];
  const files = distinct.filter((origin) => origin.startsWith("/") || withoutClient(origin));
  const folders = [...new Set(files.map(dirname))].sort((a, b) => a.length - b.length);
  const grouped = Map.groupBy(files, (file) => folders.find((folder) => isWithin(file, folder)) ?? file);
  const paths = [...grouped].flatMap(([folder, within]) => (within.length > 1 ? folder : within));
  const urls = distinct.filter((origin) => !files.includes(origin) && origin !== STDIN);
  return [...paths.sort(), ...urls.sort(), ...distinct.filter((origin) => origin === STDIN)];
}

function addressesOf({ object, service, pods }: Member): AppAddress[] {
  const to = refOf(object);
  const open = ({ address = "*", port, protocol }: HostPort): AppAddress => ({
    reach: "open",
    host: address,
    port,
    protocol,
    to,
  });
  if (!service) {
    const started = pods.filter(({ pod, sandbox }) => sandbox && !isFinished(pod.status));
    const addresses = started.flatMap(({ pod }) => hostPortsOf(pod).map(open));
    return [...new Map(addresses.map((address) => [addressText(address), address])).values()];
  }
  const { openPorts, clusterIP, portMappings, type, name } = service;
  if (type === "ExternalName") return [];
  const inner = portMappings.map(({ port, protocol, targetPort }): AppAddress => {
    if (clusterIP && clusterIP !== "None") return { reach: "cluster", host: clusterIP, port, protocol, to };
    // A name leads straight to the pods, so nothing maps its port.
    return { reach: "name", host: name, port: typeof targetPort === "number" ? targetPort : port, protocol, to };
  });
  return [...openPorts.map(open), ...inner];
}

/** Returns text such as `*:8080` or `10.96.0.5:53/UDP`. */
export function addressText({ host, port, protocol }: AppAddress): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}${protocol === "TCP" ? "" : `/${protocol}`}`;
}

/** Returns text such as `/srv/shop/k8s`, `Helm release shop` or `/etc/pods (followed)`. */
export function sourceText({ location, state, release }: AppSource): string {
  const place = !release ? location : `Helm release ${release}${location === STDIN ? "" : ` in ${location}`}`;
  return place + { synced: "", followed: " (followed)", idle: " (no longer followed)" }[state];
}

/** Returns `service/web`, with its namespace if the app has several. */
export function labelIn({ namespaces }: AppView, object: ObjectRef): string {
  return objectLabel(object) + (namespaces.length > 1 && object.namespace ? ` in ${object.namespace}` : "");
}
