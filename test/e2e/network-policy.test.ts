import { expect, setDefaultTimeout, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { run } from "../../scripts/tool";
import { Random } from "../simulation/random";
import { cniNetwork } from "../support/cni-network";
import { criContainer } from "../support/cri";
import { containerd } from "../support/engine";
import { eventually } from "../support/eventually";
import { echoApp, frontDoorNode } from "../support/front-door";
import { ingress } from "../support/ingress";
import { LAN_CLIENT, PUBLIC, startMachine } from "../support/machine";
import { app, networkPolicy } from "../support/network-policies";
import { testNode } from "../support/node";
import { IDLE, manifestText, pod, shell } from "../support/pods";
import { MODEL_PODS, MODEL_PORTS, modelAllows, randomPolicies } from "../support/policy-model";
import { TestProcess } from "../support/process";
import { service } from "../support/services";

// All tests but the last have a machine of their own, and no agent: the rules that a sync leaves must hold by themselves.

const FIRST_SEED = Number(process.env.PODWRIGHT_SEED ?? 1);
const SEEDS = Number(process.env.PODWRIGHT_POLICY_SEEDS ?? 3);

setDefaultTimeout(180_000 + SEEDS * 20_000);

const BRIDGE_FILTER_OFF = "for file in /proc/sys/net/bridge/bridge-nf-call-ip*; do echo 0 >$file; done";

let dialled = 0;

/** Dials places such as `tcp 10.0.0.1 80` from the network that `entry` enters, and checks which of them answer. */
async function expectAnswers(who: string, entry: string[], places: Record<string, boolean>) {
  // A UDP port that is used again would continue an earlier flow, which no policy judges anew.
  const firstPort = 1024 + ((dialled++ * 40) % 30_000);
  const client = [process.execPath, join(import.meta.dir, "../support/dial-client.ts")];
  const answers = JSON.parse(await run(...entry, ...client, JSON.stringify(places), String(firstPort)));
  expect({ [who]: answers }).toEqual({ [who]: places });
}

async function startNode(backEnd: string, cleanUp: AsyncDisposableStack) {
  const node = cleanUp.use(testNode());
  const machine = await startMachine(backEnd, cleanUp);
  const cli = (args: string[], objects: object[] = []) => machine.cli(node, args, manifestText(objects));
  const listed = async (...args: string[]) =>
    JSON.parse((await cli(["status", ...args, "-A", "-o", "json"])).stdout).items;
  /** Returns the running pods by `namespace/name`, with their addresses and the way into their networks. */
  const pods = async () => {
    const entries = (await listed()).map(async ({ metadata, status }) => {
      const id = status.containerStatuses[0].containerID.split("//")[1];
      const client = machine.engine.containerd?.client;
      const { State, HostConfig } = await (client
        ? criContainer(client, id)
        : machine.docker.getContainer(id)
      ).inspect();
      const sandbox = HostConfig?.NetworkMode?.replace("container:", "");
      const entry = ["nsenter", `--net=/proc/${State.Pid}/ns/net`];
      return [`${metadata.namespace}/${metadata.name}`, { ip: status.podIP, pid: State.Pid, sandbox, entry }];
    });
    return Object.fromEntries(await Promise.all(entries));
  };
  const addresses = async () =>
    Object.fromEntries((await listed("--services")).map((one) => [`${one.namespace}/${one.name}`, one.clusterIP]));
  const serve = async (entry: string[], script: string) => {
    const server = new TestProcess([...entry, process.execPath, "-e", `${script}; console.log("ready")`], {
      stdin: "",
    });
    cleanUp.defer(async () => void (await server.stop("SIGKILL")));
    await server.waitFor(/ready/);
  };
  return { ...machine, node, cli, pods, addresses, serve };
}

/** Returns a container that serves HTTP on ports 80 and 81, and is ready once it does. */
function server(ports: object[] = []) {
  const readinessProbe = { tcpSocket: { port: 81 }, initialDelaySeconds: 0, periodSeconds: 1 };
  return { ...shell("main", `httpd -p 80 -h /www; httpd -p 81 -h /www; ${IDLE}`, { readinessProbe }), ports };
}

const ECHO_UDP =
  "await Bun.udpSocket({ port: 80, socket: { data: (s, data, port, to) => s.send(data, port, to), error() {} } })";

test("random policies over nine pods allow what the model of the API allows, directly and through Services", async () => {
  await using cleanUp = new AsyncDisposableStack();
  const { cli, sh, pods, addresses, serve } = await startNode("nf_tables", cleanUp);
  const objects = MODEL_PODS.flatMap(({ namespace, name, labels, ports }) => [
    pod(name, { containers: [server(ports)] }, { namespace, labels }),
    { ...service(name, { ports: [{ port: 8000, targetPort: 81 }] }), metadata: { namespace, name } },
  ]);
  await cli(["sync", "-"], objects);
  const [running, serviceAddresses] = await Promise.all([pods(), addresses()]);
  const nine = MODEL_PODS.map((one) => {
    const key = `${one.namespace}/${one.name}`;
    return { ...one, ...running[key], key, serviceAddress: serviceAddresses[key] };
  });
  await Promise.all(nine.map(({ entry }) => serve(entry, ECHO_UDP)));

  const outcomes = new Set();
  for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
    await sh(seed % 2 === 0 ? BRIDGE_FILTER_OFF : BRIDGE_FILTER_OFF.replace("echo 0", "echo 1"));
    const drawn = randomPolicies(new Random(seed), nine.map(({ ip }) => ip).sort());
    await cli(["sync", "-"], [...drawn.namespaces, ...drawn.policies]);
    const rows = nine.map((from) => {
      const cells = nine.flatMap((to) => [
        ...MODEL_PORTS.map((port) => [
          `${port.protocol.toLowerCase()} ${to.ip} ${port.port}`,
          modelAllows(drawn, from, to, port),
        ]),
        [`tcp ${to.serviceAddress} 8000`, modelAllows(drawn, from, to, { protocol: "TCP", port: 81 })],
      ]);
      for (const [, allowed] of cells) outcomes.add(allowed);
      return expectAnswers(`seed ${seed}, from ${from.key}`, from.entry, Object.fromEntries(cells));
    });
    await Promise.all(rows);
  }
  expect(outcomes.size).toBe(2);
});

