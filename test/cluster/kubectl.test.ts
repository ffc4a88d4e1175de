import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../../core/lib/digest";
import { allContainerStatuses, containerStatusNamed, isReady, type Pod } from "../../core/model/pod";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { channelClient } from "../support/channel-client";
import { freePort, type JoinedNode, testCluster } from "../support/cluster";
import { eventually } from "../support/eventually";
import { IDLE, pod, shell, webServer } from "../support/pods";
import { dial, exchange } from "../support/sockets";
import { type Caller, callTls, UPGRADE_HEADERS } from "../support/tls-call";

const cluster = await testCluster();
const { admin } = cluster;
const PODS = "/api/v1/namespaces/default/pods";
const POD = "reached";
const output = (...args: string[]) => cluster.kubectlOutput(args);
const logs = (...args: string[]) => output("logs", POD, ...args);
let node: JoinedNode;

beforeAll(async () => {
  // The machine's own trust must count for nothing on the port.
  const trusted = join(cluster.plane.folder, "system-ca.crt");
  writeFileSync(trusted, cluster.otherAuthority.cert);
  node = await cluster.joinNode([], { env: { SSL_CERT_FILE: trusted, NODE_EXTRA_CA_CERTS: trusted } });
  const volumeMounts = [{ name: "notes", mountPath: "/notes" }];
  const containers = [
    shell("main", `printf 'one\\ntwo\\nthree\\n'; httpd -p 127.0.0.1:8080 -h /www; ${IDLE}`),
    shell("echo", 'while read line; do echo "got $line"; done', { stdin: true }),
    shell("flaky", `[ -e /notes/ran ] || { touch /notes/ran; echo first run; exit 1; }; echo second run; ${IDLE}`, {
      volumeMounts,
    }),
  ];
  const spec = {
    nodeName: node.name,
    automountServiceAccountToken: false,
    containers,
    volumes: [{ name: "notes", emptyDir: {} }],
  };
  await admin.request({ method: "POST", path: PODS, body: pod(POD, spec, { labels: { test: POD } }) });
  node.write("static.yaml", pod("static", { containers: [webServer()] }));
  for (const [name, restarts] of [
    [POD, 1],
    [`static-${node.name}`, 0],
  ] as const) {
    await eventually(
      async () => {
        const statuses = allContainerStatuses(
          (await admin.request<Pod>({ method: "GET", path: `${PODS}/${name}` })).status,
        );
        return (
          statuses.every(({ state }) => state?.running) &&
          statuses.some(({ restartCount }) => restartCount === restarts)
        );
      },
      { what: `${name} to run`, context: () => output("get", "pod", name, "-o", "jsonpath={.status}") },
    );
  }
}, 60_000);

afterAll(() => node?.dispose(), 60_000);

