import { join } from "node:path";
import { run } from "../../../scripts/tool";
import { networkPolicy } from "../../support/network-policies";
import { manifestText } from "../../support/pods";
import { inTurn, startContender } from "../contenders/start";
import { type Equipment, Lab, writeFile } from "../lab";
import type { ContenderName, Options } from "../options";
import type { Results } from "../results";
import { APP_PORT, benchPod, runningApps } from "../workload";
import { waitForReady } from "./pods";

const MOST_PODS = 30;
const DOWNLOAD_BYTES = 1e9;
const ROWS = ["withoutPolicy", "underPolicy"] as const;

/** Every pod is isolated in both directions, and has all the others as its peers. */
const POLICY = networkPolicy("all", {
  ingress: [{ from: [{ podSelector: {} }], ports: [{ port: APP_PORT }] }],
  egress: [{ to: [{ podSelector: {} }], ports: [{ port: APP_PORT }] }],
});

/** What a NetworkPolicy costs a download from one pod to another. The policy comes and goes between the downloads. */
export async function measurePolicies(equipment: Equipment, name: ContenderName, options: Options, results: Results) {
  await results.measure(name, [...ROWS], async (record) => {
    const count = Math.max(2, Math.min(MOST_PODS, options.pods));
    await using lab = new Lab(equipment, count);
    const contender = await startContender(lab, name);
    // Docker makes the machine drop what a CNI bridge forwards between its pods.
    const accept = ["FORWARD", "-m", "physdev", "--physdev-is-bridged", "-j", "ACCEPT"];
    await using undo = new AsyncDisposableStack();
    await run("iptables", "-A", ...accept);
    undo.defer(async () => void (await run("iptables", "-D", ...accept)));
    const podwright = (...args: string[]) => run(...(contender.podwright?.cli(...args) ?? []));
    const pods = Array.from({ length: count }, (_, index) =>
      benchPod(`peer-${index}`, {}, `truncate -s ${DOWNLOAD_BYTES} /www/large`),
    );
    await contender.stage(pods).submit();
    for (const { metadata } of pods) await waitForReady(contender, metadata.name);

    const { podIP } = JSON.parse(await podwright("status", "peer-0", "-o", "json")).status;
    const inClient = ["nsenter", `--net=/proc/${runningApps().get("peer-1")?.pid}/ns/net`];
    const download = `const { downloadRate } = await import(${JSON.stringify(join(import.meta.dir, "streams.ts"))});
      console.log(await downloadRate("${podIP}", ${APP_PORT}, ${DOWNLOAD_BYTES})); process.exit(0)`;
    const file = writeFile(join(lab.folder(), "policy.yaml"), manifestText(POLICY));
    for (let round = 0; round < options.rounds; round++) {
      for (const row of inTurn([...ROWS], round)) {
        if (row === "underPolicy") await podwright("sync", file);
        const hasRules = (await run("iptables-save", "-t", "mangle")).includes("-POLICY");
        if (hasRules !== (row === "underPolicy")) throw new Error(`the firewall does not fit the row ${row}`);
        record(row, Number(await run(...inClient, process.execPath, "-e", download)));
        if (row === "underPolicy") await podwright("sync", "--delete", file);
      }
    }
  });
}
