import { expect } from "bun:test";
import { once } from "node:events";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { importDebianImage, NGINX } from "../../scripts/lab/debian-image";
import { dockerHost } from "../support/engine";
import { eventually } from "../support/eventually";
import { nginx, nginxTest } from "../support/nginx";
import { testNode } from "../support/node";
import { manifestText, pod, shell } from "../support/pods";
import { service } from "../support/services";

const REPLY_BYTES = 400_000;
const FIRST_PORT = 30093;

/** This server stops at once on TERM. `/big` fits in its socket's buffer, and `/cgi-bin/slow` takes 5 s. */
const httpd = shell(
  "main",
  `mkdir -p /www/cgi-bin; head -c ${REPLY_BYTES} /dev/zero >/www/big
   printf '#!/bin/sh\\ntouch /tmp/asked; sleep 5; echo; echo done' >/www/cgi-bin/slow; chmod +x /www/cgi-bin/slow
   trap exit TERM; httpd -f -p 8080 -h /www & wait`,
  { readinessProbe: { tcpSocket: { port: 8080 }, initialDelaySeconds: 0, periodSeconds: 1 } },
);

nginxTest("a stopping pod answers a slow request and a slow reader, and does not wait for an idle client", async () => {
  await importDebianImage(dockerHost, NGINX);
  await using node = testNode();
  // Half of the idle pod's grace period is far more than this test may take.
  const servers = { slow: [httpd, 30], big: [httpd, 16], idle: [nginx("idle"), 3600] };
  const objects = Object.entries(servers).flatMap(([name, [container, terminationGracePeriodSeconds]], index) => [
    pod(name, { containers: [container], terminationGracePeriodSeconds }, { labels: { app: name } }),
    service(name, {
      type: "NodePort",
      selector: { app: name },
      ports: [{ port: 80, targetPort: 8080, nodePort: FIRST_PORT + index }],
    }),
  ]);
  expect(await node.cli(["sync", "-"], { stdin: manifestText(objects) })).toMatchObject({ code: 0 });
  await node.startAgent();
  const ask = (index, path) => {
    const socket = connect(FIRST_PORT + index, "127.0.0.1");
    socket.write(`GET ${path} HTTP/1.1\r\nHost: test\r\n\r\n`);
    return socket;
  };
  // This client reads one byte, and the rest only when its stdin ends.
  const reader = `exec 3<&0; busybox wget -qO- http://127.0.0.1:${FIRST_PORT + 1}/big |
    { dd bs=1 count=1 >/dev/null; read go <&3; wc -c; }`;
  const big = node.spawn(["-c", reader], { command: ["sh"] });
  const idle = ask(2, "/");
  await Promise.all([big.waitFor(/records in/), once(idle, "data")]);
  const slow = buffer(ask(0, "/cgi-bin/slow"));
  await eventually(async () => (await node.cli(["exec", "slow", "--", "test", "-e", "/tmp/asked"])).code === 0);

  const deleted = node.cli(["sync", "--delete", "pod/slow", "pod/big", "pod/idle"]);
  expect(String(await slow)).toEndWith("done\n");
  await node.waitForPod("big", ({ status }) => status.containerStatuses[0].state.terminated);
  await big.child.stdin.end();
  expect(Number((await big.result).stdout) + 1).toBe(REPLY_BYTES);
  expect(await deleted).toMatchObject({ code: 0 });
  idle.destroy();
});
