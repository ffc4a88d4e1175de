import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../../../core/lib/digest";
import { claim, mounting } from "../claims";
import { configMap, manifestText, secret } from "../pods";
import { service } from "../services";
import { replicated } from "../workloads";

/** `shop` and `blog` have the same names in two namespaces. `shop` and `wiki` share a namespace. */
export const APPS = [
  { name: "shop", namespace: "default", prefix: "", replicas: 2, port: 30101, adminPort: 30111 },
  { name: "blog", namespace: "blog", prefix: "", replicas: 2, port: 30102, adminPort: 30112 },
  { name: "wiki", namespace: "default", prefix: "wiki-", replicas: 1, port: 30103, adminPort: 30113 },
];
export type App = (typeof APPS)[number];

/** A Spec holds all that differs between two states of an app's folder. */
export interface Spec {
  version: number;
  /** The web server of this version exits at once. */
  broken: boolean;
  webName: string;
  database: { kind: string; name: string };
  /** The folder also has a Deployment, a Service and a Secret called `admin`. */
  hasAdmin: boolean;
}

export const BASE_IMAGE = "localhost/three-apps:1";
export const webImageOf = ({ name }: App) => `localhost/three-apps-${name}:1`;

const NOBODY = 65534;
const EACH_SECOND = { initialDelaySeconds: 0, periodSeconds: 1, timeoutSeconds: 5 };

/** The pods are labelled by their tier, so a Service selects them under any name of the workload. */
function workload(kind: string, name: string, tier: string, spec: object, podSpec: object) {
  return { ...replicated(kind, tier, spec, podSpec), metadata: { name } };
}

const nodePort = (name: string, port: number) =>
  service(name, { type: "NodePort", ports: [{ port: 80, targetPort: 8080, nodePort: port }] });

function webTier(app: App, { version, broken, webName }: Spec) {
  const { prefix, replicas } = app;
  const data = { APP: app.name, VERSION: `${version}`, BROKEN: `${broken}`, PGHOST: `${prefix}db` };
  const settings = `${prefix}settings-${digest(JSON.stringify(data)).slice(0, 10)}`;
  const container = {
    name: "web",
    image: webImageOf(app),
    command: ["web"],
    envFrom: [{ configMapRef: { name: settings } }],
    readinessProbe: { httpGet: { port: 8080, path: "/healthz" }, ...EACH_SECOND },
  };
  const podSpec = { containers: [container], terminationGracePeriodSeconds: 5 };
  return [
    configMap(settings, data),
    workload("Deployment", prefix + webName, `${prefix}web`, { replicas }, podSpec),
    nodePort(`${prefix}web`, app.port),
  ];
}

function databaseTier({ prefix }: App, { database: { kind, name } }: Spec) {
  const tier = `${prefix}db`;
  const container = {
    name: "postgres",
    image: BASE_IMAGE,
    command: ["database"],
    securityContext: { runAsUser: NOBODY },
    // A command each second would cost more than the load, so it is only run until it first succeeds.
    startupProbe: { exec: { command: ["pg_isready"] }, failureThreshold: 60, ...EACH_SECOND },
    readinessProbe: { tcpSocket: { port: 5432 }, ...EACH_SECOND },
  };
  const spec = kind === "StatefulSet" ? { serviceName: tier } : {};
  return [
    claim(`${prefix}data`, { accessModes: ["ReadWriteOnce"] }),
    workload(kind, prefix + name, tier, spec, mounting(`${prefix}data`, container)),
    service(tier, { ports: [{ port: 5432 }] }),
  ];
}

function adminTier({ prefix, adminPort }: App) {
  const name = `${prefix}admin`;
  const container = {
    name: "admin",
    image: BASE_IMAGE,
    command: ["web"],
    envFrom: [{ secretRef: { name } }],
    readinessProbe: { httpGet: { port: 8080, path: "/healthz" }, ...EACH_SECOND },
  };
  return [
    secret(name, { TOKEN: "not-a-real-token" }),
    replicated("Deployment", name, {}, { containers: [container], terminationGracePeriodSeconds: 5 }),
    nodePort(name, adminPort),
  ];
}

export const folderOf = ({ name }: App) => join(name, "k8s");

/** writeFolder makes the app's folder beneath `root` hold this spec and nothing else. */
export function writeFolder(root: string, app: App, spec: Spec) {
  const folder = join(root, folderOf(app));
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const tiers = {
    web: webTier(app, spec),
    db: databaseTier(app, spec),
    ...(spec.hasAdmin && { admin: adminTier(app) }),
  };
  for (const [file, objects] of Object.entries(tiers)) {
    const placed = objects.map((one) => ({ ...one, metadata: { ...one.metadata, namespace: app.namespace } }));
    writeFileSync(join(folder, `${file}.yaml`), manifestText(placed));
  }
}
