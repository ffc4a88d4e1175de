import { join } from "node:path";
import type { Pod } from "../../../core/model/pod";
import type { Snapshot } from "../../../core/model/view";
import { run } from "../../../scripts/tool";
import { manifestText } from "../../support/pods";
import { service } from "../../support/services";
import { until } from "../calls";
import type { Contender } from "../contenders/contender";
import { inTurn, startContender } from "../contenders/start";
import { type Equipment, Lab, writeFile } from "../lab";
import type { Measure } from "../measures";
import type { ContenderName, Options } from "../options";
import type { Results } from "../results";
import { APP_PORT, benchPod } from "../workload";
import { waitForReady } from "./pods";
import { downloadRate } from "./streams";

const REPLICAS = 3;
const MOST_APPS = 10;
const DOWNLOAD_BYTES = 1e9;
const SERVICE_COUNTS = { rulesFew: 10, rulesMany: 500 } as const;
/** The pod whose readiness changes. */
const SUBJECT = "app-0-0";

/**
 * How soon a readiness change reaches the rules, and what an address costs a download. Up to 10 apps of 3 pods share the
 * Services, so with 500 of them one pod's change rewrites 50, or all of them with fewer than 6 pods.
 */
export async function measureServices(equipment: Equipment, name: ContenderName, options: Options, results: Results) {
  const rows: Measure[] = ["rulesFew", "rulesMany", "throughAddress", "straightToPod"];
  await results.measure(name, rows, async (record) => {
    const apps = Math.max(1, Math.min(MOST_APPS, Math.floor(options.pods / REPLICAS)));
    await using lab = new Lab(equipment, apps * REPLICAS);
    const contender = await startContender(lab, name);
    using readiness = await startReadinessServer();
    await startApps(contender, apps, readiness.probe);

    const file = join(lab.folder(), "services.yaml");
    let address = "";
    for (const row of ["rulesFew", "rulesMany"] as const) {
      address = await putServices(file, contender, SERVICE_COUNTS[row], apps);
      for (let round = 0; round < options.rounds; round++) {
        readiness.answer(false);
        await until("the pod to be reported not ready", async () => !(await contender.status(SUBJECT))?.ready);
        const passed = readiness.answer(true);
        // From the probe's answer until a connection to the Service reaches the pod.
        const begun = await passed;
        await until("the pod to answer", async () => (await askEach(address)).includes(SUBJECT), { pollMs: 1 });
        record(row, performance.now() - begun);
      }
    }

    const pod: Pod = JSON.parse(await run(...(contender.podwright?.cli("status", SUBJECT, "-o", "json") ?? [])));
    const targets = [
      ["throughAddress", address, 80],
      ["straightToPod", pod.status?.podIP ?? "", APP_PORT],
    ] as const;
    for (let round = 0; round < options.rounds; round++) {
      for (const [row, host, port] of inTurn([...targets], round))
        record(row, await downloadRate(host, port, DOWNLOAD_BYTES));
    }
  });
}

/** The subject's probe asks this process, which so knows the moment of a change. */
async function startReadinessServer() {
  let [ready, asked] = [true, Promise.withResolvers<number>()];
  const server = Bun.serve({
    port: 0,
    hostname: "0.0.0.0",
    fetch() {
      asked.resolve(performance.now());
      return new Response("", { status: ready ? 200 : 503 });
    },
  });
  const [bridge] = JSON.parse(await run("ip", "-json", "-4", "address", "show", "docker0"));
  const httpGet = { host: bridge.addr_info[0].local, port: server.port ?? 0 };
  return {
    probe: { httpGet, initialDelaySeconds: 0, periodSeconds: 1, failureThreshold: 1 },
    /** Resolves with the time at which a probe first gets this answer. */
    answer(value: boolean) {
      [ready, asked] = [value, Promise.withResolvers<number>()];
      return asked.promise;
    },
    [Symbol.dispose]: () => void server.stop(true),
  };
}

async function startApps(contender: Contender, apps: number, readinessProbe: object) {
  const pods = Array.from({ length: apps * REPLICAS }, (_, index) => {
    const app = `app-${Math.floor(index / REPLICAS)}`;
    const name = `${app}-${index % REPLICAS}`;
    const prelude = `echo ${name} >/www/index.html; truncate -s ${DOWNLOAD_BYTES} /www/large`;
    const pod = benchPod(name, name === SUBJECT ? { readinessProbe } : {}, prelude);
    Object.assign(pod.metadata.labels, { app });
    return pod;
  });
  await contender.stage(pods).submit();
  for (const { metadata } of pods) await waitForReady(contender, metadata.name);
}

/** Returns the address of one that leads to the subject. */
async function putServices(file: string, { podwright }: Contender, count: number, apps: number) {
  const services = Array.from({ length: count }, (_, index) =>
    service(`service-${index}`, { selector: { app: `app-${index % apps}` } }),
  );
  await run(...(podwright?.cli("sync", writeFile(file, manifestText(services))) ?? []));
  const shown = await run(...(podwright?.cli("status", "--services", "service-0", "-o", "json") ?? []));
  const [{ clusterIP = "" } = {}]: Snapshot["services"] = JSON.parse(shown).items;
  return clusterIP;
}

/** Connections take the pods in turn, so these reach every one that is in the rules. */
function askEach(address: string) {
  const ask = async () => (await (await fetch(`http://${address}/`, { keepalive: false })).text()).trim();
  return Promise.all(Array.from({ length: REPLICAS }, ask));
}
