import { join } from "node:path";
import { importDebianImage, NGINX } from "../../../scripts/lab/debian-image";
import { findTraefik, importTraefik, TRAEFIK_IMAGE } from "../../../scripts/lab/traefik";
import { run } from "../../../scripts/tool";
import { ingress } from "../../support/ingress";
import { nginxPod } from "../../support/nginx";
import { manifestText, pod } from "../../support/pods";
import { service } from "../../support/services";
import { timeCommand, until } from "../calls";
import { startOneNodeKubernetes } from "../contenders/one-node";
import { startPodwright } from "../contenders/podwright";
import { inTurn } from "../contenders/start";
import { type Equipment, Lab, writeFile } from "../lab";
import type { Measure } from "../measures";
import { type ContenderName, isPodwright, type Options } from "../options";
import type { Results } from "../results";
import { benchPod } from "../workload";
import { ONE_NODE } from "./rollout";

const ROUTES = 200;
const BY_HAND_PORT = 81;
/** Traefik's own provider holds a change back that comes within 2 s of the last. This pause spares it that. */
const BETWEEN_CHANGES_MS = 3000;
const WRK = ["wrk", "--threads=1", "--connections=16", "--duration=1s"];
/** Many short turns share the machine's moods more evenly than a few long ones. */
const TURNS_IN_A_ROUND = 4;

type Apply = (name: string, objects: object[]) => Promise<unknown>;

/** Measures how soon a new host answers when there are 200 routes, and on podwright what its configuration costs a request. */
export async function measureRoutes(equipment: Equipment, name: ContenderName, options: Options, results: Results) {
  const rows: Measure[] = isPodwright(name) ? ["routeLive", "throughFrontDoor", "throughOwnTraefik"] : ["routeLive"];
  await results.measure(isPodwright(name) ? name : ONE_NODE, rows, async (record) => {
    await using lab = new Lab(equipment, 10);
    const { command, cli } = await startNode(lab, name);
    const folder = lab.folder();
    const apply: Apply = (file, objects) =>
      timeCommand([...command, writeFile(join(folder, `${file}.yaml`), manifestText(objects))]);

    const web = benchPod("web");
    Object.assign(web.metadata.labels, { app: "web" });
    const routes = Array.from({ length: ROUTES }, (_, index) =>
      ingress(`site-${index}`, `site-${index}.test`, { to: "web" }),
    );
    await apply("sites", [web, service("web"), ...routes]);
    await untilAnswering(`site-${ROUTES - 1}.test`);
    for (let round = 0; round < options.rounds; round++) {
      await Bun.sleep(BETWEEN_CHANGES_MS);
      const [host, begun] = [`moved-${round}.test`, performance.now()];
      const answered = untilAnswering(host).then(() => record("routeLive", performance.now() - begun));
      await Promise.all([apply("moved", [ingress("moved", host, { to: "web" })]), answered]);
    }
    if (!cli) return;

    await importDebianImage(await lab.engine(), NGINX);
    await apply("fast", [nginxPod("fast", "fast"), service("fast"), ingress("fast", "fast.test")]);
    const { podIP } = JSON.parse(await run(...cli("status", "fast", "-o", "json"))).status;
    // The front door needs no such rule, but other pods on a CNI bridge do.
    await using _rule = await allowForwarding("cni+");
    await apply("by-hand", traefikByHand(podIP));
    await untilAnswering("fast.test", BY_HAND_PORT);
    const targets = [
      ["throughFrontDoor", 80],
      ["throughOwnTraefik", BY_HAND_PORT],
    ] as const;
    for (let round = 0; round < TURNS_IN_A_ROUND * options.rounds; round++)
      for (const [row, port] of inTurn([...targets], round)) record(row, await requestRate("fast.test", port));
  });
}

/** `command` applies the file that follows it. */
async function startNode(lab: Lab, name: ContenderName) {
  if (isPodwright(name)) {
    await importTraefik(await lab.engine());
    const { podwright } = await startPodwright(lab, name, [`--ingress-image=${TRAEFIK_IMAGE}`]);
    return { command: podwright?.cli("sync") ?? [], cli: podwright?.cli };
  }
  const kubectl = await startOneNodeKubernetes(lab);
  const traefik = [
    ...["env", `KUBECONFIG=${(await lab.cluster()).plane.admin.kubeconfig}`, findTraefik() ?? "traefik"],
    ...["--global.checkNewVersion=false", "--providers.kubernetesingress"],
    ...["--entryPoints.web.address=:80", "--entryPoints.websecure.address=:443", "--entryPoints.websecure.http.tls"],
  ];
  await lab.daemon("traefik", traefik, async () => (await statusOf("none.test", 80)) === 404);
  return { command: [...kubectl, "apply", "--filename"] };
}

/** The same image on the same network, with the same hosts and nothing but Traefik's defaults. */
function traefikByHand(podIP: string): object[] {
  const names = ["fast", ...Array.from({ length: ROUTES }, (_, index) => `site-${index}`)];
  const http = {
    routers: Object.fromEntries(
      names.map((name) => [
        name,
        { rule: `Host(\`${name}.test\`)`, service: "fast", priority: name === "fast" ? 2 : 1 },
      ]),
    ),
    services: { fast: { loadBalancer: { servers: [{ url: `http://${podIP}:8080` }] } } },
  };
  const flags =
    "--global.checkNewVersion=false --entryPoints.web.address=:8080 --providers.file.filename=/tmp/routes.yml";
  const command = ["sh", "-c", `echo "$0" >/tmp/routes.yml; exec traefik ${flags}`, JSON.stringify({ http })];
  return [
    pod("by-hand", { containers: [{ name: "main", image: TRAEFIK_IMAGE, command }] }, { labels: { app: "by-hand" } }),
    service("by-hand", { type: "LoadBalancer", ports: [{ port: BY_HAND_PORT, targetPort: 8080 }] }),
  ];
}

async function allowForwarding(devices: string): Promise<AsyncDisposable> {
  const rule = ["FORWARD", "-i", devices, "-o", devices, "-j", "ACCEPT"];
  await run("iptables", "--append", ...rule);
  return { [Symbol.asyncDispose]: async () => void (await run("iptables", "--delete", ...rule)) };
}

function statusOf(host: string, port: number): Promise<number | undefined> {
  return fetch(`http://127.0.0.1:${port}/`, { headers: { host }, signal: AbortSignal.timeout(1000) }).then(
    ({ status }) => status,
    () => undefined,
  );
}

function untilAnswering(host: string, port = 80) {
  return until(`${host} to answer`, async () => (await statusOf(host, port)) === 200, { pollMs: 5 });
}

async function requestRate(host: string, port: number): Promise<number> {
  const report = await run(...WRK, `--header=Host: ${host}`, `http://127.0.0.1:${port}/`);
  if (/Non-2xx|Socket errors/.test(report)) throw new Error(`requests failed:\n${report}`);
  return Number(/Requests\/sec: +([\d.]+)/.exec(report)?.[1]);
}
