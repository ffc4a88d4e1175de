import type { Pod } from "../model/pod";

// Resolvers read no more.
const MAX_NAMESERVERS = 3;

/** Otherwise the pod keeps the engine's resolv.conf. */
export function hasOwnResolver({ spec: { dnsPolicy, dnsConfig } }: Pod): boolean {
  const { nameservers = [], searches = [], options = [] } = dnsConfig ?? {};
  return dnsPolicy === "None" || nameservers.length + searches.length + options.length > 0;
}

/**
 * The pod's resolv.conf: its `dnsConfig` on top of the node's settings, which are those of the first of `nodeFiles` with
 * a server that the pod can reach.
 */
export function resolverFile({ spec }: Pod, nodeFiles: string[]): string {
  const reachable = (file: string): string[] =>
    settings(file, "nameserver")
      .flatMap((words) => words.slice(0, 1))
      .filter((address) => spec.hostNetwork || !/^(127\.|::1$)/.test(address));
  const base =
    spec.dnsPolicy === "None" ? "" : (nodeFiles.find((file) => reachable(file).length > 0) ?? nodeFiles[0] ?? "");
  const own = spec.dnsConfig ?? {};

  const nameservers = [...new Set([...reachable(base), ...(own.nameservers ?? [])])].slice(0, MAX_NAMESERVERS);
  const inherited = (settings(base, "search").at(-1) ?? []).filter((domain) => domain !== ".");
  const searches = [...new Set([...inherited, ...(own.searches ?? [])])];
  const options = new Map(
    settings(base, "options").flatMap((words) => words.map((word) => [word.split(":")[0], word])),
  );
  for (const { name = "", value } of own.options ?? []) options.set(name, value ? `${name}:${value}` : name);

  const line = (keyword: string, words: string[]): string =>
    words.length > 0 ? `${keyword} ${words.join(" ")}\n` : "";
  return [
    line("search", searches),
    ...nameservers.map((address) => line("nameserver", [address])),
    line("options", [...options.values()]),
  ].join("");
}

function settings(file: string, keyword: string): string[][] {
  return file
    .split("\n")
    .map((line) =>
      line
        .replace(/[#;].*/, "")
        .trim()
        .split(/\s+/),
    )
    .filter(([first]) => first === keyword)
    .map((words) => words.slice(1));
}
