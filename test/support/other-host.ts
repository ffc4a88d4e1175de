import { run } from "../../scripts/tool";
import { TestProcess } from "./process";

let made = 0;

/**
 * Another machine, as a network namespace at the far end of a cable from the node's. It needs root. `nodeNetwork` is the
 * path of the node's namespace, if that is not the tests' own. Declare it with `await using`.
 */
export async function otherHost(nodeNetwork?: string) {
  const index = ++made % 60;
  const name = `far${process.pid}-${index}`;
  // From the range that is set aside for documentation.
  const [nodeAddress, address] = [1, 2].map((host) => `203.0.113.${index * 4 + host}`) as [string, string];
  const onNode = nodeNetwork ? ["nsenter", `--net=${nodeNetwork}`] : [];
  const entry = ["nsenter", `--net=/run/netns/${name}`];
  await run("ip", "netns", "add", name);
  await run(...onNode, "ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name);
  await run(...onNode, "ip", "address", "add", `${nodeAddress}/30`, "dev", name);
  await run(...onNode, "ip", "link", "set", name, "up");
  const setUp = `ip link set lo up; ip address add ${address}/30 dev eth0; ip link set eth0 up; ip route add default via ${nodeAddress}`;
  await run(...entry, "sh", "-ec", setUp);
  return {
    address,
    /** The node, as this host reaches it. */
    nodeAddress,
    /** Put before a command to run it on this host. */
    entry,
    run: (command: string[]) => new TestProcess([...entry, ...command], { stdin: "" }).result,
    async [Symbol.asyncDispose]() {
      await run(...onNode, "ip", "link", "delete", name);
      await run("ip", "netns", "delete", name);
    },
  };
}

export type OtherHost = Awaited<ReturnType<typeof otherHost>>;
