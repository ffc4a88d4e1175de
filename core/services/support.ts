import { codeOf } from "../lib/errors";
import type { ProxySettings } from "../model/service";
import type { Dataplane, RoutingTable } from "./dataplane";

export function findIptables(program: string): string | null {
  return Bun.which(program, { PATH: `${process.env.PATH ?? ""}:/usr/sbin:/sbin` });
}

export interface ProxyCircumstances {
  mode: ProxySettings["mode"];
  joined: boolean;
  localEngine: boolean;
}

/** Why this process cannot give Services addresses, as far as can be told without trying. */
export function whyNamesOnly({ mode, joined, localEngine }: ProxyCircumstances): string | undefined {
  if (mode === "none") return "--proxy-mode is none";
  if (joined) return "the node has joined a cluster";
  if (!localEngine || process.platform !== "linux") return "the engine is on another machine";
  if (process.geteuid?.() !== 0) return "podwright does not run as root";
  return findIptables("iptables-restore") ? undefined : "iptables is not installed";
}

/** Only a pod that is named like its Service takes `nsenter`, so its lack is no reason for names only. */
export function explainingNsenter(dataplane: Dataplane): Dataplane {
  const apply = dataplane.apply.bind(dataplane);
  dataplane.apply = (table) =>
    apply(table).catch((error) => {
      const lacks = codeOf(error) === "ENOENT" && !Bun.which("nsenter", { PATH: process.env.PATH });
      throw lacks && table.ownNames.length > 0 ? nsenterMissing(table, error) : error;
    });
  return dataplane;
}

function nsenterMissing({ services, ownNames }: RoutingTable, cause: unknown): Error {
  const names = services
    .filter(({ address }) => ownNames.some((own) => own.address === address))
    .map(({ name }) => name);
  const need = `a pod that is named like its Service (${names.join(", ")}) needs it`;
  return new Error(`nsenter is not installed, and ${need}. Install util-linux, or rename the pod`, { cause });
}
