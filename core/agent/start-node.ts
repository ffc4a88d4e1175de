import { checkReservations } from "../admission/reservations";
import { withNodeNetwork } from "../cni/node-network";
import { nodeFacts } from "../host/node-facts";
import { readGauges } from "../host/pressure";
import { withReservedInode } from "../host/reserved-inode";
import { agentSocket, syncSocket } from "../host/state-folder";
import { systemClock as clock } from "../lib/clock";
import { Loops } from "../lib/loops";
import { DEFAULT_DNS_SETTINGS, type DnsSettings } from "../model/dns";
import { type LogRotation, unseenFilesNote } from "../model/engine";
import type { FrontDoorSettings } from "../model/route";
import type { Runtime } from "../model/runtime";
import { DEFAULT_PROXY_SETTINGS, type ProxySettings } from "../model/service";
import type { HealthPortOptions } from "../server/health-port";
import type { MetricsPortOptions } from "../server/metrics-port";
import { serveOnSocket } from "../server/socket-server";
import type { ServingOptions } from "../server/tls/listener";
import { SystemContainers } from "../stats/system-containers";
import { HistoryFiles } from "../store/history-files";
import { readIdentity } from "../store/identity";
import { openDurableStore } from "../store/sqlite-store";
import { createPodSetup } from "../volumes/pod-setup";
import { type Agent, startAgent } from "./agent";
import { chooseEngine, rememberEngine } from "./choose-engine";
import { claimNode } from "./claim-node";
import { nodeDevices } from "./devices";
import { refuseTakenPorts } from "./front-door-ports";
import { nodeImages } from "./images";
import type { ClusterOptions } from "./join-cluster";
import { kubeletConfigOf } from "./kubelet-config";
import { measurablePolicy } from "./measurable-policy";
import { dnsSettingsOf, nodeNameServer } from "./name-server";
import { frontDoorChoices, labelsOf, mayServeRoutes, nodeFrontDoor, nodePolicyHost, nodeProxy } from "./node-settings";
import type { AgentOptions } from "./options";
import { type EngineFlags, openRuntime } from "./runtime";
import { systemPartsOf } from "./system-parts";

export interface NodeOptions
  extends Pick<AgentOptions, "agentRunning" | "stateDir" | "policy" | "followed" | "logger" | "labels">,
    EngineFlags {
  nodeName?: string;
  nodeIP?: string;
  dns: Partial<DnsSettings>;
  pauseImage?: string;
  logRotation: LogRotation;
  /** Where containers' logs are linked for collectors, if anywhere. */
  podLogsDir?: string;
  /** What the flags name. */
  proxy: Partial<ProxySettings>;
  frontDoor: Partial<FrontDoorSettings>;
  cluster?: ClusterOptions;
  serving?: ServingOptions;
  healthPort?: HealthPortOptions;
  metricsPort?: MetricsPortOptions;
}

/**
 * Starts an agent on the real store and engine, and serves it. The caller holds the state folder's work lock. What only
 * some nodes use is loaded only by them.
 */
