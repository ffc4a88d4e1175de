import { readManifest } from "../../core/manifests/read";
import type { Declaration } from "../../core/model/manifest";
import { claim } from "../support/claims";
import { configMap, manifestText, secret } from "../support/pods";
import { service } from "../support/services";
import { job } from "../support/workloads";

/** All apps run this tag, which the user builds again and again. */
export const BUILT_IMAGE = "built:1";
/** This app is a Helm release. */
export const RELEASE = "wiki";
/** The release's Secret gets a new password each time that its chart is rendered. */
export const GENERATED_SECRET = "generated";
export const HOOKS = { setup: "pre-install", seed: "post-install", migrate: "pre-upgrade", smoke: "post-upgrade" };

export interface Tier {
  kind: string;
  name: string;
  /** The tier's pods show this in their `subdomain`. */
  version: number;
  replicas: number;
  probed: boolean;
  /** As a Deployment it says `maxUnavailable: 0`, which lets even two of its writers run together. */
  surges: boolean;
}

/** A Design is what one app's folder or chart has now. */
export interface Design {
  app: string;
  namespace: string;
  /** This begins each name. Two apps with no prefix clash if they are in one namespace. */
  prefix: string;
  /** Each edit gives a new version, which the hooks' pods show. */
  version: number;
  /** The web tier reads a ConfigMap whose name has its version, and a Secret. */
  web: Tier;
  /** The database writes to a claim. */
  db?: Tier;
  /** The Job has the name of the web tier. */
  jobVersion?: number;
}

/** render returns an app's objects, as `kustomize build` or `helm template` would. */
export function render(design: Design, password: string): Declaration[] {
  const { app, namespace, prefix, web, db, jobVersion } = design;
  const [settings, token] = [`${prefix}settings${web.version}`, app === RELEASE ? GENERATED_SECRET : `${prefix}token`];
  const envFrom = [{ configMapRef: { name: settings } }, { secretRef: { name: token } }];
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: `${prefix}data` } }];
  const volumeMounts = [{ name: "data", mountPath: "/data" }];
  const objects = [
    configMap(settings, { VERSION: `v${web.version}` }),
    secret(token, { PASSWORD: app === RELEASE ? password : `of ${app}` }),
    ...served(`${prefix}web`, prefix, web, { envFrom }),
    ...(db ? [claim(`${prefix}data`), ...served(`${prefix}db`, prefix, db, { volumeMounts }, volumes)] : []),
    ...(jobVersion === undefined ? [] : [job(prefix + web.name, { backoffLimit: 1 }, podSpec(jobVersion))]),
    ...(app === RELEASE ? Object.keys(HOOKS).map((name) => hook(name, design.version)) : []),
  ];
  const ofHelm = { "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": app };
  const labels = app === RELEASE ? ofHelm : undefined;
  const text = manifestText(objects.map((one) => ({ ...one, metadata: { ...one.metadata, labels } })));
  const { declarations, errors } = readManifest(Buffer.from(text), { origin: app, namespace, validate: "strict" });
  if (errors.length > 0) throw new Error(JSON.stringify(errors));
  return declarations;
}

export function describeDesign({ namespace, prefix, version, web, db, jobVersion }: Design): string {
  const tier = (one?: Tier) => one && `${one.kind} ${prefix}${one.name}*${one.replicas} v${one.version}`;
  const parts = [tier(web), tier(db), jobVersion !== undefined && `Job v${jobVersion}`];
  return `v${version} in ${namespace}: ${parts.filter(Boolean).join(", ")}`;
}

function podSpec(version: number, container: object = {}) {
  const containers = [{ name: "app0", image: BUILT_IMAGE, ...container }];
  return { subdomain: `v${version}`, terminationGracePeriodSeconds: 8, containers };
}

/** served returns a tier's workload, and a Service that keeps its name when the tier is renamed. */
function served(role: string, prefix: string, tier: Tier, container: object, volumes?: object[]) {
  const { kind, version, replicas, probed } = tier;
  const [name, labels] = [prefix + tier.name, { role }];
  const readinessProbe = probed ? { exec: { command: ["check"] }, initialDelaySeconds: 3 } : undefined;
  const spec = { ...podSpec(version, { ...container, readinessProbe }), restartPolicy: "Always", volumes };
  const strategy =
    kind === "Deployment" && tier.surges ? { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } : undefined;
  const template = { metadata: { labels }, spec };
  return [
    service(role, { selector: labels }),
    {
      apiVersion: "apps/v1",
      kind,
      metadata: { name },
      spec: { replicas, strategy, selector: { matchLabels: labels }, template },
    },
  ];
}

function hook(name: string, version: number) {
  const metadata = { name, annotations: { "helm.sh/hook": HOOKS[name] } };
  return name === "smoke"
    ? { apiVersion: "v1", kind: "Pod", metadata, spec: { ...podSpec(version), restartPolicy: "Never" } }
    : { ...job(name, { backoffLimit: 1 }, podSpec(version)), metadata };
}
