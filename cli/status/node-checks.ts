import { accessSync, constants, existsSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { Engine } from "../../core/agent/runtime";
import { configsIn, readNetwork, requirePlugins } from "../../core/cni/config";
import { codeOf, messageOf } from "../../core/lib/errors";
import { MINIMUM_API_VERSION, type RuntimeInfo } from "../../core/model/engine";
import type { CniFolders } from "../../core/model/node";
import { namesOnlyNote, type ProxySettings, type ServicesState } from "../../core/model/service";
import type { NodeReport } from "../../core/model/view";
import { whyNamesOnly } from "../../core/services/support";
import type { Check, CheckResult } from "./check";
import { checkLimits, checkMounts, checkSelinux, checkUserNamespace } from "./engine-checks";

/** With less free space than this the check warns: few more images fit, though pods are not refused yet. */
const TIGHT_BYTES = 2 ** 30;

/** The checks judge these facts. Each is gathered separately, so that one fault hides no other. */
export interface CheckInputs extends Pick<NodeReport, "stateDir" | "agent" | "engine"> {
  /** Why an agent that may be there could not be asked. */
  agentError?: string;
  /** The engine keeps the containers on its bridge from reaching each other. */
  isolatedBridge?: boolean;
  /** The settings that the last agent stored. */
  settings: { lowDiskBytes: number; cni?: CniFolders; services?: ServiceSettings; engine?: Engine } | { error: string };
}

export interface ServiceSettings {
  state: ServicesState;
  mode: ProxySettings["mode"];
  joined: boolean;
}

const NO_ENGINE: CheckResult = ["skipped", "needs the engine"];

export function runChecks(inputs: CheckInputs): Check[] {
  const { engine, stateDir, settings } = inputs;
  const info = "info" in engine ? engine.info : undefined;
  const known = "error" in settings ? undefined : settings;
  const results: [name: string, CheckResult][] = [
    ["Agent", checkAgent(inputs)],
    ...checkEngine(engine),
    ["Live restore", checkLiveRestore(info)],
    ["State folder", checkStateFolder(inputs)],
    ["State disk", checkDisk(nearestFolder(stateDir), known?.lowDiskBytes, "Free some space there")],
    ["Engine disk", checkEngineDisk(info, info?.dataRoot, known?.lowDiskBytes)],
    [
      "CNI",
      known
        ? checkCni(info?.cni ?? known.cni, info, known.services?.joined)
        : ["skipped", "the state folder cannot be read"],
    ],
    ["Pod network", checkPodNetwork(inputs, info?.cni ?? known?.cni)],
    [
      "Services",
      known?.services ? checkServices(known.services, info) : ["skipped", "the state folder cannot be read"],
    ],
    ["Image disk", checkEngineDisk(info, info?.imageRoot, known?.lowDiskBytes)],
    ["Mounts", info ? checkMounts(info, stateDir) : NO_ENGINE],
    ["Limits", info ? checkLimits(info) : NO_ENGINE],
    ["User namespace", info ? checkUserNamespace(info) : NO_ENGINE],
    ["SELinux", info ? checkSelinux(info) : NO_ENGINE],
  ];
  return results.map(([name, [result, message]]) => ({ name, result, message }));
}

function checkAgent({ agent, agentError }: CheckInputs): CheckResult {
  if (agentError) return ["failed", agentError];
  if (agent) return ["ok", "it answers"];
  const wayOut = "Start one with `podwright run`, or give the --config or --state-dir of the one that runs.";
  return ["warning", `none runs, so nothing restarts or probes pods. ${wayOut}`];
}

/** Returns the three engine checks. An error, which includes its own advice, goes under the step that failed. */
function checkEngine(engine: CheckInputs["engine"]): [string, CheckResult][] {
  const rows = (reach: CheckResult, access: CheckResult, api: CheckResult): [string, CheckResult][] => [
    ["Engine", reach],
    ["Engine access", access],
    ["API version", api],
  ];
  if (!("error" in engine)) {
    const { version, info } = engine;
    const api = info.cni
      ? `CRI ${version.apiVersion}`
      : `${version.apiVersion}; podwright needs ${MINIMUM_API_VERSION}`;
    return rows(["ok", `it answers at ${info.endpoint}`], checkAccess(info.endpoint), ["ok", api]);
  }
  const failed: CheckResult = ["failed", engine.error];
  if (engine.code === "engine-denied") return rows(["skipped", "it cannot be asked"], failed, NO_ENGINE);
  if (engine.code === "engine-too-old") return rows(["ok", "it answers"], ["ok", "granted"], failed);
  return rows(failed, NO_ENGINE, NO_ENGINE);
}

function checkAccess(endpoint: string): CheckResult {
  const socket = endpoint.replace("unix://", "");
  if (socket === endpoint || !isOpenToAll(socket)) return ["ok", "granted"];
  return ["warning", `${socket} lets every user in, which makes each of them root. Use chmod 660 on it.`];
}

function checkLiveRestore(info: RuntimeInfo | undefined): CheckResult {
  if (!info) return NO_ENGINE;
  if (info.liveRestore) return ["ok", "on"];
  const wayOut =
    'For Docker, put "live-restore": true in /etc/docker/daemon.json, then `sudo systemctl reload docker`.';
  return ["warning", `off, so restarting the engine stops every container. ${wayOut}`];
}

function checkStateFolder({ stateDir, settings }: CheckInputs): CheckResult {
  const wayOut = "Use sudo, or choose another --state-dir.";
  const existing = nearestFolder(stateDir);
  const stats = statSync(existing);
  if (!stats.isDirectory()) return ["failed", `${existing} is not a folder. Choose another --state-dir.`];
  try {
    accessSync(existing, constants.W_OK | constants.X_OK);
  } catch (error) {
    const cause = codeOf(error) === "EROFS" ? "is mounted read-only" : `belongs to user ${stats.uid}`;
    return ["failed", `cannot write to ${existing}, which ${cause}. ${wayOut}`];
  }
  if ("error" in settings) return ["failed", settings.error];
  if (existing !== stateDir) return ["ok", `${stateDir} is not there yet: the first run or sync makes it`];
  if (isOpenToAll(stateDir)) return ["warning", `every user may write to ${stateDir}. Use chmod 700 on it.`];
  return ["ok", `${stateDir} is writable`];
}

function checkEngineDisk(info: RuntimeInfo | undefined, folder: string | undefined, lowBytes?: number): CheckResult {
  if (!info || !folder) return NO_ENGINE;
  if (!info.local || !existsSync(folder)) return ["skipped", `${folder} cannot be seen from here`];
  return checkDisk(
    folder,
    lowBytes,
    info.cni ? "Free some space there" : "See what takes the space with `docker system df`",
  );
}

function checkDisk(folder: string, lowBytes = 0, wayOut: string): CheckResult {
  const { bavail, bsize, blocks, files, ffree } = statfsSync(folder);
  const bytes = bavail * bsize;
  const free = `${bytes < 2 ** 30 ? `${Math.floor(bytes / 2 ** 20)}Mi` : `${(bytes / 2 ** 30).toFixed(1)}Gi`} free at ${folder}`;
  if (blocks === 0) return ["skipped", `${folder} has no size`];
  if (files > 0 && ffree === 0) return ["failed", `no inodes are free at ${folder}. Remove some files there.`];
  if (bytes < lowBytes) {
    return ["failed", `${free}, so new pods are refused. ${wayOut}, or lower --low-diskspace-threshold-mb.`];
  }
  return bytes < TIGHT_BYTES ? ["warning", `only ${free}. ${wayOut}.`] : ["ok", free];
}

function checkCni(cni: CniFolders | undefined, info: RuntimeInfo | undefined, joined = false): CheckResult {
  if (!cni) return ["ok", "not in use: pods are on the engine's bridge"];
  if (info && !info.local) return ["failed", "plugins cannot reach another machine's pods. Drop --cni-conf-dir."];
  if (info?.cni && !joined && configsIn(cni.confDir).length === 0)
    return ["ok", `the first pod gets a bridge, whose configuration goes into ${cni.confDir}`];
  try {
    const network = readNetwork(cni.confDir);
    requirePlugins(network, cni.binDirs);
    return ["ok", `network ${network.name} of ${cni.confDir}: ${network.plugins.map(({ type }) => type).join(", ")}`];
  } catch (error) {
    return ["failed", messageOf(error)];
  }
}

function checkPodNetwork({ engine, isolatedBridge }: CheckInputs, cni: CniFolders | undefined): CheckResult {
  if (cni) return ["skipped", "it is the CNI plugins' own"];
  if ("error" in engine) return NO_ENGINE;
  if (!isolatedBridge) return ["ok", "pods can reach each other"];
  const effect = "pods cannot reach each other, except through a Service's address";
  return ["warning", `the engine runs with --icc=false, so ${effect}. Remove that setting, or use --cni-conf-dir.`];
}

function checkServices({ state, mode, joined }: ServiceSettings, info: RuntimeInfo | undefined): CheckResult {
  if (state.namesOnly) return ["warning", namesOnlyNote(state.namesOnly)];
  if (state.error) return ["failed", state.error];
  const troubled = Object.entries(state.allocations).flatMap(([name, { problems }]) =>
    problems.length > 0 ? [name] : [],
  );
  if (troubled.length > 0)
    return ["warning", `${troubled.join(", ")} cannot have a port or address. See \`podwright status --services -A\`.`];
  if (state.range) return ["ok", `they have addresses in ${state.range}`];
  const namesOnly = whyNamesOnly({ mode, joined, localEngine: info?.local ?? true });
  return ["ok", `none needs an address${namesOnly ? `; ${namesOnlyNote(namesOnly)}` : ""}`];
}

/** The path itself, or the nearest above it that exists. */
function nearestFolder(path: string): string {
  return existsSync(path) ? path : nearestFolder(dirname(path));
}

function isOpenToAll(path: string): boolean {
  return existsSync(path) && (statSync(path).mode & constants.S_IWOTH) !== 0;
}
