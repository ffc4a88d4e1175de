import type { EnvVar } from "kubernetes-types/core/v1";
import type { NodeObject, Service } from "../model/manifest";
import type { Container } from "../model/pod";
import { FRONT_DOOR, type FrontDoorSettings, type FrontDoorSetup, PROXY_CONTAINER } from "../model/route";
import { PORT_ADVICE_ANNOTATION } from "../model/service";
import { SYSTEM_FILES, SYSTEM_NAMESPACE, systemDeployment } from "../system/objects";
import { acmeParts } from "./certificates/acme-parts";
import { acmeSetup } from "./certificates/acme-setup";
import { ENTRY_POINTS, type RouteObjects } from "./plan";
import { READY_PATH, ROUTES_FOLDER } from "./proxy-file";
import { planRoutes } from "./routes/plan-routes";

/** k3s gives its Traefik the first label, so NetworkPolicies that were written for k3s fit. */
const LABELS = { "app.kubernetes.io/name": "traefik", "app.kubernetes.io/instance": FRONT_DOOR };

const PORT_ADVICE = "Free it, choose other ports with --ingress-ports, or turn the front door off with --ingress off";

/** Traefik's `buffering` writes a body of more than 1 MiB to a file in `/tmp`. */
const BUFFERS = { name: "buffers", emptyDir: {} };

const STATIC_CONFIG = [
  "--global.checkNewVersion=false",
  "--global.sendAnonymousUsage=false",
  "--log.noColor=true",
  ...Object.entries(ENTRY_POINTS).map(([name, port]) => `--entryPoints.${name}.address=:${port}`),
  // This limit is for a whole request, and Traefik's 60 s would cut uploads and gRPC streams.
  ...["web", "websecure"].map((name) => `--entryPoints.${name}.transport.respondingTimeouts.readTimeout=24h`),
  `--providers.file.directory=${SYSTEM_FILES.mountPath}/${ROUTES_FOLDER}`,
  "--providers.file.watch=true",
  // With Traefik's 2 s, each step of a rollout would wait that long.
  "--providers.providersThrottleDuration=10ms",
  // These two are reached only through routers of the file.
  "--ping.manualRouting=true",
  "--api.dashboard=false",
];

/** Go then collects its garbage half as often, which gives more requests a second for some MiB. */
const FEWER_COLLECTIONS = { name: "GOGC", value: "200" };

/** frontDoorObjects returns the proxy's Deployment and Service, or nothing if no route is for the front door. */
export function frontDoorObjects(declared: RouteObjects, setup: FrontDoorSetup): NodeObject[] {
  const { settings } = setup;
  if (planRoutes(declared, settings).routes.every(({ routers }) => routers.length === 0)) return [];
  const hasService = setup.hasServiceAddresses();
  const acme = acmeSetup(declared, settings);
  const { objects, annotations, env, volumes, volumeMounts } = acmeParts(acme);
  const config = [...STATIC_CONFIG, ...acme.args].map(asVariable);
  const container = {
    ...proxyContainer(settings, hasService),
    env: [...env, ...config, FEWER_COLLECTIONS],
    volumeMounts: [{ name: BUFFERS.name, mountPath: "/tmp" }, ...volumeMounts],
  };
  const deployment = systemDeployment({
    name: FRONT_DOOR,
    labels: LABELS,
    annotations,
    container,
    spec: { volumes: [BUFFERS, ...volumes] },
  });
  return [deployment, ...objects, ...(hasService ? [proxyService(settings)] : [])];
}

/**
 * asVariable turns a flag of Traefik's into its variable. Traefik reads either flags or variables, and the key of an ACME
 * account binding must not be a flag, which every user of the machine can see.
 */
function asVariable(flag: string): EnvVar {
  const [, option = "", value] = /^--([^=]+)=(.*)$/s.exec(flag) ?? [];
  return { name: `TRAEFIK_${option.replaceAll(".", "_").toUpperCase()}`, value };
}

function publicPorts({ httpPort, httpsPort }: FrontDoorSettings) {
  return [
    { name: "web", port: httpPort, targetPort: ENTRY_POINTS.web },
    { name: "websecure", port: httpsPort, targetPort: ENTRY_POINTS.websecure },
  ];
}

function proxyContainer(settings: FrontDoorSettings, hasService: boolean): Container {
  // The port opens before the routes are loaded, so the probes ask a router of the file.
  const probe = {
    httpGet: { port: ENTRY_POINTS.internal, path: READY_PATH },
    initialDelaySeconds: 0,
    timeoutSeconds: 5,
  };
  return {
    name: PROXY_CONTAINER,
    image: settings.image,
    command: ["traefik"],
    ports: publicPorts(settings).map(({ name, port, targetPort }) => ({
      name,
      containerPort: targetPort,
      ...(!hasService && { hostPort: port }),
    })),
    startupProbe: { ...probe, periodSeconds: 1, failureThreshold: 30 },
    livenessProbe: { ...probe, periodSeconds: 10 },
  };
}

function proxyService(settings: FrontDoorSettings): Service {
  const annotations = { [PORT_ADVICE_ANNOTATION]: PORT_ADVICE };
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { namespace: SYSTEM_NAMESPACE, name: FRONT_DOOR, labels: LABELS, annotations },
    spec: {
      type: "LoadBalancer",
      allocateLoadBalancerNodePorts: false,
      selector: LABELS,
      ports: publicPorts(settings),
    },
  };
}