export async function startNode(options: NodeOptions): Promise<Agent> {
  const { agentRunning, stateDir, followed, logger, cni, cluster, serving } = options;
  // First of all: memory stays charged to the cgroup in which it was first used.
  const systemContainers = new SystemContainers({ cgroups: options.policy.cgroups, clock, agentPid: process.pid });
  systemContainers.start();
  // The state folder may be one that others can enter.
  process.umask(0o077);
  await using cleanUp = new AsyncDisposableStack();
  const membership = cluster && (await (await import("./join-cluster")).prepareMembership(cluster, stateDir, clock));
  const store = openDurableStore(stateDir, { clock, logger });
  cleanUp.defer(() => store.close());
  const frontDoorFlags = { agentRunning, flags: options.frontDoor, store };
  store.putSetting("mayServeRoutes", mayServeRoutes(frontDoorFlags));
  const stored = readIdentity(store, stateDir, options.nodeName);
  const joined = cluster !== undefined;
  const chosen = await chooseEngine({ ...options, joined }, store, stored.owner);
  const podCIDRs = (): string[] => membership?.podCIDRs() ?? [];
  const runtimeOf = (owner: string): Runtime =>
    openRuntime(chosen, { ...options, owner, joined, podCIDRs, jsonLogs: options.podLogsDir !== undefined });
  const asStored = runtimeOf(stored.owner);
  const [engine, info] = await Promise.all([asStored.version(), asStored.info()]);
  const kubeletRoot = chosen.cri?.kubeletRoot;
  if (chosen.cri) {
    const deps = {
      store,
      runtime: asStored,
      client: membership?.client,
      nodeName: options.nodeName ?? stored.nodeName,
      logger,
    };
    await (await import("./take-over")).takeOver({ ...deps, cri: chosen.cri });
  }
  const claim = await claimNode(
    {
      stateDir,
      kubeletRoot,
      store,
      runtime: asStored,
      engine: info.endpoint,
      isEngineLocal: info.local,
      clock,
      logger,
    },
    stored,
    options.nodeName,
  );
  cleanUp.defer(claim.release);
  rememberEngine(chosen, store);
  const { nodeName, owner } = claim.identity;
  const bare = owner === stored.owner ? asStored : runtimeOf(owner);
  const network = { agentRunning, stateDir, cni, store, info, clock, logger, podCIDRs };
  const runtime = info.cni ? bare : await withNodeNetwork(bare, network);
  const dns = dnsSettingsOf(agentRunning, options.dns, store);
  if (!Bun.deepEquals(dns, store.setting("dns") ?? DEFAULT_DNS_SETTINGS)) store.putSetting("dns", dns);
  const node = { ...nodeFacts(nodeName, stateDir, info, options.nodeIP), ...dns };
  const policy = { ...measurablePolicy(options.policy, info, logger), engineFeatures: info.features };
  checkReservations(node, policy.reserved);
  const podLogsDir = info.local ? options.podLogsDir : undefined;
  const labels = labelsOf({ agentRunning, nodeName, architecture: info.architecture, flags: options.labels, store });
  const proxy = nodeProxy({ agentRunning, owner, flags: options.proxy, localEngine: info.local, store, clock });
  if (!Bun.deepEquals(proxy.settings, store.setting("proxy") ?? DEFAULT_PROXY_SETTINGS))
    store.putSetting("proxy", proxy.settings);
  const frontDoor = nodeFrontDoor({ ...frontDoorFlags, proxy, sharesFiles: info.sharesFiles });
  if (!agentRunning && options.frontDoor.httpPort) await refuseTakenPorts(store, frontDoor.settings);
  store.putSetting("frontDoor", frontDoorChoices(frontDoorFlags));
  if (agentRunning) store.putSetting("policy", policy);
  if (agentRunning) store.putSetting("labels", labels);
  const where = `${engine.name} ${engine.version} at ${info.endpoint}, with its state in ${stateDir}`;
  logger.info(`Node ${nodeName} starts on ${where}`, { reason: "Starting" });
  if (!info.sharesFiles) logger.warn(`Note that ${unseenFilesNote(info.local, stateDir)}`);

  const loops = new Loops(clock, logger);
  const reaper = cluster?.registration.reaper;
  if (reaper) {
    const stopping = new AbortController();
    cleanUp.defer(() => stopping.abort());
    await (await import("../cluster/node/reaper")).startNodeReaper({
      options: reaper,
      clock,
      logger,
      loops,
      nodeName,
      signal: stopping.signal,
    });
  }

  const { images, imageCollector } = nodeImages({ runtime, store, clock, logger, policy }, info);
  const agent = await startAgent({
    agentRunning,
    stateDir,
    history: new HistoryFiles(stateDir, clock),
    node,
    policy,
    followed,
    clock,
    random: Math.random,
    logger,
    loops,
    store,
    runtime,
    setup: createPodSetup({ stateDir, kubeletRoot, runtime }),
    images,
    imageCollector,
    proxy,
    frontDoor,
    systemParts: systemPartsOf({ frontDoor }),
    policyHost: nodePolicyHost(proxy, clock),
    nameServer: nodeNameServer({ dns, stateDir, proxy, sharesFiles: info.sharesFiles, needsEngine: true }),
    systemContainers: () => systemContainers.measure(info),
    readGauges: () => readGauges(stateDir, info),
    devices: nodeDevices({ runtime, store, clock }, info),
    podLogs: podLogsDir === undefined || chosen.cri ? undefined : { podsDir: podLogsDir, owner },
    labels,
    joinCluster: membership && ((parts) => membership.join({ node, logger, loops, store }, parts)),
  });
  cleanUp.defer(() => agent.stop());

  const { view, control, metrics, stateFacts, disks, health } = agent;
  const kubeletConfig = kubeletConfigOf({
    ...options,
    policy,
    dns,
    podLogsDir,
    joined,
    engineEndpoint: info.endpoint,
  });
  const served = { nodeName, view, control, metrics, stateFacts, disks, kubeletConfig, health, runtime, clock, logger };
  if (serving) {
    const trust = { client: membership?.client, clusterCA: membership?.certificateAuthority };
    const port = await (await import("../server/tls/listener")).serveOnPort(
      { ...serving, ...trust, issued: membership?.servingCertificate, stateDir, nodeName, nodeIP: node.ip },
      served,
      loops,
    );
    cleanUp.defer(() => port.close());
  }
  if (options.healthPort) {
    const port = await (await import("../server/health-port")).serveHealth(options.healthPort, served);
    cleanUp.defer(() => port?.close());
  }
  if (options.metricsPort) {
    const { serveMetrics } = await import("../server/metrics-port");
    // The addresses of another machine's pods may belong to other containers here.
    const podAddresses = info.local ? agent.podAddresses : undefined;
    const port = await serveMetrics(options.metricsPort, { ...served, podAddresses });
    cleanUp.defer(() => port.close());
  }
  const socketPath = agentRunning ? agentSocket(stateDir) : syncSocket(stateDir);
  const socket = await withReservedInode(stateDir, () => serveOnSocket(socketPath, served));
  cleanUp.defer(() => socket.close());

  const running = cleanUp.move();
  return { ...agent, stop: () => running.disposeAsync() };
}
