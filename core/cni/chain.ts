import { isIP } from "node:net";
import type { Clock } from "../lib/clock";
import { Failure } from "../lib/errors";
import { isObject } from "../lib/json";
import type { Attachment } from "./attachments";
import type { Network, Plugin } from "./config";
import { callPlugin, type PluginCall } from "./plugin";

const POD_INTERFACE = "eth0";

type Result = Record<string, unknown>;

/** If the configuration allows several CNI versions, this picks the newest that all its plugins support. */
export async function withAgreedVersion({ network, binDirs }: Attachment, clock: Clock): Promise<Network> {
  const { cniVersion, olderVersions = [], plugins } = network;
  if (olderVersions.length === 0) return network;
  const types = new Set(plugins.flatMap(({ type, ipam }) => (ipam?.type ? [type, String(ipam.type)] : type)));
  const answers = await Promise.all(
    [...types].map((type) => {
      const config = { type, cniVersion };
      return callPlugin({ command: "VERSION", binDirs, config, variables: {} }, clock);
    }),
  );
  const agreed = [cniVersion, ...olderVersions].find((version) =>
    answers.every((answer) => Array.isArray(answer?.supportedVersions) && answer.supportedVersions.includes(version)),
  );
  // If they share no version, ADD fails with the message of the plugin that disagrees.
  return { ...network, cniVersion: agreed ?? cniVersion };
}

/** Runs ADD along the chain. The loopback interface needs no plugin: runc and crun bring it up. */
export async function addToNetwork(attachment: Attachment, netns: string, clock: Clock): Promise<Attachment["added"]> {
  const { name, plugins } = attachment.network;
  let result: Result = {};
  for (const [index, plugin] of plugins.entries()) {
    const answer = await callPlugin(callOf("ADD", attachment, plugin, netns, index > 0 ? result : undefined), clock);
    if (!answer) throw new Failure("failed", `the CNI plugin "${plugin.type}" failed (ADD): it printed no JSON result`);
    result = answer;
  }
  const ip = podAddressIn(result);
  if (ip) return { result, ip };
  throw new Failure("failed", `the CNI network "${name}" gave the pod no IP address: check its "ipam"`);
}

/** Runs DEL on the plugins in reverse order. One plugin's failure does not stop the others. */
export async function deleteFromNetwork(attachment: Attachment, netns: string, clock: Clock): Promise<void> {
  const { cniVersion, plugins } = attachment.network;
  const prevResult = cniVersion.startsWith("0.3.") ? undefined : attachment.added?.result;
  const failures: unknown[] = [];
  for (const plugin of plugins.toReversed()) {
    await callPlugin(callOf("DEL", attachment, plugin, netns, prevResult), clock).catch((error) =>
      failures.push(error),
    );
  }
  if (failures.length > 0) throw failures[0];
}

function callOf(
  command: PluginCall["command"],
  { sandbox, identity, binDirs, network: { name, cniVersion } }: Attachment,
  plugin: Plugin,
  netns: string,
  prevResult: Result | undefined,
): PluginCall {
  const args = {
    IgnoreUnknown: "1",
    K8S_POD_NAMESPACE: identity.namespace,
    K8S_POD_NAME: identity.podName,
    K8S_POD_INFRA_CONTAINER_ID: sandbox,
    K8S_POD_UID: identity.podUid,
  };
  const config = { ...plugin, name, cniVersion, prevResult };
  const variables = {
    CNI_CONTAINERID: sandbox,
    CNI_NETNS: netns,
    CNI_IFNAME: POD_INTERFACE,
    CNI_ARGS: Object.entries(args)
      .map(([key, value]) => `${key}=${value.replace(/[;=]/g, "_")}`)
      .join(";"),
  };
  return { command, binDirs, config, variables };
}

/** Returns the pod's address, preferring IPv4. A result may also list addresses of the host's interfaces. */
function podAddressIn({ ips, interfaces }: Result): string | undefined {
  const onHost = (index: unknown): boolean => {
    const owner: unknown = typeof index === "number" && Array.isArray(interfaces) && interfaces[index];
    return isObject(owner) && !owner.sandbox && owner.name !== POD_INTERFACE;
  };
  const addresses = (Array.isArray(ips) ? ips : [])
    .filter((entry) => isObject(entry) && !onHost(entry.interface))
    .map(({ address }) => String(address).replace(/\/\d+$/, ""))
    .filter((address) => !/^(127\.|::1$)/.test(address));
  return addresses.find((address) => isIP(address) === 4) ?? addresses.find((address) => isIP(address) === 6);
}
