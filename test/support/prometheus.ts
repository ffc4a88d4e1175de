import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { freePort } from "../../scripts/lab/control-plane";
import { PROMETHEUS, unpackPackages } from "../../scripts/lab/debian-image";
import { ROOT } from "../../scripts/tool";
import { TestProcess } from "./process";

export const ALERT_RULES = join(ROOT, "examples/alerts.yml");

/** Unpacks Debian's Prometheus into a new folder, and returns the paths of its two programs. */
export async function unpackPrometheus(folder: string) {
  mkdirSync(folder);
  await unpackPackages(PROMETHEUS, folder);
  return { folder, prometheus: join(folder, "usr/bin/prometheus"), promtool: join(folder, "usr/bin/promtool") };
}

/**
 * Runs Prometheus with the manual's configuration and the shipped rules, but asks every second. No rule waits for its
 * `for`, except those named in `patient`. Declare it with `await using`.
 */
export function startPrometheus({ folder, prometheus }, metricsPort: number, patient: string[]) {
  const rules = parse(readFileSync(ALERT_RULES, "utf8"));
  for (const rule of rules.groups[0].rules) if (!patient.includes(rule.alert)) delete rule.for;
  writeFileSync(join(folder, "alerts.yml"), stringify(rules));

  const manual = readFileSync(join(ROOT, "docs/monitoring.md"), "utf8");
  const [, example = ""] = /```yaml\n(# prometheus\.yml\n.*?)```/s.exec(manual) ?? [];
  const config = parse(example.replace(":9250", `:${metricsPort}`));
  config.global = { scrape_interval: "1s", evaluation_interval: "1s" };
  config.scrape_configs[0].http_sd_configs[0].refresh_interval = "1s";
  writeFileSync(join(folder, "prometheus.yml"), stringify(config));

  const address = `127.0.0.1:${freePort()}`;
  const flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", `--web.listen-address=${address}`];
  const server = new TestProcess([prometheus, ...flags], { stdin: "", cwd: folder });
  return {
    log: () => server.log(),
    /** Returns the labels of each series that the query gives. */
    async query(expression: string): Promise<Record<string, string>[]> {
      const answer = await (
        await fetch(`http://${address}/api/v1/query?query=${encodeURIComponent(expression)}`)
      ).json();
      if (answer.status !== "success") throw new Error(answer.error);
      return answer.data.result.map(({ metric }) => metric);
    },
    async [Symbol.asyncDispose]() {
      await server.stop("SIGKILL");
    },
  };
}
