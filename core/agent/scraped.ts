import type { NodeObjects } from "../control/node-objects";
import { fullName } from "../model/pod";
import type { PodRecord } from "../model/record";
import { isWorkload } from "../model/workload";
import type { PodAddresses } from "../server/metrics-port";
import type { StateFacts } from "../stats/state/facts";
import type { NodeMonitor } from "./monitor";
import type { AgentOptions } from "./options";

/** Scraped is what an agent lends to the routes and the port that Prometheus asks. */
export interface Scraped {
  stateFacts(): StateFacts;
  podAddresses: PodAddresses;
}

export function scrapedParts(
  { readGauges }: AgentOptions,
  { catalog, claims, records, monitor, cluster }: NodeObjects & { monitor: NodeMonitor; cluster?: object },
): Scraped {
  return {
    stateFacts() {
      const outcomes = claims.outcomes();
      return {
        node: monitor.describe(),
        joined: cluster !== undefined,
        gauges: readGauges(),
        workloads: [...catalog.entries.values()].map(({ object }) => object).filter(isWorkload),
        claims: [...catalog.claims.values()].map(({ claim }) => {
          const outcome = outcomes.get(fullName(claim.metadata));
          const volume = outcome?.kind === "bound" ? outcome.binding.volume : undefined;
          return { claim, waits: outcome?.kind === "waits", volume };
        }),
      };
    },
    podAddresses: {
      all: () => records.all().flatMap((record) => ownAddressOf(record) ?? []),
      onNew: (listener) =>
        records.changes.listen(({ before, after }) => {
          const address = ownAddressOf(after);
          if (address && address !== ownAddressOf(before)) listener(address);
        }),
    },
  };
}

function ownAddressOf(record: PodRecord | undefined): string | undefined {
  return record?.sandbox?.state === "running" && !record.pod.spec.hostNetwork ? record.sandbox.ip : undefined;
}
