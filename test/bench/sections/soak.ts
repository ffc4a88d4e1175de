import { join } from "node:path";
import { say } from "../../../cli/output";
import { SECOND } from "../../../core/lib/clock";
import type { Pod } from "../../../core/model/pod";
import { DEFAULT_POLICY } from "../../../core/model/policy";
import { manifestText } from "../../support/pods";
import { service } from "../../support/services";
import { cronJob, replicated } from "../../support/workloads";
import { call, getJson, timeCommand, until } from "../calls";
import type { Contender } from "../contenders/contender";
import { startPodwright } from "../contenders/podwright";
import { type Equipment, Lab, writeFile } from "../lab";
import type { Measure } from "../measures";
import { metricTotal } from "../metrics";
import type { ContenderName, Options } from "../options";
import { openDescriptors, residentMemory } from "../processes";
import type { Recorder, Results } from "../results";
import { type BenchPod, benchPod, HTTP_PROBE, runningApps } from "../workload";
import { waitForReady } from "./pods";

export const QUARTERS = ["first quarter", "second quarter", "third quarter", "last quarter"] as const;

const ROWS: Measure[] = ["rss", "anonymous", "descriptors", "restarts", "probes", "edits", "rollouts", "cronRuns"];
const SAMPLE_MS = 2 * SECOND;
const EDIT_MS = 15 * SECOND;

function steadyPods(): BenchPod[] {
  const everySecond = { ...HTTP_PROBE, periodSeconds: 1 };
  const tcp = { tcpSocket: { port: HTTP_PROBE.httpGet.port }, initialDelaySeconds: 2, periodSeconds: 1 };
  const notFound = { ...HTTP_PROBE, httpGet: { ...HTTP_PROBE.httpGet, path: "/absent" }, periodSeconds: 3 };
  return [
    benchPod("http", { readinessProbe: everySecond, livenessProbe: { ...everySecond, initialDelaySeconds: 2 } }),
    benchPod("tcp", { livenessProbe: tcp }),
    benchPod("exec", { readinessProbe: { exec: { command: ["true"] }, initialDelaySeconds: 0, periodSeconds: 5 } }),
    benchPod("unhealthy", { livenessProbe: notFound }),
    benchPod("crashing", {}, "echo oops; exit 1"),
    benchPod("crashing-late", {}, "sleep 3; exit 2"),
  ];
}

/** Three replicas behind a Service, which each version rolls out anew. */
function site(version: number): object[] {
  const env = [{ name: "VERSION", value: String(version) }];
  const { spec } = benchPod("site", { env, readinessProbe: { ...HTTP_PROBE, periodSeconds: 1 } });
  return [service("site"), replicated("Deployment", "site", { replicas: 3 }, spec)];
}

/** A few pods that never rest, a rollout with each edit, and a CronJob each minute. The back-off is held at 10 s, or the crash loops would all but stop. */
export async function measureSoak(
  equipment: Equipment,
  name: ContenderName,
  { soakMs }: Options,
  results: Results,
): Promise<void> {
  await using lab = new Lab(equipment, DEFAULT_POLICY.maxPods);
  const started = startPodwright(lab, name, ["--max-restart-backoff=10s"]).then(async (contender) => {
    await contender.stage(steadyPods()).submit();
    const run = { containers: benchPod("cron", {}, "exit 0").spec.containers };
    writeFile(join(contender.podwright?.manifests ?? "", "cron.yaml"), manifestText(cronJob("cron", {}, {}, run)));
    await waitForReady(contender, "http");
    return new Soak(contender, join(lab.folder(), "site.yaml"));
  });
  await started.catch(() => {});
  const start = Date.now();
  for (const [index, quarter] of QUARTERS.entries()) {
    say(`  ${quarter}`);
    await results.measure(quarter, ROWS, async (record) => {
      await (await started).runUntil(start + (soakMs * (index + 1)) / QUARTERS.length, record);
    });
  }
}

class Soak {
  #edits = 0;
  #editedAt = 0;
  #rollouts = 0;
  readonly #cronRuns = new Set<string>();

  constructor(
    private readonly contender: Contender,
    private readonly siteFile: string,
  ) {}

  async runUntil(end: number, record: Recorder): Promise<void> {
    const { agentPid, podwright } = this.contender;
    if (agentPid === undefined || !podwright) return;
    const samples: [Measure, number][] = [];
    do {
      if (Date.now() - this.#editedAt >= EDIT_MS) await this.#edit(podwright);
      await Bun.sleep(SAMPLE_MS);
      const { rss, anonymous } = residentMemory(agentPid);
      samples.push(["rss", rss], ["anonymous", anonymous], ["descriptors", openDescriptors(agentPid)]);
    } while (Date.now() < end);
    // Only now, so that a quarter in which the agent ended counts as failed.
    for (const [measure, value] of samples) record(measure, value);

    const pods = (await getJson<{ items: Pod[] }>(podwright.socket, "/pods"))?.items ?? [];
    const restarts = pods.reduce((sum, { status }) => sum + (status?.containerStatuses?.[0]?.restartCount ?? 0), 0);
    record("restarts", restarts);
    record("probes", metricTotal((await call(podwright.socket, "GET", "/metrics")) ?? "", "prober_probe_total"));
    record("edits", this.#edits);
    record("rollouts", this.#rollouts);
    record("cronRuns", this.#cronRuns.size);
  }

  /** Changes one pod, breaks a file anew, rolls the site out, and looks as its user would. */
  async #edit({ manifests, cli, socket }: NonNullable<Contender["podwright"]>): Promise<void> {
    this.#editedAt = Date.now();
    const env = [{ name: "EDIT", value: String(++this.#edits) }];
    await this.contender.stage([benchPod("edited", { env, readinessProbe: HTTP_PROBE })]).submit();
    writeFile(join(manifests, "broken.yaml"), `kind: [Pod ${this.#edits}\n`);
    await until("an edit to take effect", () => (runningApps().get("edited")?.startedAt ?? 0) > this.#editedAt, {
      pollMs: SECOND,
    });
    await timeCommand(cli("sync", writeFile(this.siteFile, manifestText(site(++this.#rollouts)))));
    for (const { metadata, status } of (await getJson<{ items: Pod[] }>(socket, "/pods"))?.items ?? [])
      if (metadata.name.startsWith("cron") && status?.phase === "Succeeded") this.#cronRuns.add(metadata.uid);
    await timeCommand(cli("status"));
    await timeCommand(cli("logs", "http"));
  }
}
