import { resolve } from "node:path";
import { durationFlag, integerFlag, parseInvocation } from "../../cli/args/command";
import type { Flags } from "../../cli/args/flag";
import { SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { ROOT } from "../../scripts/tool";

export const CONTENDERS = [
  "podwright-cni",
  "kubelet",
  "podwright-bridge",
  "podman",
  "docker",
  "podwright-cri",
  "cri",
  "podwright-joined",
  "podwright-cri-joined",
  "kubelet-joined",
  "released",
] as const;
export type ContenderName = (typeof CONTENDERS)[number];

const DEFAULT_SECTIONS = [
  "idle",
  "latency",
  "streams",
  "density",
  "services",
  "dns",
  "policies",
  "rollout",
  "routes",
] as const;
const SECTIONS = [...DEFAULT_SECTIONS, "scale", "soak"] as const;
export type SectionName = (typeof SECTIONS)[number];

export const isJoined = (name: ContenderName): boolean => name.endsWith("-joined");
export const isPodwright = (name: ContenderName): boolean => name.startsWith("podwright");
export const isAgent = (name: ContenderName): boolean => !["podman", "docker", "cri"].includes(name);
export const isOnCri = (name: ContenderName): boolean => name.startsWith("podwright-cri");

export interface Options {
  sections: SectionName[];
  contenders: ContenderName[];
  rounds: number;
  pods: number;
  windowMs: number;
  soakMs: number;
  jsonFile: string;
}

const FULL = { rounds: "5", pods: "110", window: "30s" };
const QUICK = { rounds: "1", pods: "3", window: "2s" };

const FLAGS = {
  quick: { type: "boolean", description: "1 round, 3 pods, a 2s window and no cluster: under two minutes" },
  only: {
    type: "string",
    multiple: true,
    valueHint: "SECTION,...",
    description: `Of ${SECTIONS.join(", ")} (default: ${DEFAULT_SECTIONS.join(", ")})`,
  },
  contenders: {
    type: "string",
    multiple: true,
    valueHint: "NAME,...",
    description: `Of ${CONTENDERS.join(", ")}. scale and soak use the first podwright among them, and released is only in idle`,
  },
  rounds: {
    type: "string",
    valueHint: "N",
    description: `Of latency, streams, services, dns, policies, rollout, routes, status and scrapes (default: ${FULL.rounds})`,
  },
  pods: {
    type: "string",
    valueHint: "N",
    description: `Of density (default: ${FULL.pods}). scale has N and 10 N fake pods, with 3 workloads and Services for every 11, and 250/110 N real ones`,
  },
  window: { type: "string", valueHint: "DURATION", description: `How long CPU is measured (default: ${FULL.window})` },
  duration: { type: "string", valueHint: "DURATION", default: "15m", description: "Of soak (default: 15m)" },
  json: { type: "string", path: "file", description: "Where every sample goes (default: dist/bench.json)" },
  help: { type: "boolean", alias: "h", description: "Show this" },
} as const satisfies Flags;

export const HELP = [
  "usage: npm run bench -- [flags]    (as root; PODWRIGHT_BINARY names a binary to measure instead of a fresh build)",
  ...Object.entries(FLAGS).map(
    ([name, flag]) => `  ${`--${name} ${"hint" in flag ? flag.hint : ""}`.padEnd(24)}${flag.description}`,
  ),
].join("\n");

export function parseOptions(args: string[]): Options | "help" {
  const { flags, positionals } = parseInvocation(FLAGS, args);
  if (flags.help) return "help";
  if (positionals.length > 0) throw new Failure("usage", `unexpected "${positionals[0]}". Separate names by commas.`);
  const sizes = flags.quick ? QUICK : FULL;
  return {
    sections: chosen("only", flags.only, SECTIONS) ?? [...DEFAULT_SECTIONS],
    contenders:
      chosen("contenders", flags.contenders, CONTENDERS) ??
      CONTENDERS.filter((name) => !(flags.quick && isJoined(name))),
    rounds: integerFlag("rounds", flags.rounds ?? sizes.rounds, 1),
    pods: integerFlag("pods", flags.pods ?? sizes.pods, 1),
    windowMs: durationFlag("window", flags.window ?? sizes.window, SECOND),
    soakMs: durationFlag("duration", flags.duration, 10 * SECOND),
    jsonFile: resolve(flags.json ?? `${ROOT}/dist/bench.json`),
  };
}

function chosen<Name extends string>(flag: string, lists: string[], all: readonly Name[]): Name[] | undefined {
  const names = lists.flatMap((list) => list.split(","));
  const unknown = names.find((name) => !all.includes(name as Name));
  if (unknown !== undefined) throw new Failure("usage", `--${flag} takes ${all.join(", ")}, not "${unknown}"`);
  return names.length > 0 ? all.filter((name) => names.includes(name)) : undefined;
}
