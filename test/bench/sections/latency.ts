import { SECOND } from "../../../core/lib/clock";
import { until } from "../calls";
import type { Contender, Reported } from "../contenders/contender";
import { type Field, inTurn } from "../contenders/start";
import type { Measure } from "../measures";
import type { ContenderName, Options } from "../options";
import type { Recorder, Results } from "../results";
import { benchPod, podName, runningApps } from "../workload";
import { Deployment, warmUp } from "./pods";

const ROWS: Measure[] = ["running", "ready", "killShown", "replacementRunning", "replacementReported"];
/** The pause between two questions to a status interface. */
const POLL_MS = 5;
/** The kubelet looks at its containers this often. */
const RELIST_MS = SECOND;

/** One pod at a time: started, killed, replaced and deleted. The contenders take turns within each round. */
export async function measureLatency(field: Field, { rounds }: Options, results: Results): Promise<void> {
  // One that has failed may have pods left, and would take a whole timeout in each further round.
  const failures = new Map<ContenderName, unknown>();
  const unlessFailed = async (name: ContenderName, work: () => Promise<void>): Promise<void> => {
    if (!failures.has(name)) await work().catch((error) => failures.set(name, error));
    if (failures.has(name)) throw failures.get(name);
  };
  for (const [name, started] of field) await started.then(warmUp).catch((error) => failures.set(name, error));

  for (let round = 0; round < rounds; round++) {
    // A kill at once would always come just after a relist, the kubelet's worst case. The rounds cover its period.
    const killDelayMs = (RELIST_MS * (round + 0.5)) / rounds;
    for (const [name, started] of inTurn([...field], round)) {
      await results.measure(name, ROWS, (record) =>
        unlessFailed(name, async () => oneLife(await started, killDelayMs, record)),
      );
    }
  }
}

async function oneLife(contender: Contender, killDelayMs: number, record: Recorder): Promise<void> {
  const name = podName();
  const deployment = new Deployment(contender, [benchPod(name)]);
  const reported = (what: string, shows: (status: Reported) => boolean) =>
    until(
      `the status to show ${what}`,
      async () => {
        const status = await contender.status(name);
        return status && shows(status) && { ...status, at: Date.now() };
      },
      { pollMs: POLL_MS },
    );
  // Likewise, a manifest must not come at a fixed point of anyone's period.
  await Bun.sleep(Math.random() * RELIST_MS);

  const submittedAt = Date.now();
  const [first] = await Promise.all([reported("Ready", ({ ready, running }) => ready && running), deployment.submit()]);
  record("ready", first.at - submittedAt);
  const app = await until("the process", () => runningApps().get(name));
  record("running", app.startedAt - submittedAt);

  await Bun.sleep(killDelayMs);
  const killedAt = Date.now();
  process.kill(app.pid, "SIGKILL");
  const isReplacement = ({ ready, running, run }: Reported): boolean => ready && running && run !== first.run;
  const shown = await reported("the exit", ({ running, run }) => !running || run !== first.run);
  record("killShown", shown.at - killedAt);
  const replaced = isReplacement(shown) ? shown : await reported("the replacement", isReplacement);
  record("replacementReported", replaced.at - killedAt);
  const next = await until("the replacement's process", () => runningApps().get(name));
  record("replacementRunning", next.startedAt - killedAt);

  await deployment.delete();
}