/** Waits for the link-local address of a process's eth0 to be usable, and returns it. */
function linkLocalOf(pid: number) {
  const usable = () =>
    /^(fe80\w{28}) \w+ \w+ \w+ 80 +eth0$/m.exec(readFileSync(`/proc/${pid}/net/if_inet6`, "utf8"))?.[1];
  return eventually(usable).then((digits) => `${digits.replace(/.{4}(?!$)/g, "$&:")}%eth0`);
}

const BRIDGES = containerd
  ? [["containerd's", "nf_tables"]]
  : [
      ["Docker's", "legacy"],
      ["a CNI", "nf_tables"],
    ];

test.each(BRIDGES)(
  "a policy holds on every way to a pod, on %s bridge with iptables on %s",
  async (bridge, backEnd) => {
    await using cleanUp = new AsyncDisposableStack();
    const { node, cli, sh, entry, lan, internet, docker, pods, addresses, serve } = await startNode(backEnd, cleanUp);
    const network = cniNetwork(node.dir, { subnet: "10.232.0.0/24" });
    network.configure();
    const isCni = bridge !== "Docker's";
    if (isCni) await sh("iptables -P FORWARD ACCEPT");
    await sh(BRIDGE_FILTER_OFF);
    await serve(entry, "Bun.serve({ port: 7000, fetch: () => new Response() })");
    await serve(internet.entry, "Bun.serve({ port: 7000, fetch: () => new Response() })");

    const labelled = (name: string, spec: object) => pod(name, spec, { labels: { app: name } });
    const policies = [
      networkPolicy("db", {
        podSelector: app("db"),
        ingress: [
          {
            from: [
              { podSelector: app("web") },
              { podSelector: app("jail") },
              { ipBlock: { cidr: "0.0.0.0/0", except: ["203.0.113.0/24", "172.16.0.0/12", "10.0.0.0/8"] } },
            ],
            ports: [{ port: "sql" }],
          },
        ],
      }),
      networkPolicy("jail", {
        podSelector: app("jail"),
        policyTypes: ["Egress"],
        egress: [{ to: [{ podSelector: app("db") }] }],
      }),
    ];
    // The first thing that the jailed pod does is to dial the node.
    const early = shell("early", `! timeout 1 wget -qO- ${PUBLIC}:7000`);
    const workloads = [
      labelled("db", { containers: [server([{ name: "sql", containerPort: 80, hostPort: 8080 }])] }),
      labelled("web", { containers: [server([{ containerPort: 80, hostPort: 8081 }])] }),
      labelled("other", { containers: [server()] }),
      labelled("jail", { restartPolicy: "Never", initContainers: [early], containers: [server()] }),
      service("db", { type: "NodePort", ports: [{ port: 5432, targetPort: 80, nodePort: 30432 }] }),
    ];
    await cli(["sync", "-", ...(bridge === "a CNI" ? network.flags : [])], [...workloads, ...policies]);
    const { "default/db": db, "default/web": web, "default/other": other, "default/jail": jail } = await pods();
    const [dbAddress, dbLinkLocal, webLinkLocal] = await Promise.all([
      addresses().then((all) => all["default/db"]),
      ...(isCni ? [db, web, other, jail].map(({ pid }) => linkLocalOf(pid)) : []),
    ]);

    const all = (places: string[], open: boolean) => Object.fromEntries(places.map((place) => [`tcp ${place}`, open]));
    const fromOutside = [`${PUBLIC} 30432`, `${PUBLIC} 8080`];
    const toDb = [`${db.ip} 80`, `${dbAddress} 5432`, ...fromOutside, ...(isCni ? [`${dbLinkLocal} 80`] : [])];
    const elsewhere = [
      `${web.ip} 80`,
      `${PUBLIC} 8081`,
      `${PUBLIC} 7000`,
      `${internet.address} 7000`,
      ...(isCni ? [`${webLinkLocal} 80`] : []),
    ];
    await Promise.all([
      expectAnswers("web", web.entry, { ...all(toDb, true), ...all([`${db.ip} 81`], false) }),
      expectAnswers("other", other.entry, { ...all(toDb, false), ...all(elsewhere, true) }),
      expectAnswers("jail", jail.entry, { ...all(toDb, true), ...all(elsewhere, false) }),
      expectAnswers("db", db.entry, all([`${dbAddress} 5432`, `${jail.ip} 80`], true)),
      expectAnswers("node", entry, all([`${db.ip} 81`, "127.0.0.1 30432", `${jail.ip} 80`], true)),
      expectAnswers(LAN_CLIENT, lan.entry, all(fromOutside, true)),
      expectAnswers("internet", internet.entry, { ...all(fromOutside, false), ...all([`${PUBLIC} 8081`], true) }),
    ]);

    if (!isCni) {
      // Docker's proxy takes a hostPort's IPv6 clients, and dials the pod as the node.
      await sh(`ip address add fd00::1/64 dev $(ip -o route get ${internet.address} | cut -d' ' -f3) nodad`);
      await run(...internet.entry, "ip", "address", "add", "fd00::2/64", "dev", "eth0", "nodad");
      await expectAnswers("internet", internet.entry, { "tcp fd00::1 8080": false, "tcp fd00::1 8081": true });

      // A stranger gets the address of an allowed peer that has died.
      await docker.getContainer(web.sandbox).remove({ force: true });
      const stranger = await docker.createContainer({ Image: TEST_IMAGE, Cmd: ["sleep", "600"] });
      await stranger.start();
      const { NetworkSettings, State } = await stranger.inspect();
      expect(NetworkSettings.Networks.bridge?.IPAddress).toBe(web.ip);
      const inStranger = ["nsenter", `--net=/proc/${State.Pid}/ns/net`];
      await expectAnswers("stranger", inStranger, { [`tcp ${db.ip} 80`]: false, [`tcp ${other.ip} 80`]: true });
    }

    await cli(["sync", "--delete", "-"], policies);
    await expectAnswers("other", other.entry, all(toDb, true));
    expect(await sh("iptables-save; ip6tables-save")).not.toMatch(/POLICY|BRIDGED|HOSTPORTS/);
    expect(await sh("ip -details link show type bridge")).not.toMatch(/nf_call_ip6?tables 1/);
  },
);

