import { DNS_PORT, KUBE_DNS } from "../model/dns";
import { EMPTY_IMAGE } from "../model/image-reference";
import { isSystem, type NodeObject, type Service } from "../model/manifest";
import { mayNeedNameServer } from "../model/network-policy";
import { hasStopped, type PodRecord } from "../model/record";
import type { DeclaredObjects } from "../sources/catalog";
import type { Entry } from "../sources/entry";
import type { SystemPart } from "../sources/system-parts";
import type { PodRecords } from "../store/pod-records";
import { systemDeployment } from "../system/objects";
import { declaredOf } from "../workloads/declared";
import { ownerKeyOf, ownerKeysOf } from "../workloads/members";
import type { NameServerSetup } from "./setup";

export const NAME_SERVER_PART = "name server";

/** NetworkPolicies select a cluster's name server by this label. */
const LABELS = { "k8s-app": "kube-dns" };
const PORTS = [
  { name: "dns", protocol: "UDP" },
  { name: "dns-tcp", protocol: "TCP" },
];
/** Under this name, `pkill podwright` spares the server. */
const EXECUTABLE = "/kube-dns";
/** A server that has not opened its ports by then has failed, and pods start without it. */
const STARTUP_SECONDS = 60;

/**
 * nameServerPart declares `kube-system/kube-dns` while the node has a Service, or a NetworkPolicy that may need it. It stays
 * afterwards for as long as pods run that were given it, since they resolve outside names through it too.
 */
export function nameServerPart(setup: NameServerSetup, records: Pick<PodRecords, "all">): SystemPart<DeclaredObjects> {
  return {
    name: NAME_SERVER_PART,
    serves: (object) => object.kind === "Service" || (object.kind === "NetworkPolicy" && mayNeedNameServer(object)),
    objects(declared, replaced) {
      const isNeeded =
        declared.all("Service").length > 0 ||
        declared.all("NetworkPolicy").some(mayNeedNameServer) ||
        someStay(records.all().filter(keepsNameServer), declared, replaced);
      return isNeeded && setup.isPossible() ? [deployment(setup), service()] : [];
    },
  };
}

export function keepsNameServer(record: PodRecord | undefined): boolean {
  return record?.nameServer !== undefined && !hasStopped(record) && !isSystem(record);
}

/** A sync that removes the server's last users must wait for the server to go too, so its plan does not count them. */
function someStay(users: PodRecord[], { entries }: DeclaredObjects, replaced: Map<string, Entry> | undefined): boolean {
  if (users.length === 0 || !replaced) return users.length > 0;
  const owners = (all: Map<string, Entry>): Set<string> =>
    new Set([...all.values()].flatMap((entry) => declaredOf(entry) ?? []).map(ownerKeyOf));
  const removed = owners(replaced).difference(owners(entries));
  return users.some(({ pod }) => !ownerKeysOf(pod).some((key) => removed.has(key)));
}

function service(): Service {
  const ports = PORTS.map((port) => ({ ...port, port: DNS_PORT }));
  return { kind: "Service", metadata: { ...KUBE_DNS, labels: LABELS }, spec: { selector: LABELS, ports } };
}

/** The pod's image is empty. It mounts podwright's executable and the machine's C library, all read-only. */
function deployment(setup: NameServerSetup): NodeObject {
  const { executable, args, loader, libraryFolders, sourceFolders, owner, build } = setup.program();
  const libraries = libraryFolders.map((path, index) => ({
    path,
    type: "Directory",
    mountPath: `/libraries/${index}`,
  }));
  const mounts = [
    { path: executable, type: "File", mountPath: EXECUTABLE },
    ...(loader ? [{ path: loader, type: "File", mountPath: loader }] : []),
    ...libraries,
    ...sourceFolders.map((path) => ({ path, type: "Directory", mountPath: path })),
  ].map((mount, index) => ({ ...mount, name: `host-${index}` }));
  return systemDeployment({
    name: KUBE_DNS.name,
    labels: LABELS,
    // A container keeps the executable, name servers and paths that it was created with, so a change needs a new pod.
    annotations: {
      "podwright.io/build": build,
      "podwright.io/upstreams": setup.upstreams().join(","),
      "podwright.io/state-dir": setup.stateDir,
    },
    user: owner,
    container: {
      name: "dns",
      image: EMPTY_IMAGE,
      imagePullPolicy: "Never",
      command: [EXECUTABLE, ...args, "__name-server"].map((word) => word.replaceAll("$", () => "$$")),
      env: [{ name: "LD_LIBRARY_PATH", value: libraries.map(({ mountPath }) => mountPath).join(":") }],
      ports: PORTS.map((port) => ({ ...port, containerPort: DNS_PORT })),
      // With no request, busy pods could starve it.
      resources: { requests: { cpu: "100m" } },
      startupProbe: { tcpSocket: { port: DNS_PORT }, periodSeconds: 1, failureThreshold: STARTUP_SECONDS },
      volumeMounts: mounts.map(({ name, mountPath }) => ({ name, mountPath, readOnly: true })),
    },
    spec: {
      dnsPolicy: "Default",
      priorityClassName: "system-node-critical",
      terminationGracePeriodSeconds: 5,
      securityContext: { sysctls: [{ name: "net.ipv4.ip_unprivileged_port_start", value: String(DNS_PORT) }] },
      volumes: mounts.map(({ name, path, type }) => ({ name, hostPath: { path, type } })),
    },
  });
}
