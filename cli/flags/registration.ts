import { resolve } from "node:path";
import { Failure, flagError } from "../../core/lib/errors";
import { LABEL_VALUE, QUALIFIED_NAME, type TextRule } from "../../core/manifests/checks/rules";
import {
  CLOUD_PROVIDERS,
  type CloudOptions,
  type NodeRegistration,
  type ReaperOptions,
  type Taint,
} from "../../core/model/registration";
import { type Flags, type FlagValues, pathArg, textArg } from "../args/flag";
import { commaList } from "./values";

export const registrationFlags = {
  "register-node": {
    type: "boolean",
    default: true,
    description: "Create the Node; with --register-node=false, wait for someone else to",
  },
  "node-labels": textArg("KEY=VALUE,...", "The node's labels, for nodeSelector", { multiple: true }),
  "register-with-taints": textArg("KEY=VALUE:EFFECT,...", "Taints for a new Node", { multiple: true }),
  "provider-id": textArg("ID", "The machine's ID at its cloud provider"),
  zone: textArg("NAME", "The node's zone (default: the cloud provider's word)"),
  region: textArg("NAME", "The node's region (default: the cloud provider's word)"),
  "cloud-provider": {
    type: "string",
    choices: CLOUD_PROVIDERS,
    description: "Read zone, region, instance type and provider ID from this cloud's metadata service",
  },
  "cloud-metadata-url": textArg("URL", "Another address for the metadata service"),
  "node-reaper-kubeconfig": pathArg(
    "file",
    "With these credentials, delete nodes that are not ready and whose instances are gone",
  ),
  "instance-exists-command": pathArg(
    "program",
    'Is given a node\'s name and provider ID, and prints "exists" or "gone"',
  ),
} as const satisfies Flags;

type Values = FlagValues<typeof registrationFlags>;

const EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
/** Under kubernetes.io and k8s.io, NodeRestriction lets a node set only these labels and those with two prefixes. */
const OWN_LABELS = [
  /^kubernetes\.io\/(hostname|os|arch)$/,
  /^beta\.kubernetes\.io\/(os|arch|instance-type)$/,
  /^(topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region)$/,
  /^(.*\.)?(kubelet|node)\.kubernetes\.io\//,
];

export function registrationOptions(flags: Values): NodeRegistration {
  const { zone, region, "provider-id": providerID, "register-node": register } = flags;
  if (zone) check("--zone", zone, LABEL_VALUE);
  if (region) check("--region", region, LABEL_VALUE);
  if (providerID && !/^[^\s\p{Cc}]+$/u.test(providerID))
    throw flagError("--provider-id", "takes one word, such as aws:///eu-west-1a/i-0123456789abcdef0");
  const taints = commaList(flags["register-with-taints"]).map(taint);
  const repeated = taints.find((a, at) => taints.findIndex((b) => a.key === b.key && a.effect === b.effect) < at);
  if (repeated) throw flagError("--register-with-taints", `has ${repeated.key}:${repeated.effect} twice. Keep one.`);
  if (taints.length > 0 && !register)
    throw new Failure(
      "usage",
      "a node may set taints only as it creates its Node. With --register-node=false, use `kubectl taint`.",
      { flags: ["--register-node"] },
    );
  return {
    register,
    labels: nodeLabels(flags["node-labels"]),
    taints,
    placement: { zone: zone || undefined, region: region || undefined, providerID: providerID || undefined },
    cloud: cloudOptions(flags),
    reaper: reaperOptions(flags),
  };
}

export function nodeLabels(lists: string[]): Record<string, string> {
  return Object.fromEntries(commaList(lists).map(label));
}

function label(text: string): [key: string, value: string] {
  const [, key, value] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (key === undefined || value === undefined) throw flagError("--node-labels", `takes KEY=VALUE, not "${text}"`);
  check("--node-labels", key, QUALIFIED_NAME, "key");
  check("--node-labels", value, LABEL_VALUE, "value");
  if (/^(.*\.)?(kubernetes|k8s)\.io\//.test(key) && !OWN_LABELS.some((allowed) => allowed.test(key))) {
    throw new Failure(
      "usage",
      `--node-labels: a cluster does not let a node give itself "${key}". Use a prefix of your own or ` +
        `node.kubernetes.io/, or have an administrator run \`kubectl label node NAME ${text}\`.`,
      { flags: ["--node-labels"] },
    );
  }
  return [key, value];
}

function taint(text: string): Taint {
  const [, key, value, effect = ""] = /^([^=:]*)(?:=([^:]*))?:(.*)$/s.exec(text) ?? [];
  if (key === undefined || !EFFECTS.includes(effect))
    throw flagError("--register-with-taints", `takes KEY[=VALUE]:${EFFECTS.join("|")}, not "${text}"`);
  check("--register-with-taints", key, QUALIFIED_NAME, "key");
  if (value) check("--register-with-taints", value, LABEL_VALUE, "value");
  return { key, value: value || undefined, effect };
}

function cloudOptions({ "cloud-provider": provider, "cloud-metadata-url": text }: Values): CloudOptions | undefined {
  if (text === undefined) return provider && { provider };
  if (!provider) throw flagError("--cloud-metadata-url", "needs a --cloud-provider");
  const url = URL.parse(text);
  if (url?.protocol !== "http:" || url.username || url.password || url.search || url.hash)
    throw flagError("--cloud-metadata-url", "takes an address such as http://127.0.0.1:8080, with no login or query");
  return { provider, metadataUrl: url.href };
}

function reaperOptions(flags: Values): ReaperOptions | undefined {
  const { "node-reaper-kubeconfig": kubeconfig, "instance-exists-command": program } = flags;
  if (kubeconfig === undefined && program === undefined) return undefined;
  if (!kubeconfig || !program)
    throw flagError(
      "--node-reaper-kubeconfig",
      "and --instance-exists-command work only together. Give both, or neither.",
      "--instance-exists-command",
    );
  const command = Bun.which(program.includes("/") ? resolve(program) : program);
  if (command) return { kubeconfig: resolve(kubeconfig), command };
  throw new Failure(
    "usage",
    `--instance-exists-command: "${program}" is not a program that can be run. ` +
      "No shell reads it: put a command with arguments into an executable script.",
    { flags: ["--instance-exists-command"] },
  );
}

function check(flag: string, text: string, rule: TextRule, part?: "key" | "value"): void {
  if (rule.test(text)) return;
  const subject = part ? `${flag}: the ${part}` : flag;
  throw new Failure("usage", `${subject} "${text}" is not valid. Use ${rule.wanted}.`, { flags: [flag] });
}