test("with an agent, the usual rules let the front door and look-ups through, and probe says which policy decides", async () => {
  await using node = await frontDoorNode();
  await node.startAgent();
  const system = (labels: Record<string, string>, namespace = "kube-system") => ({
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    podSelector: { matchLabels: labels },
  });
  const policyFor = (controller: object, egress: object[]) =>
    networkPolicy("all", { ingress: [{ from: [controller] }], egress, policyTypes: ["Ingress", "Egress"] });
  const traefik = { "app.kubernetes.io/name": "traefik" };
  const lookUps = { to: [system({ "k8s-app": "kube-dns" })], ports: [{ port: 53, protocol: "UDP" }] };
  const shop = [...echoApp("shop"), ingress("shop", "shop.test"), pod("client")];
  // A name with a final dot is in no hosts file.
  const probe = (target: string, timeout: string) =>
    node.cli(["probe", "client", "--to", target, "--timeout", timeout]);
  const fullName = "shop.default.svc.cluster.local.:80";

  expect(await node.sync([...shop, policyFor(system(traefik), [lookUps])])).toMatchObject({ code: 0 });
  expect((await node.ask("http://shop.test/")).status).toBe(200);
  expect(await probe("kube-dns.kube-system.svc.cluster.local.:53/udp", "20s")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /local\. is [\d.]+ \(from \d[\s\S]*allowed by NetworkPolicy default\/all, spec.egress\[0\]/,
    ),
  });
  expect(await probe("shop:80", "1s")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /pod default\/shop-0 at .*:8080[\s\S]*blocked: no rule of NetworkPolicy default\/all[\s\S]*no answer/,
    ),
  });

  const { stderr } = await node.sync([...shop, policyFor(system(traefik, "traefik"), [])]);
  expect(stderr).toMatch(/stdin:\d+: spec.ingress\[0\].from\[0\]: selects no pod here, so the front door cannot reach/);
  expect((await probe(fullName, "1s")).stdout).toMatch(
    /Name server: +pod kube-system\/kube-dns-0.*\n +Egress: +blocked/,
  );

  await node.sync([...shop, policyFor({ podSelector: {} }, [{}])]);
  expect(await probe(fullName, "20s")).toMatchObject({ code: 0, stdout: expect.stringContaining("opened in") });
});