describe("kubectl", () => {
  test("debug runs an ephemeral container beside its target, with status, attach, exec and logs", async () => {
    const read = () => admin.request<Pod>({ method: "GET", path: `${PODS}/${POD}` });
    const before = await read();
    const debug = ["debug", POD, "--image", TEST_IMAGE, "--profile=general"];
    const custom = join(node.dir, "custom.json");
    writeFileSync(custom, JSON.stringify({ envFrom: [{ configMapRef: { name: "for-debugging" } }] }));
    await output("create", "configmap", "for-debugging", "--from-literal=WORD=late");
    const script = "read word; ps; exit 7";
    const eyes = cluster.spawnKubectl([...debug, "-i", "-c", "eyes", "--target", "main", "--", "sh", "-c", script]);
    eyes.child.stdin.write("go\n");
    const attached = await eyes.result;
    await output(...debug, "-c", "stays", "--custom", custom, "--", "sh", "-c", `echo $WORD; ${IDLE}`);
    expect(attached.stdout).toContain("httpd -p 127.0.0.1:8080");
    const after = await eventually(async () => {
      const now = await read();
      return (
        containerStatusNamed(now, "eyes")?.state.terminated && containerStatusNamed(now, "stays")?.state.running && now
      );
    });
    expect(containerStatusNamed(after, "eyes")).toMatchObject({
      restartCount: 0,
      state: { terminated: { exitCode: 7 } },
    });
    expect(await logs("-c", "stays")).toBe("late\n");
    expect(await output("exec", POD, "-c", "stays", "--", "wget", "-qO-", "127.0.0.1:8080")).toContain("hello");
    expect(await output("exec", POD, "-c", "stays", "--", "ps")).not.toContain("httpd");
    expect(after.status.containerStatuses).toEqual(before.status.containerStatuses);
    expect(isReady(after.status)).toBe(true);
  });

  test("podwright debug leaves API pods to kubectl, and a manifest pod's mirror as it is", async () => {
    const debug = (name: string) => node.cli(["debug", name, "--image", TEST_IMAGE, "--", "pidof", "httpd"]);
    const mirror = () => admin.request<Pod>({ method: "GET", path: `${PODS}/static-${node.name}` });
    const before = await mirror();
    expect(await debug(POD)).toMatchObject({ code: 1, stderr: expect.stringContaining("kubectl debug") });
    expect((await debug(`static-${node.name}`)).code).toBe(0);
    expect(await mirror()).toEqual(before);
  });

  test("logs, with each option", async () => {
    const [whole, tail, none, limited, stamped, recent, future, previous, all] = await Promise.all([
      logs(),
      logs("--tail=2"),
      logs("--tail=0"),
      logs("--limit-bytes=6"),
      logs("--timestamps", "--tail=1"),
      logs("--since=1h"),
      logs("--since-time=2100-01-01T00:00:00Z"),
      logs("-c", "flaky", "--previous"),
      output("logs", "-l", `test=${POD}`, "--all-containers", "--prefix"),
    ]);
    expect([whole, recent]).toEqual(["one\ntwo\nthree\n", "one\ntwo\nthree\n"]);
    expect([tail, none, limited, future, previous]).toEqual(["two\nthree\n", "", "one\ntw", "", "first run\n"]);
    expect(stamped).toMatch(/^\d{4}-\d\d-\d\dT[\d:.]+Z three\n$/);
    expect(all).toContain(`[pod/${POD}/main] three\n`);
    expect(all).toContain(`[pod/${POD}/flaky] second run\n`);
    const refused = await cluster.kubectl(["logs", POD, "-c", "main", "--previous"]);
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("has no previous run") });
  });

  test("attach talks to the container's process, and logs -f follows it", async () => {
    const attached = cluster.spawnKubectl(["attach", "-i", POD, "-c", "echo"]);
    const following = cluster.spawnKubectl(["logs", "-f", POD, "-c", "echo"]);
    for (const word of ["ping", "pong"]) {
      attached.child.stdin.write(`${word}\n`);
      await attached.child.stdin.flush();
      await Promise.all([attached, following].map((each) => each.waitFor(new RegExp(`got ${word}\n`))));
    }
    expect(following.stdout()).toBe("got ping\ngot pong\n");
    await Promise.all([attached.stop(), following.stop()]);
  });

  test.each(["true", "false"])(
    "exec carries input, both outputs and the exit code (WebSockets: %s)",
    async (webSockets) => {
      const options = { stdin: "in\n", env: { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: webSockets } };
      const args = ["exec", "-i", POD, "-c", "main", "--", "sh", "-c", 'cat; echo "$0" >&2; exit 7', "a b&c=d"];
      const result = await cluster.kubectl(args, options);
      expect(result).toMatchObject({ code: 7, stdout: "in\n", stderr: expect.stringContaining("a b&c=d\n") });
    },
  );

  test("exec -t gives a terminal of the caller's size", async () => {
    const screen: string[] = [];
    const script = 'until [ "$(stty size)" = "33 101" ]; do sleep 0.05; done; tty';
    const child = Bun.spawn(["kubectl", "exec", "-it", POD, "-c", "main", "--", "sh", "-c", script], {
      env: { ...process.env, ...cluster.kubectlEnv },
      terminal: { rows: 33, cols: 101, data: (_, bytes) => void screen.push(Buffer.from(bytes).toString()) },
    });
    expect(await child.exited).toBe(0);
    await eventually(() => screen.join("").includes("/dev/pts/"), { context: () => screen.join("") });
    child.terminal?.close();
  });

  test("cp moves a file in and out unchanged", async () => {
    const [sent, fetched] = [join(node.dir, "sent"), join(node.dir, "fetched")];
    writeFileSync(sent, randomBytes(8 << 20));
    await output("cp", "-c", "main", sent, `${POD}:/tmp/copy`);
    await output("cp", "-c", "main", `${POD}:/tmp/copy`, fetched);
    expect(digest(readFileSync(fetched))).toBe(digest(readFileSync(sent)));
  });

  test("port-forward reaches a server on the pod's loopback", async () => {
    const port = freePort();
    const forward = cluster.spawnKubectl(["port-forward", "--address=127.0.0.1", POD, `${port}:8080`]);
    await forward.waitFor(/Forwarding from/);
    const replies = await Promise.all(
      [1, 2, 3, 4].map(async () => exchange(await dial(port), "GET / HTTP/1.0\r\n\r\n")),
    );
    for (const reply of replies) expect(reply).toEndWith("hello\n");
    await forward.stop();
  });

  test("reaches a manifest pod through its mirror, also by the mirror's UID", async () => {
    const name = `static-${node.name}`;
    expect(await output("exec", name, "--", "cat", "/www/index.html")).toBe("hello\n");
    const { metadata } = await admin.request<Pod>({ method: "GET", path: `${PODS}/${name}` });
    const open = (uid: string) =>
      callTls(node.port, cluster.plane.admin, `POST /portForward/default/${name}/${uid}`, UPGRADE_HEADERS);
    expect([(await open(metadata.uid)).status, (await open("another")).status]).toEqual([101, 404]);
  });
});

