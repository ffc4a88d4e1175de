import { expect } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { importBusybox } from "../../scripts/lab/busybox";
import { importDebianImage, NGINX } from "../../scripts/lab/debian-image";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { ROOT, run } from "../../scripts/tool";
import { BUSYBOX } from "../support/engine";
import { eventuallyPasses } from "../support/eventually";
import { askTimes, startLoad } from "../support/load";
import { nginxTest } from "../support/nginx";
import { podwright, TestNode } from "../support/node";
import { otherHost } from "../support/other-host";
import { secret } from "../support/pods";

const example = (version: number) =>
  ["front-door", "web"]
    .map((name) => readFileSync(join(ROOT, `examples/${name}.yaml`), "utf8"))
    .join("---\n")
    .replace(/image: nginx:\S+/, `image: ${NGINX.reference}`)
    .replace(/image: busybox:\S+/, `image: ${BUSYBOX}`)
    .replace("version 1", `version ${version}`);

nginxTest(
  "nginx behind a LoadBalancer serves another host from three replicas, with no reload, whatever happens to them",
  async () => {
    // A network of its own, since the test takes ports 80 and 443, flushes the firewall and restarts the engine.
    await using cleanUp = new AsyncDisposableStack();
    const netns = "/run/netns/front-door";
    const entry = ["nsenter", `--net=${netns}`];
    await run("ip", "netns", "add", "front-door");
    cleanUp.defer(async () => void (await run("ip", "netns", "delete", "front-door")));
    await run(...entry, "ip", "link", "set", "lo", "up");
    const engine = cleanUp.use(await PrivateEngine.create(["--live-restore", "--icc=false"], { netns }));
    await Promise.all([importBusybox(engine.host, BUSYBOX), importDebianImage(engine.host, NGINX)]);
    const far = cleanUp.use(await otherHost(netns));
    const node = cleanUp.use(new TestNode(new Docker({ socketPath: engine.host.replace("unix://", "") })));
    const there = { command: [...entry, ...podwright], env: { DOCKER_HOST: engine.host } };

    const authority = new TestAuthority();
    const { cert, key } = authority.issue("shop.test", [], { usages: ["server"], hosts: ["shop.test"] });
    const http = { url: `http://${far.nodeAddress}/` };
    const https = { url: `https://${far.nodeAddress}/`, tls: { ca: authority.cert, servername: "shop.test" } };
    const expectAllReplicas = (version: number, timeoutMs = 20_000) =>
      eventuallyPasses(
        async () => {
          const even = Object.fromEntries([0, 1, 2].map((index) => [`version ${version} on web-${index}`, 2]));
          for (const options of [http, https])
            expect(await askTimes(6, options, far)).toMatchObject({ answers: even, failures: [] });
        },
        { timeoutMs, context: () => agent.log() },
      );
    const frontContainers = async () =>
      (await node.containers()).filter(({ Image, Command }) => Image && Command.includes("nginx")).map(({ Id }) => Id);

    node.write("tls.yaml", secret("front-tls", { "tls.crt": cert, "tls.key": key }, "kubernetes.io/tls"));
    node.write("site.yaml", example(1));
    let agent = await node.startAgent([], there);
    await expectAllReplicas(1);
    const front = await frontContainers();
    expect(front).toHaveLength(1);
    expect((await node.cli(["status", "--node"], there)).stdout).toMatch(/Pod network +warning .*--icc=false/);

    node.write("site.yaml", example(2));
    await expectAllReplicas(2);

    await using load = startLoad(https, far);
    await load.answered("version 2 on web-0");
    await agent.stop("SIGKILL");
    await engine.stop();
    await engine.start();
    agent = await node.startAgent([], there);
    expect((await load.stop()).failures).toEqual([]);
    await expectAllReplicas(2);

    await run(...entry, "sh", "-ec", "for table in filter nat; do iptables -t $table -F; iptables -t $table -X; done");
    await expectAllReplicas(2, 10_000);
    expect(await frontContainers()).toEqual(front);
  },
  120_000,
);
