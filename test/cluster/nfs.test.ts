import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isFinished, type Pod } from "../../core/model/pod";
import { mountsUnder } from "../../scripts/lab/folders";
import { claim } from "../support/claims";
import { testCluster } from "../support/cluster";
import { eventually } from "../support/eventually";
import { nfsStandIn } from "../support/nfs-stand-in";
import { oneShot, shell } from "../support/pods";

const cluster = await testCluster();
const HERE = "/api/v1/namespaces/default";

test("a cluster's pod gets an NFS volume with its options, and an allowed sysctl", async () => {
  await using node = await cluster.prepareNode();
  const { exported, env, calls } = nfsStandIn(node.dir);
  const agent = await node.startAgent(["--allowed-unsafe-sysctls", "net.core.*"], { env });
  const { name } = node;
  const post = (path: string, body: object) => cluster.admin.request({ method: "POST", path, body });
  const nfs = { server: "127.0.0.1", path: exported };
  const [shared, size] = [{ accessModes: ["ReadWriteMany"], storageClassName: "" }, { storage: "1Mi" }];
  const spec = { ...shared, nfs, capacity: size, mountOptions: ["nfsvers=4.1"] };
  await post("/api/v1/persistentvolumes", { metadata: { name }, spec });
  // The controller would look at a claim that came before its volume only 15 seconds later.
  const phase = () => cluster.kubectlOutput(["get", "pv", name, "-o", "jsonpath={.status.phase}"]);
  await eventually(async () => (await phase()) === "Available", { what: "the volume to be available" });
  await post(
    `${HERE}/persistentvolumeclaims`,
    claim(name, { ...shared, volumeName: name, resources: { requests: size } }),
  );
  const volumes = [
    { name: "claimed", persistentVolumeClaim: { claimName: name } },
    { name: "inline", nfs },
  ];
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${name}` }));
  const containers = [
    shell("main", "sysctl -n net.core.somaxconn > /claimed/a; cp /inline/a /inline/b", { volumeMounts }),
  ];
  const securityContext = { sysctls: [{ name: "net.core.somaxconn", value: "9" }] };
  await post(`${HERE}/pods`, oneShot(name, "", { nodeName: name, containers, volumes, securityContext }));

  const path = `${HERE}/pods/${name}`;
  const context = () => agent.log();
  const hasEnded = async () => isFinished((await cluster.admin.request<Pod>({ method: "GET", path })).status ?? {});
  await eventually(hasEnded, { what: "the pod to end", context });
  expect(calls().map((call) => call.split(" -o ")[1])).toEqual(["retry=0,nfsvers=4.1", "retry=0"]);
  await cluster.admin.request({ method: "DELETE", path });
  await eventually(async () => mountsUnder(node.stateDir).length === 0, { what: "its mounts to go", context });
  expect(readFileSync(join(exported, "b"), "utf8")).toBe("9\n");
});