describe("a WebSocket through the API server", () => {
  function open(route: string, protocol: string) {
    const { server, authority, admin } = cluster.plane;
    const url = `${server.replace("https", "wss")}${PODS}/${POD}/${route}`;
    return channelClient(url, [protocol], { ca: authority.cert, cert: admin.cert, key: admin.key });
  }

  // The API server drops the last bytes of a log if it reads them together with its end.
  test("gets the whole log every time", async () => {
    for (let round = 0; round < 40; round++) {
      using client = await open("log?container=main", "binary.k8s.io");
      await client.closed;
      expect(Buffer.concat(client.messages).toString()).toBe("one\ntwo\nthree\n");
    }
  });

  test("gets the end of a log that is longer than all buffers on its way", async () => {
    const script = "yes $(seq -s . 300) | head -n 6000 >/proc/1/fd/1; echo the end >/proc/1/fd/1";
    await output("exec", POD, "-c", "flaky", "--", "sh", "-c", script);
    await eventually(async () => (await logs("-c", "flaky", "--tail=1")) === "the end\n");
    for (let round = 0; round < 3; round++) {
      using client = await open("log?container=flaky", "binary.k8s.io");
      await client.closed;
      expect(Buffer.concat(client.messages).subarray(-8).toString()).toBe("the end\n");
    }
  });

  test.each(["channel.k8s.io", "base64.channel.k8s.io", "v4.channel.k8s.io", "v4.base64.channel.k8s.io"])(
    "runs a command with %s",
    async (protocol) => {
      const command = ["sh", "-c", "read word; echo $word; echo err >&2; exit 7"].map((word) => ["command", word]);
      const query = `container=main&stdin=true&stdout=true&stderr=true&${new URLSearchParams(command)}`;
      using client = await open(`exec?${query}`, protocol);
      client.send(0, "in\n");
      await client.closed;
      expect([1, 2, 3].map(client.text)).toEqual(["in\n", "err\n", expect.stringContaining("exit code 7")]);
    },
  );

  test("attaches", async () => {
    using client = await open("attach?container=echo&stdin=true&stdout=true", "v4.channel.k8s.io");
    client.send(0, "socket\n");
    await eventually(() => client.text(1) === "got socket\n", { context: () => client.text(1) + client.text(3) });
  });

  test("forwards a port", async () => {
    using client = await open("portforward?ports=8080", "v4.channel.k8s.io");
    client.send(0, "GET / HTTP/1.0\r\n\r\n");
    await client.closed;
    for (const channel of [0, 1]) expect(client.bytes(channel).readUInt16LE()).toBe(8080);
    expect([client.text(0).slice(2), client.text(1).slice(2)]).toEqual([expect.stringMatching(/^HTTP.*hello\n$/s), ""]);
  });
});

