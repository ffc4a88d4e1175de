import { VERSION } from "../../lib/version";
import type { Gauge, Gauges } from "../../model/eviction";
import type { ResourceList } from "../../model/node";
import type { Snapshot } from "../../model/view";
import type { StateFacts } from "./facts";
import { resourceLabels } from "./pods";
import { formatSeries, info, type LabelledValue, oneOf, type Series, truth } from "./series";

function amounts({ cpuMillis, memoryBytes, storageBytes, pods }: ResourceList): LabelledValue[] {
  const byName = { cpu: cpuMillis / 1000, memory: memoryBytes, "ephemeral-storage": storageBytes, pods };
  return Object.entries(byName).map(([resource, amount]) => [resourceLabels(resource), amount]);
}

/** Renders the series that a cluster has for a Node and its namespaces. */
export function nodeMetrics({ node, claims }: StateFacts, { engineError, pods, workloads }: Snapshot): string {
  const conditions = node.conditions.flatMap(({ type, status }) =>
    truth("status", status === "True" && !(type === "Ready" && engineError), { condition: type }),
  );
  const identity = { internal_ip: node.node.ip, kubelet_version: `podwright-${VERSION}` };
  const named = [...pods.map(({ pod }) => pod.metadata), ...workloads, ...claims.map(({ claim }) => claim.metadata)];
  return (
    formatSeries([node], () => ({ node: node.node.name }), [
      ["kube_node_info", "The node's address and version.", () => info(identity)],
      // The usual rules for a node that is not Ready need this series. Only a cluster can cordon a node.
      ["kube_node_spec_unschedulable", "Whether the node is cordoned.", () => false],
      ["kube_node_status_capacity", "What the node has.", ({ capacity }) => amounts(capacity)],
      ["kube_node_status_allocatable", "What pods may request.", ({ allocatable }) => amounts(allocatable)],
      ["kube_node_status_condition", "The node's conditions.", () => conditions],
    ]) +
    formatSeries([...new Set(named.map(({ namespace }) => namespace))], (namespace) => ({ namespace }), [
      [
        "kube_namespace_status_phase",
        "The namespace is in use.",
        () => oneOf("phase", ["Active", "Terminating"], "Active"),
      ],
    ])
  );
}

interface Disk {
  name: string;
  bytes?: Gauge;
  inodes?: Gauge;
}

const DISK_SERIES: Series<Disk>[] = [
  ["podwright_disk_capacity_bytes", "The size of the file system.", ({ bytes }) => bytes?.capacity],
  ["podwright_disk_available_bytes", "Its free bytes.", ({ bytes }) => bytes?.available],
  ["podwright_disk_inodes", "All of its inodes.", ({ inodes }) => inodes?.capacity],
  ["podwright_disk_inodes_free", "Its free inodes.", ({ inodes }) => inodes?.available],
];

/** Renders the room on the file systems of the state folder, of the images and of the containers. */
export function diskMetrics(gauges: Gauges): string {
  const { dataRoot, "imagefs.available": images } = gauges;
  const disks: Disk[] = [
    { name: "state", bytes: gauges["nodefs.available"], inodes: gauges["nodefs.inodesFree"] },
    { name: "images", bytes: images, inodes: gauges["imagefs.inodesFree"] },
    { name: "containers", bytes: dataRoot?.disk?.device === images?.disk?.device ? undefined : dataRoot },
  ];
  return formatSeries(disks, ({ name }) => ({ disk: name }), DISK_SERIES);
}
