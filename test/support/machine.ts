import { expect } from "bun:test";
import Docker from "dockerode";
import { importBusybox, TEST_IMAGE } from "../../scripts/lab/busybox";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { run } from "../../scripts/tool";
import { podwright, type TestNode } from "./node";
import { otherHost } from "./other-host";
import { TestProcess } from "./process";

export const [PUBLIC, NAMED, PRIVATE, VPN] = ["198.51.100.1", "198.51.100.7", "192.168.77.1", "100.64.0.1"];
export const LAN_CLIENT = "192.168.77.2";

const DIAL = `const answers = await Promise.all(Object.entries(JSON.parse(process.argv[1])).map(async ([place, open]) =>
  [place, await fetch("http://" + place, { signal: AbortSignal.timeout(open ? 15000 : 1000) }).then(() => true, () => false)]));
console.log(JSON.stringify(Object.fromEntries(answers)));`;

/** Dials all places at once from the network that `entry` enters, and checks which of them answer. */
export async function expectReach(who: string, entry: string[], places: Record<string, boolean>) {
  const answers = JSON.parse(await run(...entry, process.execPath, "-e", DIAL, JSON.stringify(places)));
  expect({ [who]: answers }).toEqual({ [who]: places });
}

/** This script makes a network send what is for 127.0.0.1 to its gateway. */
export const MISROUTE_LOCALHOST = "ip address flush dev lo; echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet";

/** Starts a machine of its own: namespaces, an engine with live-restore, a host on its LAN and one on the internet. */
export async function startMachine(backEnd: string, cleanUp: AsyncDisposableStack) {
  const setUp = [
    backEnd === "legacy" ? "mount --bind /usr/sbin/xtables-legacy-multi /usr/sbin/xtables-nft-multi" : ":",
    "ip link set lo up",
    ...[PUBLIC, NAMED, PRIVATE, VPN].map((address) => `ip address add ${address}/32 dev lo`),
    "echo ready; exec sleep 600",
  ];
  const holder = new TestProcess(["unshare", "-nm", "--propagation=slave", "sh", "-ec", setUp.join("\n")], {
    stdin: "",
  });
  cleanUp.defer(async () => void (await holder.stop("SIGKILL")));
  await holder.waitFor(/ready/);
  const [netns, mountns] = [`/proc/${holder.child.pid}/ns/net`, `/proc/${holder.child.pid}/ns/mnt`];
  const entry = ["nsenter", `--net=${netns}`, `--mount=${mountns}`];
  const sh = (script: string) => run(...entry, "sh", "-ec", script);
  expect(await sh("iptables --version")).toContain(backEnd);
  const [lan, internet] = [cleanUp.use(await otherHost(netns)), cleanUp.use(await otherHost(netns))];
  const fromLan = `ip address add ${LAN_CLIENT}/32 dev eth0; ip route replace default via ${lan.nodeAddress} src ${LAN_CLIENT}`;
  await run(...lan.entry, "sh", "-ec", `${fromLan}; ${MISROUTE_LOCALHOST}`);
  await sh(`ip route add ${LAN_CLIENT} via ${lan.address}; ip route add default via ${internet.address} src ${PUBLIC}`);
  const engine = cleanUp.use(await PrivateEngine.create(["--live-restore"], { netns, mountns }));
  await importBusybox(engine.host, TEST_IMAGE);
  /** Runs a command of a node on this machine, and expects it to succeed. */
  const cli = async (node: TestNode, args: string[], stdin = "", program = podwright) => {
    const result = await node.cli(args, { stdin, command: [...entry, ...program], env: engine.env });
    expect(result).toMatchObject({ code: 0 });
    return result;
  };
  return {
    entry,
    sh,
    cli,
    lan,
    internet,
    engine,
    docker: new Docker({ socketPath: engine.host.replace("unix://", "") }),
  };
}