describe("the port", () => {
  const PLAIN = ["/healthz", "/pods", "/metrics", "/stats/summary", `/containerLogs/default/${POD}/main`];
  const STREAMS = [
    `/exec/default/${POD}/main?command=id&output=1`,
    `/attach/default/${POD}/main?output=1`,
    `/portForward/default/${POD}`,
  ];

  /** For the plain routes, then the streams, in their order. */
  async function statusesFor(caller: Caller) {
    const replies = await Promise.all([
      ...PLAIN.map((path) => callTls(node.port, caller, `GET ${path}`)),
      ...STREAMS.map((path) => callTls(node.port, caller, `GET ${path}`, UPGRADE_HEADERS)),
    ]);
    for (const { status, body } of replies) if (status >= 400) expect(body).not.toContain(POD);
    return replies.map(({ status }) => status);
  }

  /** Waits until the API server's authorizer has heard of it. */
  async function grant(name: string, subject: string, user: string, resource: string) {
    await output(
      "create",
      "clusterrole",
      name,
      "--verb=get",
      `--resource=nodes/${resource}`,
      `--resource-name=${node.name}`,
    );
    await output("create", "clusterrolebinding", name, `--clusterrole=${name}`, subject);
    const question = ["get", `nodes/${node.name}`, `--subresource=${resource}`, `--as=${user}`, `--as-group=${name}`];
    await eventually(() => output("auth", "can-i", ...question));
  }

  test("gives nothing to anonymous callers, unknown tokens and another authority's certificates", async () => {
    const foreign = cluster.otherAuthority.issue("admin", ["system:masters"]);
    for (const caller of [{}, { token: "unknown" }, foreign])
      expect(await statusesFor(caller)).toEqual(Array(8).fill(401));
  });

  test("gives nothing to a known caller with no rights, another node included", async () => {
    const token = (await output("create", "token", "default")).trim();
    for (const caller of [
      cluster.identity("nobody"),
      cluster.identity("system:node:other", ["system:nodes"]),
      { token },
    ]) {
      expect(await statusesFor(caller)).toEqual(Array(8).fill(403));
    }
  });

  test("gives each caller what its role grants, and no stream to one who may only read", async () => {
    await output("create", "serviceaccount", "scraper");
    await Promise.all([
      grant("scrapers", "--serviceaccount=default:scraper", "system:serviceaccount:default:scraper", "metrics"),
      grant("readers", "--group=readers", "reader", "proxy"),
    ]);
    const token = (await output("create", "token", "scraper")).trim();
    expect(await statusesFor({ token })).toEqual([403, 403, 200, 403, 403, 403, 403, 403]);
    expect(await statusesFor(cluster.identity("reader", ["readers"]))).toEqual([
      200, 200, 403, 403, 200, 403, 403, 403,
    ]);
    expect(await statusesFor(cluster.plane.admin)).toEqual([200, 200, 200, 200, 200, 101, 101, 101]);
    expect((await callTls(node.port, cluster.plane.admin, "GET /podwright/v1/snapshot")).status).toBe(404);
  });
});
